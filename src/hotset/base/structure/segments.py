"""A text as segments, each of which is shown whole or not at all."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from hotset.base.text import Span, shorten, split_lines, split_row

LONGEST_RECORD = 6_000
"""Characters. A longer one is cut, or it would have to leave whole from any small window."""
FEWEST_RECORDS = 3
MOST_UNUSUAL, RARE_SHARE, USUAL_SHARE = 8, 0.05, 0.8
LONGEST_VALUE, DEEPEST_FIELD = 80, 3
LONGEST_FOOTER = 200

_DIGITS = re.compile(r"-?\d[\d.,]*")
_FIGURE = re.compile(r"\D{0,4}\d[\d.,:/ -]{0,20}\D{0,4}")
_FAILURE = re.compile(r"error|fail|denied|reject|refused|invalid|timed?.?out", re.IGNORECASE)


class SegmentKind(Enum):
    TEXT = auto()
    """Of no known form, so it may be cut as any text is."""
    RECORD = auto()
    UNUSUAL = auto()
    """A record that has a rare value or reports a failure."""
    HEADER = auto()
    """What opens a list: its name, or the names of its columns."""
    FRAME = auto()
    """What a list says of itself, such as a total, a cursor or errors."""
    TITLE = auto()
    MARKUP = auto()
    """Styles, scripts and comments."""


class Segment(NamedTuple):
    start: int
    """In characters. It ends where the next one starts."""
    kind: SegmentKind


@dataclass(frozen=True)
class Structure:
    segments: Sequence[Segment]
    length: int
    summary: str = ""
    """How many records there are, and of what fields."""
    text_of: Callable[[str], str] | None = None
    """Of a web page: what a reader would see of a stretch of it."""
    markup: Sequence[Span] = ()
    """The places of its web pages. What stands beside them is shown as it is."""
    closings: Sequence[int] = ()
    """The places at which a list ends, and its header with it, in order."""

    def readable(self, text: str, start: int, end: int) -> str:
        parts = []
        first = bisect_right(self.markup, start, key=itemgetter(1))
        for left, right in self.markup[first : bisect_left(self.markup, end, key=itemgetter(0))]:
            left, right = max(left, start), min(right, end)
            parts += [text[start:left], (self.text_of or str)(text[left:right])]
            start = right
        return "".join([*parts, text[start:end]])

    def closes_between(self, header: int, at: int) -> bool:
        return bisect_right(self.closings, header) < bisect_right(self.closings, at)

    def stretches(self) -> Iterator[tuple[int, int, SegmentKind]]:
        """The start, end and kind of each segment that is not empty."""
        ends = [*(segment.start for segment in self.segments[1:]), self.length]
        for (start, kind), end in zip(self.segments, ends, strict=True):
            if start < end:
                yield start, end, kind

    def rows(self, text: str) -> list[str]:
        """The text's lines, cut again wherever a segment starts. Joined they are the text."""
        return [
            row
            for start, end, kind in self.stretches()
            for line in split_lines(text[start:end])
            for row in (split_row(line) if kind is SegmentKind.TEXT else [line])
        ]


def summary_of(count: int, fields: Sequence[str] = (), lists: int = 1) -> str:
    names = shorten(" ".join(fields), LONGEST_VALUE)
    return f"{count} records" + f" in {lists} lists" * (lists > 1) + f" of {names}" * bool(names)


def longest_preamble(text: str) -> int:
    """The characters that may come before a document: a client's lines, or a reply's headers."""
    return 4_000 if "HTTP/" in text[:300] else 1_000


def listed(starts: Sequence[int], end: int, records: Sequence[object]) -> list[Segment]:
    """A segment for each record, which runs to the start of the next."""
    kinds = dict.fromkeys(unusual(records), SegmentKind.UNUSUAL)
    return [
        Segment(start, kinds.get(number, SegmentKind.RECORD))
        if stop - start <= LONGEST_RECORD
        else Segment(start, SegmentKind.TEXT)
        for number, (start, stop) in enumerate(pairwise([*starts, end]))
    ]


def footer(text: str, start: int) -> Segment:
    """What follows a list. If it is short, it is a count or a cursor."""
    is_frame = len(text) - start <= LONGEST_FOOTER and text[start:].strip()
    return Segment(start, SegmentKind.FRAME if is_frame else SegmentKind.TEXT)


def unusual(records: Sequence[object]) -> list[int]:
    """The records that stand out from the rest, by a value or by having a field at all."""
    if len(records) < FEWEST_RECORDS:
        return []
    having: dict[tuple[str, str], list[int]] = {}
    for number, record in enumerate(records):
        for fact in _facts(record, "", DEEPEST_FIELD):
            having.setdefault(fact, []).append(number)
    rare = max(len(records) * RARE_SHARE, 1)
    # Where most records have a value of their own, as with ids, none is rare.
    scattered = Counter[str]()
    for (name, _), numbers in having.items():
        scattered[name] += len(numbers) if len(numbers) <= rare else 0
    ranks = []
    for (name, value), numbers in having.items():
        is_category = scattered[name] <= len(records) * (1 - USUAL_SHARE)
        fails = len(numbers) <= len(records) / 2 and len(value) < LONGEST_VALUE
        fails = fails and bool(_FAILURE.search(value))
        if fails or (is_category and len(numbers) <= rare):
            # Each value has one record before any has two. Free text may only speak of a failure.
            ranks += [
                (not is_category, turn, not fails, len(numbers), number)
                for turn, number in enumerate(numbers[:MOST_UNUSUAL])
            ]
    return list(dict.fromkeys(rank[-1] for rank in sorted(ranks)))[:MOST_UNUSUAL]


def _facts(value: object, name: str, depth: int) -> Iterator[tuple[str, str]]:
    """Each field's path and value. Many APIs wrap a record in another, as `node` or `_source`."""
    if isinstance(value, str | int | float):
        if name and value != "":
            yield name, str(value)[:LONGEST_VALUE]
        # Among prices or dates that all differ, one that is written in another way stands out.
        if name and isinstance(value, str) and _FIGURE.fullmatch(value):
            yield f"{name} form", _DIGITS.sub("0", value)
    elif depth and (isinstance(value, dict) or (isinstance(value, list) and not name)):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _facts(inner, f"{name}.{key}", depth - 1)
    elif value:
        yield name, ""
