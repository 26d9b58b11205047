"""A fetched web page. Once it has to be shortened, it shows its text and not its markup."""

from hotset.base.structure.html_page import text_of
from hotset.base.text import Span
from hotset.core.content.records import Records
from hotset.core.conversation.history import Piece


class WebPage(Records):
    def claims(self, piece: Piece) -> bool:
        return piece.structure is not None and piece.structure.is_html

    def lean(self, piece: Piece, span: Span) -> str:
        return text_of(super().lean(piece, span))

    def fresh(self, piece: Piece, span: Span) -> str:
        return self.lean(piece, span)
