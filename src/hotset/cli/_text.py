"""Putting stored text on a terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

from cyclopts import Parameter

Flag = Annotated[bool, Parameter(negative="")]

_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Control characters are spelt out, so that a conversation cannot drive the terminal."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A heading that starts with > is set right. On a terminal the last column is cut to fit."""
    from shutil import get_terminal_size

    # rich takes seconds over a table of thousands of rows.
    lines = [[h.lstrip(">") for h in headings], *([inert(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    most = get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for line in lines:
        cells = zip(line, widths, headings, strict=True)
        text = "  ".join(c.rjust(w) if h[0] == ">" else c.ljust(w) for c, w, h in cells).rstrip()
        print(text if len(text) <= most else text[: most - 1] + "…")
