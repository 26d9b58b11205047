"""A fetched web page. Once it has to be shortened, it shows its text and not its markup."""

from hotset.base.text import Span
from hotset.core.content.records import Records
from hotset.core.conversation.history import Piece


class WebPage(Records):
    def claims(self, piece: Piece) -> bool:
        return piece.structure is not None and piece.structure.text_of is not None

    def lean(self, piece: Piece, span: Span) -> str:
        markup = super().lean(piece, span)
        return piece.structure.readable(markup) if piece.structure else markup

    def fresh(self, piece: Piece, span: Span) -> str:
        return self.lean(piece, span)
