"""Text of no known kind, and what every segmenter starts from."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from hotset.base.text import Span, ends
from hotset.core.conversation.history import Piece
from hotset.core.conversation.identity import REMINDER_CLOSE, REMINDER_OPEN

BRIEF_CHARS = 160
"""A result this short says all that it has to say in about the room of a stub."""


class Part(IntEnum):
    """What a page is to its text."""

    BODY = 0
    HEADING = 1
    """A definition, a title or a header. Alone, these make an outline."""
    OUTCOME = 2
    """How a call came out. It stays for as long as the call is listed."""
    NOISE = 3
    """It never stays, unless all of the text does."""
    SUBJECT = 4
    """An argument that the call's own line in a digest shows."""
    REPLACED = 5
    """What an edit took out of its file."""
    ECHO = 6
    """It says again, in another spelling, what stands above it. It leaves at the first rewrite."""


UNSAID = (Part.NOISE, Part.ECHO)
"""The parts that tell a reader nothing."""


class Page(NamedTuple):
    span: Span
    part: Part = Part.BODY
    under: int | None = None
    """A row that is shown whenever this page is, such as the definition that it is part of."""
    notable: bool = False
    """It stands out from the pages around it, as a record with a rare value does."""


class Segmenter:
    """Knows where one kind of content can be cut, and how a part of it is shown.

    A subclass says which pieces are of its kind, and overrides what differs for them.
    """

    page_chars = 400

    def claims(self, piece: Piece) -> bool:
        return True

    def pages(self, piece: Piece) -> Iterator[Page]:
        """All of its rows in order, as pages that each make sense when they are shown alone."""
        rows = self.lean_rows(piece)
        return self.cut(rows, piece.span, self.single_rows(piece, rows) | reminder_rows(piece))

    def lean_rows(self, piece: Piece) -> Sequence[str]:
        """Its rows, less anything that their place implies."""
        return piece.rows

    def lean(self, piece: Piece, span: Span) -> str:
        """Those rows as they are shown."""
        return "".join(piece.rows[slice(*span)])

    def fresh(self, piece: Piece, span: Span) -> str:
        """Those rows as a new result shows them: exactly, since the next call may quote them."""
        return "".join(piece.rows[slice(*span)])

    def preview(self, piece: Piece, chars: float, question: str = "") -> tuple[Span, ...]:
        """The rows to show of a new result that has room for only that many characters."""
        return ends(piece.rows, chars)

    def single_rows(self, piece: Piece, rows: Sequence[str]) -> dict[int, Part]:
        """The rows that are pages by themselves, and what each is."""
        return {}

    def may_end_before(self, rows: Sequence[str], row: int) -> bool:
        """Whether a page of about its size may end there. A much longer one ends anywhere."""
        return not rows[row - 1].strip() or not rows[row - 1].endswith("\n")

    def encloses(self, heading: str, row: str) -> bool:
        """Whether a later row is still part of what a heading begins."""
        return True

    def cut(self, rows: Sequence[str], span: Span, single: Mapping[int, Part]) -> Iterator[Page]:
        headings: list[int] = []
        start, size = span[0], 0

        def body(end: int) -> Page:
            if not headings:
                return Page((start, end))
            first = next((row for row in rows[start:end] if row.strip()), "")
            above = (row for row in reversed(headings[-20:]) if self.encloses(rows[row], first))
            return Page((start, end), Part.BODY, next(above, None))

        for row in range(*span):
            part = single.get(row)
            is_full = size >= self.page_chars * 0.6 and (
                size >= self.page_chars * 1.5 or self.may_end_before(rows, row)
            )
            if row > start and (part is not None or is_full or _borders_long_line(rows, row)):
                yield body(row)
                start, size = row, 0
            if part is None:
                size += length_of(rows[row])
                continue
            yield Page((row, row + 1), part)
            start = row + 1
            if part is Part.HEADING:
                headings.append(row)
        if start < span[1]:
            yield body(span[1])


def _borders_long_line(rows: Sequence[str], row: int) -> bool:
    """Whether a line of several rows starts there, or has just ended."""
    starts = row + 1 < len(rows) and not rows[row].endswith("\n")
    has_ended = row > 1 and not rows[row - 2].endswith("\n")
    return rows[row - 1].endswith("\n") and (starts or has_ended)


def length_of(row: str) -> int:
    """In bytes, since a script that takes more of those for a letter takes more tokens too."""
    return len(row) if row.isascii() else len(row.encode(errors="replace"))


def reminder_rows(piece: Piece) -> dict[int, Part]:
    """What a client appends to a result is for the moment, and is no part of the result."""
    if not piece.text.rstrip().endswith(REMINDER_CLOSE):
        return {}
    opened = [number for number, row in enumerate(piece.rows) if row.startswith(REMINDER_OPEN)]
    return dict.fromkeys(range(opened[-1], len(piece.rows)), Part.NOISE) if opened else {}
