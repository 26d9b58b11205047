"""Tables that stand among other text, as Markdown writes them."""

import re
from collections.abc import Sequence
from itertools import accumulate

from hotset.base.structure.segments import Segment, SegmentKind, Structure
from hotset.base.text import split_lines

_RULE = re.compile(r"\s*+\|[ :]*+-[-:| ]++\s*\Z")


def is_table_row(line: str) -> bool:
    return line.lstrip().startswith("|")


def table_headers(lines: Sequence[str]) -> dict[int, int]:
    """For each line of a table's body, the index of its header."""
    headers: dict[int, int] = {}
    for index in [n for n, line in enumerate(lines) if "|" in line and is_table_row(line)]:
        if index - 1 in headers:
            headers[index] = headers[index - 1]
        elif index and _RULE.match(lines[index]) and is_table_row(lines[index - 1]):
            headers[index] = index - 1
    return headers


def read_markdown(text: str) -> Structure | None:
    """For text whose line breaks are escaped, so that no segmenter can go by its lines."""
    lines = split_lines(text)
    if not (headers := table_headers(lines)):
        return None
    starts = list(accumulate(map(len, lines), initial=0))
    segments = [Segment(0, SegmentKind.TEXT)]
    for line, header in headers.items():
        if line == header + 1:
            segments.append(Segment(starts[header], SegmentKind.HEADER))
        else:
            segments.append(Segment(starts[line], SegmentKind.RECORD))
        if line + 1 not in headers:
            segments.append(Segment(starts[line + 1], SegmentKind.TEXT))
    return Structure(segments, len(text))
