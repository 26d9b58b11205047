"""Finds the records of XML, such as the items of a feed."""

import re
from itertools import pairwise
from typing import NamedTuple

from hotset.base.structure.segments import (
    FEWEST_RECORDS,
    LONGEST_RECORD,
    MOST_UNUSUAL,
    Segment,
    SegmentKind,
    Structure,
    footer,
    listed,
    longest_preamble,
    summary_of,
)

LONGEST_HEADER = 400

_OPENING = re.compile(r"^\ufeff?<(?:\?xml|rss|[\w:]+ xmlns)|\A\s*+<\w", re.MULTILINE)
# What is never closed runs to the end, so that no stretch is scanned twice.
_TAG = re.compile(
    r"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)"
    r"""|<(?P<closes>/?)(?P<name>\w[\w:.-]*+)(?:"[^"<]*+"|'[^'<]*+'|[^<>])*+>""",
    re.DOTALL,
)
_FIELD = re.compile(r'<([\w:.-]++)[^<>]*+>(?:<!\[CDATA\[)?([^<]*)|\s([\w:.-]++)="([^"<]*)')


class _Element(NamedTuple):
    start: int
    end: int
    parent: int
    """Where that starts."""


def read_xml(text: str) -> Structure | None:
    """Its records are the repeated elements that hold the most of it without being too long."""
    if not (opening := _OPENING.search(text, 0, longest_preamble(text))):
        return None
    lists = [alike for alike in _elements(text, opening.start()) if len(alike) >= FEWEST_RECORDS]
    elements = max(
        lists, key=lambda es: sum(b - a for a, b, _ in es if b - a <= LONGEST_RECORD), default=[]
    )
    if sum(end - start for start, end, _ in elements) < len(text) / 2:
        return None
    records = [_fields(text, element) for element in elements]
    end = elements[-1].end
    segments = [
        _header(opening.start(), elements[0]),
        *listed([element.start for element in elements], end, records),
        *_between(text, elements),
    ]
    segments = [Segment(0, SegmentKind.TEXT), *sorted(segments, key=lambda s: s.start)]
    closings = [a.end - 1 for a, b in pairwise(elements) if a.parent != b.parent]
    summary = summary_of(len(elements), list(records[0])[1:], len(closings) + 1)
    return Structure([*segments, footer(text, end)], len(text), summary, closings=closings)


def _fields(text: str, element: _Element) -> dict[str, str]:
    found = _FIELD.findall(text, element.start, element.end)
    return {tag or key: (said or value).strip() for tag, said, key, value in found}


def _header(start: int, first: _Element) -> Segment:
    is_short = first.start - start <= LONGEST_HEADER
    return Segment(start, SegmentKind.HEADER if is_short else SegmentKind.TEXT)


def _between(text: str, elements: list[_Element]) -> list[Segment]:
    """Each further list's header, and other elements among the records, if those are rare."""
    headers, others = [], []
    for above, element in pairwise(elements):
        if above.parent != element.parent:
            headers.append(_header(element.parent, element))
        elif (
            text[above.end : element.start].strip() and element.start - above.end <= LONGEST_RECORD
        ):
            others.append(Segment(above.end, SegmentKind.UNUSUAL))
    return headers + others * (len(others) <= MOST_UNUSUAL)


def _elements(text: str, start: int) -> list[list[_Element]]:
    """Those of each name and depth. There are none if the tags do not pair."""
    places: dict[tuple[int, str], list[_Element]] = {}
    opened: list[tuple[str, int]] = []
    for tag in _TAG.finditer(text, start):
        if not (name := tag["name"]):
            continue
        if not tag["closes"]:
            opened.append((name, tag.start()))
        if tag["closes"] or tag[0].endswith("/>"):
            if not opened or opened[-1][0] != name:
                return []
            _, at = opened.pop()
            if not opened:
                return list(places.values())
            places.setdefault((len(opened), name), []).append(
                _Element(at, tag.end(), opened[-1][1])
            )
    return []
