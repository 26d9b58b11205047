"""Finds the records of XML, such as the items of a feed."""

import re

from hotset.base.structure.segments import (
    FEWEST_RECORDS,
    LONGEST_RECORD,
    Segment,
    SegmentKind,
    Structure,
    footer,
    listed,
    longest_preamble,
    summary_of,
)
from hotset.base.text import Span

LONGEST_HEADER = 400

_OPENING = re.compile(r"^\ufeff?<(?:\?xml|rss|[\w:]+ xmlns)", re.MULTILINE)
# What is never closed runs to the end, so that no stretch is scanned twice.
_TAG = re.compile(
    r"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)"
    r"""|<(?P<closes>/?)(?P<name>\w[\w:.-]*+)(?:"[^"<]*+"|'[^'<]*+'|[^<>])*+>""",
    re.DOTALL,
)
_FIELD = re.compile(r'<([\w:.-]++)[^<>]*+>(?:<!\[CDATA\[)?([^<]*)|\s([\w:.-]++)="([^"<]*)')


def read_xml(text: str) -> Structure | None:
    """Its records are the repeated elements that hold the most of it without being too long."""
    if not (opening := _OPENING.search(text, 0, longest_preamble(text))):
        return None
    lists = [spans for spans in _elements(text, opening.start()) if len(spans) >= FEWEST_RECORDS]
    spans = max(
        lists, key=lambda s: sum(b - a for a, b in s if b - a <= LONGEST_RECORD), default=[]
    )
    if sum(end - start for start, end in spans) < len(text) / 2:
        return None
    records = [
        {tag or key: (said or value).strip() for tag, said, key, value in _FIELD.findall(text, *at)}
        for at in spans
    ]
    first, end = spans[0][0], spans[-1][1]
    is_header = first - opening.start() <= LONGEST_HEADER
    segments = [
        Segment(0, SegmentKind.TEXT),
        Segment(opening.start(), SegmentKind.HEADER if is_header else SegmentKind.TEXT),
        *listed([start for start, _ in spans], end, records),
        footer(text, end),
    ]
    return Structure(segments, len(text), summary_of(len(spans), list(records[0])[1:]))


def _elements(text: str, start: int) -> list[list[Span]]:
    """The places of those of each name and depth. There are none if the tags do not pair."""
    places: dict[tuple[int, str], list[Span]] = {}
    opened: list[tuple[str, int]] = []
    for tag in _TAG.finditer(text, start):
        if not (name := tag["name"]):
            continue
        if not tag["closes"]:
            opened.append((name, tag.start()))
        if tag["closes"] or tag[0].endswith("/>"):
            if not opened or opened[-1][0] != name:
                return []
            places.setdefault((len(opened), name), []).append((opened.pop()[1], tag.end()))
            if not opened:
                return list(places.values())
    return []
