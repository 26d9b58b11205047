"""A text as a recall reads it, whether it is in the request or in the archive."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from hotset.base.jsonio import Json
from hotset.base.structure import structure_of
from hotset.base.structure.markdown import table_headers
from hotset.base.structure.segments import SegmentKind
from hotset.base.text import bare, rows_of, shorten, split_lines
from hotset.core.conversation.history import Piece, Step, Voice, last_edits
from hotset.core.conversation.tools import LABEL_CHARS
from hotset.core.prompt import stubs


class Record(NamedTuple):
    start: int
    end: int
    header: str
    """The names of its table's columns, or what opens its list."""
    text: str
    is_listed: bool = False


@dataclass(eq=False)
class Original:
    ref: str
    label: str
    step: int
    text: str
    media: Sequence[Json] = ()
    caveat: str = ""
    """Why it must not be taken for the present state of things."""
    first_line: int = 1
    about: str = ""
    """How its call came out, or where that call's result is."""
    piece: Piece | None = None
    """None if it has left the request."""
    result: Piece | None = None
    """Of a call."""
    attached: bool = False

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    @cached_property
    def _line_ends(self) -> list[int]:
        return list(accumulate(map(len, self.lines)))

    @cached_property
    def records(self) -> list[Record]:
        """All of it, if it is JSON, a table or a web page. A page's have no markup."""
        structure = self.piece.structure if self.piece else structure_of(self.text)
        if not structure:
            return []
        records, header, header_at = [], "", 0
        for start, end, kind in structure.stretches():
            text = self.text[start:end]
            if kind is SegmentKind.TEXT:
                for row in rows_of(split_lines(text))[0]:
                    records.append(Record(start, start := start + len(row), "", row))
                continue
            shown = structure.readable(self.text, start, end).rstrip()
            header = "" if structure.closes_between(header_at, start) else header
            is_listed = kind in (SegmentKind.RECORD, SegmentKind.UNUSUAL)
            records.append(Record(start, end, header if is_listed else "", shown, is_listed))
            if kind in (SegmentKind.HEADER, SegmentKind.TITLE):
                header, header_at = shown, start
        return records

    @cached_property
    def _table_headers(self) -> dict[int, int]:
        return table_headers(list(map(bare, self.lines))) if "|" in self.text else {}

    def header_above(self, index: int) -> str:
        """If that line is a row of a table that stands among other text, the table's header."""
        header = self._table_headers.get(index)
        return "" if header is None else self.lines[header].rstrip()

    def record_at(self, offset: int) -> Record | None:
        """The record of JSON or a table that holds a character. A web page's has no markup."""
        if not self.records:
            return None
        record = self.records[bisect_right(self.records, offset, key=lambda r: r.start) - 1]
        return record if record.is_listed and record.text else None

    def _exact_record_at(self, offset: int) -> Record | None:
        record = self.record_at(offset)
        return record if record and self.text.startswith(record.text, record.start) else None

    def widened(self, left: int, right: int) -> tuple[int, int]:
        """Those offsets, moved out to the ends of any record that they fall within."""
        first, last = self._exact_record_at(left), self._exact_record_at(right - 1)
        return first.start if first else left, last.end if last else right

    def between(self, start: int, end: int) -> tuple[str, int]:
        """Those of its lines, with any record in them whole and under its header.

        Also the index of the first line that it has not given in full.
        """
        left, right = self._line_ends[start - 1] if start else 0, self._line_ends[end - 1]
        first, (left, right) = self._exact_record_at(left), self.widened(left, right)
        header = first.header if first else self.header_above(start)
        above = f"{header}\n" if header.strip("[{ \n") else ""
        return above + self.text[left:right], bisect_right(self._line_ends, right)

    def number_at(self, offset: int) -> int:
        """The number of the line that holds a character."""
        return self.first_line + bisect_right(self._line_ends, offset)

    @property
    def heading(self) -> str:
        notes = [f"{self.ref}: {self.label}, step {self.step}", self.about, self.caveat]
        return f"[{'; '.join(filter(None, notes))}]"


def _edited_since(piece: Piece, edits: Mapping[str, int]) -> str:
    later = {file: edits[file] for file in piece.files if edits.get(file, 0) > piece.step}
    if later and len(piece.files) > 1:
        named = [f"{file} at step {step}" for file, step in later.items()]
        return f"edited later: {shorten(', '.join(named), LABEL_CHARS)}"
    return f"the file was edited later, at step {max(later.values())}" if later else ""


def originals_of(steps: Sequence[Step]) -> list[Original]:
    """A recalled read names any later edit, so that it is never taken for the file as it is."""
    edits, originals = last_edits(piece for step in steps for piece in step.results), []
    for step in steps:
        results = dict(step.pairs)
        for piece in step.recallable:
            result = results.get(piece)
            about = [stubs.status(result or piece), f"its result is {result.ref}" if result else ""]
            originals.append(
                Original(
                    piece.ref,
                    label=("the call " if piece.voice is Voice.CALL else "") + piece.action.label,
                    step=piece.step,
                    text=piece.text,
                    media=piece.block.media,
                    caveat=_edited_since(piece, edits),
                    first_line=piece.first_line,
                    about="; ".join(filter(None, about)),
                    piece=piece,
                    result=result,
                    attached=piece.voice is Voice.ATTACHMENT,
                )
            )
    return originals
