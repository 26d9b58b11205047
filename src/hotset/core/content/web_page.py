"""A fetched web page. Once it has to be shortened, it shows its text and not its markup."""

from hotset.base.text import Span
from hotset.core.content.records import Records
from hotset.core.conversation.history import Piece


class WebPage(Records):
    def claims(self, piece: Piece) -> bool:
        return piece.structure is not None and piece.structure.text_of is not None

    def lean(self, piece: Piece, span: Span) -> str:
        if not piece.structure:
            return super().lean(piece, span)
        return piece.structure.readable(piece.text, *(piece.row_starts[row] for row in span))

    def fresh(self, piece: Piece, span: Span) -> str:
        return self.lean(piece, span)
