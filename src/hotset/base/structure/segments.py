"""A text as segments, each of which is shown whole or not at all."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from hotset.base.text import shorten, split_lines, split_row

LONGEST_RECORD = 6_000
"""Characters. A longer one is cut, or it would have to leave whole from any small window."""
FEWEST_RECORDS = 3
MOST_UNUSUAL, RARE_SHARE, USUAL_SHARE = 8, 0.05, 0.8
LONGEST_VALUE = 80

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
    is_html: bool = False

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


def summary_of(count: int, fields: Sequence[str] = ()) -> str:
    names = shorten(" ".join(fields), LONGEST_VALUE)
    return f"{count} records" + (f" of {names}" if names else "")


def unusual(records: Sequence[Mapping[str, object]]) -> list[int]:
    """The records that stand out from the rest, by a value or by having a field at all."""
    facts = [
        [
            (name, str(value)[:LONGEST_VALUE] if isinstance(value, str | int | float) else "")
            for name, value in record.items()
            if value not in (None, "", [], {})
        ]
        for record in records
    ]
    counts = Counter(fact for record in facts for fact in record)
    rare = max(len(records) * RARE_SHARE, 1)
    # Where most records have a value of their own, as with ids, none is rare.
    ordinary = Counter[str]()
    for (name, _), count in counts.items():
        ordinary[name] += count if count <= rare else 0
    odd = {
        fact: count
        for fact, count in counts.items()
        if count <= rare and ordinary[fact[0]] <= len(records) * (1 - USUAL_SHARE)
    }
    for (name, value), count in counts.items():
        if count <= len(records) / 2 and len(value) < LONGEST_VALUE and _FAILURE.search(value):
            odd[name, value] = 0
    ranks = [
        (min(found), number)
        for number, record in enumerate(facts)
        if (found := [odd[fact] for fact in record if fact in odd])
    ]
    return [number for _, number in sorted(ranks)[:MOST_UNUSUAL]]
