"""A call's arguments, which may hold a patch."""

from collections.abc import Iterator

from hotset.base.text import Span, paginate
from hotset.core.content.plain import Segmenter
from hotset.core.conversation.history import Piece, Voice


class Arguments(Segmenter):
    def claims(self, piece: Piece) -> bool:
        return piece.voice is Voice.CALL

    def pages(self, piece: Piece, span: Span) -> Iterator[Span]:
        """A patch's headings are pages of their own."""
        return paginate(piece.lines, span, alone="*** ")
