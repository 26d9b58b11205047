"""A segmenter for each kind of content. To add one, list it in `SEGMENTERS`."""

from hotset.core.content.arguments import Arguments
from hotset.core.content.file_view import FileView
from hotset.core.content.plain import Segmenter
from hotset.core.content.search_hits import SearchHits
from hotset.core.conversation.history import Piece

SEGMENTERS = (Arguments(), FileView(), SearchHits(), Segmenter())
"""The first that claims a piece has it."""


def segmenter_for(piece: Piece) -> Segmenter:
    return next(segmenter for segmenter in SEGMENTERS if segmenter.claims(piece))
