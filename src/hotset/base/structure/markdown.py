"""Tables that stand among other text, as Markdown writes them."""

import re
from collections.abc import Sequence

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
