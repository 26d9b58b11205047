"""Text of no known kind, and what every segmenter starts from."""

from collections.abc import Iterator

from hotset.base.text import Span, ends, paginate
from hotset.core.conversation.history import Piece


class Segmenter:
    """Knows where one kind of content can be cut, and how a part of it is shown.

    A subclass says which pieces are of its kind, and overrides what differs for them.
    """

    def claims(self, piece: Piece) -> bool:
        return True

    def pages(self, piece: Piece, span: Span) -> Iterator[Span]:
        """Those lines as pages, each of which makes sense when it is shown alone."""
        return paginate(piece.lines, span)

    def preview(self, piece: Piece, chars: float) -> tuple[Span, ...]:
        """The lines to show of a new result that has room for only that many characters."""
        return ends(piece.lines, chars)

    def lean(self, piece: Piece, span: Span) -> str:
        """Those lines, less anything that their place implies."""
        return "".join(piece.lines[slice(*span)])
