"""The output of a search, with a file's name before each line."""

import re
from collections.abc import Sequence

from hotset.base.text import Span
from hotset.core.content.output import Output
from hotset.core.conversation.history import Piece, Voice
from hotset.core.policy import Source

_FOUND_IN = re.compile(r"([\w./@-]{1,200}?\.\w{1,8})[:-](?=\d+[:-])")


class SearchHits(Output):
    page_chars = 300

    def claims(self, piece: Piece) -> bool:
        return piece.voice is Voice.RESULT and piece.action.source is Source.SEARCH

    def may_end_before(self, rows: Sequence[str], row: int) -> bool:
        return True

    def lean(self, piece: Piece, span: Span) -> str:
        """A file's name stands only before the first of its hits."""
        kept, previous = [], ""
        for line in piece.rows[slice(*span)]:
            found = _FOUND_IN.match(line)
            kept.append(line[found.end() :] if found and found[1] == previous else line)
            previous = found[1] if found else previous
        return "".join(kept)
