"""A file as a viewer shows it, with a number before each line."""

from hotset.base.text import Span, without_gutter
from hotset.core.content.plain import Segmenter
from hotset.core.conversation.history import Piece


class FileView(Segmenter):
    def claims(self, piece: Piece) -> bool:
        return piece.is_numbered

    def lean(self, piece: Piece, span: Span) -> str:
        return without_gutter(piece.lines[slice(*span)], piece.first_line + span[0])
