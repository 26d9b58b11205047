"""Source code. It is cut at its definitions, which are also its outline."""

import re
from collections.abc import Sequence

from hotset.core.content.output import Output
from hotset.core.conversation.history import Piece, Voice
from hotset.core.policy import Source

LONGEST_HEADING = 300

_DEFINITION = re.compile(
    r"[ \t]{0,8}"
    r"(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|async|abstract) )*"
    r"(?:(?:def|class|func|function|fn|interface|struct|enum|impl|trait|module) |type \w+ )"
    r"|[ \t]{1,4}(?:(?:public|private|protected|static|async) )+[\w<>\[\], ]{1,80}\("
    r"|export const \w|\w+\(\) \{"
)
_CLOSES = ("}", ")", "]", "else", "elif", "except", "catch")


def definitions_in(rows: Sequence[str]) -> list[int]:
    return [
        n for n, row in enumerate(rows) if len(row) <= LONGEST_HEADING and _DEFINITION.match(row)
    ]


def _indent(row: str) -> int:
    return len(row) - len(row.lstrip())


class Code(Output):
    page_chars = 450

    def claims(self, piece: Piece) -> bool:
        shows_a_file = piece.action.source in (Source.READ, Source.RECALL)
        return piece.voice is Voice.RESULT and (shows_a_file or bool(piece.changed_files))

    def headings(self, rows: Sequence[str]) -> list[int]:
        return definitions_in(rows)

    def may_end_before(self, rows: Sequence[str], row: int) -> bool:
        """After a blank row, or where a block has closed."""
        above, below = rows[row - 1], rows[row].strip()
        if not below or below.startswith(_CLOSES):
            return False
        return (
            not above.strip() or above.strip() in ("}", "};") or _indent(rows[row]) < _indent(above)
        )

    def encloses(self, heading: str, row: str) -> bool:
        return _indent(heading) < _indent(row)
