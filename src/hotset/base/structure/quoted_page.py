"""A web page inside a JSON string, as a fetching tool gives it beside its address."""

import json
import re
from bisect import bisect_left
from itertools import accumulate

from hotset.base.structure import html_page
from hotset.base.structure.segments import Segment, SegmentKind

_ESCAPE = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"  # One character, as a pair.
    r"|\\u[0-9a-fA-F]{4}|\\[\"\\/bfnrt]"
)


def segments_of(page: str, quoted: str, *, has_titles: bool) -> list[Segment]:
    """Its segments, at their places in the text that quotes it. Empty if it is not a page.

    A passage is shown under one heading. Among several pages that is its address, and no title.
    """
    if not (structure := html_page.read_html(page)):
        return []
    escapes = list(_ESCAPE.finditer(quoted))
    added = list(accumulate((len(escape[0]) - 1 for escape in escapes), initial=0))
    places = [escape.start() - before for escape, before in zip(escapes, added, strict=False)]
    kinds = {} if has_titles else {SegmentKind.TITLE: SegmentKind.RECORD}
    return [
        Segment(start + added[bisect_left(places, start)], kinds.get(kind, kind))
        for start, _, kind in structure.stretches()
    ]


def text_of(quoted: str) -> str:
    return html_page.text_of(_ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), quoted))
