"""Takes out of a command's output what says nothing to a reader.

The result is derived again for each request, so a change here voids the cache of running
conversations once.
"""

import re
from itertools import groupby

from hotset.core.content.output import header_rows
from hotset.core.conversation.history import Piece
from hotset.core.policy import Source

FEWEST_REPEATS, SHORTEST_RUN = 3, 120
LEAST_GAIN = 20

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]{0,500}(?:\x07|\x1b\\)|[()][AB0])")
_STATUS = ("Process exited", "Exit code")


def tidied(result: Piece) -> str | None:
    """The output without those things, or None if it has too few of them to matter."""
    if not result.action.runs or result.block.media or result.block.fixed:
        return None
    rows, header = result.rows, header_rows(result)
    kept = [row for n, row in enumerate(rows[:6]) if n not in header or row.startswith(_STATUS)]
    text = "".join([*kept, *rows[6:]])
    # What a command shows of a file must stay exact, since an edit may quote it.
    if result.action.source is Source.COMMAND and result.action.changes:
        text = _without_repeats(_as_on_screen(text))
    return text if text.strip() and len(result.text) - len(text) >= LEAST_GAIN else None


def _as_on_screen(text: str) -> str:
    """Without colours, and with only the last state of a line that was redrawn in place."""
    text = _ESCAPE.sub("", text) if "\x1b" in text else text
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def _without_repeats(text: str) -> str:
    lines = []
    for line, run in groupby(text.split("\n")):
        count = len(list(run))
        if count >= FEWEST_REPEATS and len(line) * (count - 1) >= SHORTEST_RUN:
            lines += [line, f"[the line above {count - 1} more times]"]
        else:
            lines += [line] * count
    return "\n".join(lines)
