"""JSON and tables. A record is shown whole or not at all, and under the header of its list."""

import re
from collections.abc import Iterator

from hotset.base.structure.json_records import LONGEST_CURSOR
from hotset.base.structure.segments import SegmentKind
from hotset.base.text import Span
from hotset.core.content.output import Output, header_rows, outcome_rows
from hotset.core.content.plain import Page, Part, length_of, reminder_rows
from hotset.core.conversation.history import Piece

LONGEST_KEPT_HEADER, MOST_KEPT_HEADERS = 400, 4

_NEWS = re.compile(r"error|warning|fail|cursor|token|next|truncated", re.IGNORECASE)
_AROUND = (SegmentKind.FRAME, SegmentKind.HEADER)
_LISTED = (SegmentKind.RECORD, SegmentKind.UNUSUAL)
_PARTS = {
    SegmentKind.FRAME: Part.OUTCOME,
    SegmentKind.TITLE: Part.HEADING,
    SegmentKind.MARKUP: Part.NOISE,
}


class Records(Output):
    def claims(self, piece: Piece) -> bool:
        return piece.structure is not None

    def pages(self, piece: Piece) -> Iterator[Page]:
        single = dict.fromkeys(outcome_rows(piece), Part.OUTCOME)
        single |= dict.fromkeys(header_rows(piece), Part.NOISE) | reminder_rows(piece)
        header: int | None = None
        header_end, headers = -1, 0
        has_outcome = _has_outcome(piece)
        example = _first_record(piece)
        for span, kind in self._grouped(piece, has_outcome):
            if kind is SegmentKind.TEXT:
                # Text that follows a header is a long field of that record.
                under = header if span[0] == header_end else None
                notable = _is_news_below(piece, span)
                for page in self.cut(piece.rows, span, single):
                    yield page._replace(under=under, notable=notable)
            elif kind is SegmentKind.HEADER:
                (header, header_end), headers = span, headers + 1
                stays = headers <= MOST_KEPT_HEADERS and _chars(piece, span) <= LONGEST_KEPT_HEADER
                yield Page(
                    span,
                    Part.OUTCOME if stays and has_outcome else Part.HEADING,
                )
            elif kind is SegmentKind.FRAME and not has_outcome:
                yield Page(span, Part.BODY, header)
            elif kind in _PARTS:
                header = span[0] if kind is SegmentKind.TITLE else header
                yield Page(span, _PARTS[kind])
            else:
                notable = kind is SegmentKind.UNUSUAL or span[0] == example
                yield Page(span, Part.BODY, header, notable)

    def _grouped(self, piece: Piece, has_outcome: bool) -> list[tuple[Span, SegmentKind]]:
        """Short records share a page. A closing bracket is shorter than the mark for its gap."""
        groups: list[tuple[Span, SegmentKind]] = []
        size = 0
        for span, kind in piece.segments:
            size += _chars(piece, span)
            fits = kind is SegmentKind.MARKUP or (
                kind is SegmentKind.RECORD and size <= self.page_chars
            )
            above = groups[-1][1] if groups else None
            is_bare = kind is SegmentKind.FRAME and not (has_outcome or _says(piece, span))
            if above and ((is_bare and above in _LISTED) or (fits and above is kind)):
                groups[-1] = (groups[-1][0][0], span[1]), above
            else:
                groups.append((span, kind))
                size = _chars(piece, span)
        return groups

    def preview(self, piece: Piece, chars: float, question: str = "") -> tuple[Span, ...]:
        return self.best_pages(piece, chars, question, fill=True)


def _first_record(piece: Piece) -> int | None:
    """The row of a list's first record, which shows what its values look like."""
    records = (span[0] for span, kind in piece.segments if kind is SegmentKind.RECORD)
    return next(records, None) if piece.structure and piece.structure.summary else None


def _is_news_below(piece: Piece, span: Span) -> bool:
    """Text below a list that is too long for a footer, and may hold a cursor or an error."""
    is_last = span[1] == len(piece.rows) and piece.structure and piece.structure.summary
    if not is_last or _chars(piece, span) > LONGEST_CURSOR:
        return False
    return bool(_NEWS.search("".join(piece.rows[slice(*span)])))


def _has_outcome(piece: Piece) -> bool:
    """Whether what stands around its records says something of a list, or of what was done.

    Bare brackets do not, and nor do the fields of one record that was looked up.
    """
    is_list = piece.structure and piece.structure.summary
    says = any(_says(piece, span) for span, kind in piece.segments if kind in _AROUND)
    return bool(is_list or piece.failed or piece.action.changes) and says


def _says(piece: Piece, span: Span) -> bool:
    return any(char.isalnum() for row in piece.rows[slice(*span)] for char in row)


def _chars(piece: Piece, span: Span) -> int:
    return sum(map(length_of, piece.rows[slice(*span)]))
