"""A segmenter for each kind of content. To add one, list it in `SEGMENTERS`."""

from hotset.core.content.arguments import Arguments
from hotset.core.content.code import Code
from hotset.core.content.output import Output
from hotset.core.content.plain import Segmenter
from hotset.core.content.prose import Prose
from hotset.core.content.records import Records
from hotset.core.content.search_hits import SearchHits
from hotset.core.content.web_page import WebPage
from hotset.core.conversation.history import Piece

SEGMENTERS = (
    Arguments(),
    WebPage(),
    Records(),
    SearchHits(),
    Prose(),
    Code(),
    Output(),
    Segmenter(),
)
"""The first that claims a piece has it."""


def segmenter_for(piece: Piece) -> Segmenter:
    return next(segmenter for segmenter in SEGMENTERS if segmenter.claims(piece))
