"""Takes out of a new result what says nothing to a reader, or what it has said already.

The result is derived again for each request, so a change here voids the cache of running
conversations once.
"""

import json
import re
from itertools import count, groupby

from hotset.base.text import without_gutter
from hotset.core.content.echoes import LONGEST_LABEL, is_shown_again, second_copy
from hotset.core.content.output import header_rows
from hotset.core.conversation.history import LONGEST_ANALYSED, Piece, Step, Voice
from hotset.core.conversation.tools import RECALL_TOOL
from hotset.core.policy import Source

FEWEST_REPEATS, SHORTEST_RUN = 3, 120
LEAST_GAIN = 20
QUOTED_CHARS = 30
COPY = "[repeats the lines above]"

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]{0,500}(?:\x07|\x1b\\)|[()][AB0])")
# One that is never closed runs to the line's end, so that no stretch is scanned twice.
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_STATUS = ("Process exited", "Exit code")


def tidied(result: Piece, step: Step) -> str | None:
    """The result without those things, or None if it has too few of them to matter."""
    action = result.action
    if result.block.media or result.block.fixed or result.block.citable:
        return None
    if is_shown_again(result, step):
        return f"[same as the next result; {RECALL_TOOL} {result.ref} gives it whole]"
    text = _without_header(result) if action.runs else result.text
    if is_screen(result):
        text = _without_second_copy(_without_repeats(as_on_screen(text)))
    may_be_exact = action.source in (Source.READ, Source.RECALL) and not result.is_numbered
    if not may_be_exact and len(text) <= LONGEST_ANALYSED:
        text = _without_copies_in_json(text, result)
    return text if text.strip() and len(result.text) - len(text) >= LEAST_GAIN else None


def _without_header(result: Piece) -> str:
    rows, header = result.rows, header_rows(result)
    kept = [row for n, row in enumerate(rows[:6]) if n not in header or row.startswith(_STATUS)]
    return "".join([*kept, *rows[6:]])


def _without_second_copy(text: str) -> str:
    lines = text.split("\n")
    if copy := second_copy(lines):
        lines[copy.start : copy.stop] = [COPY]
    return "\n".join(lines)


def _without_copies_in_json(text: str, result: Piece) -> str:
    """Only a string goes that stands above exactly. The other fields may be news."""
    above, last = _closing_json(text)
    # A last line that has a viewer's number is the file's own.
    if not last or last.lstrip()[0].isdigit():
        return text
    lines = above.split("\n")
    if result.is_numbered:
        lines = list(map(without_gutter, lines, count(result.first_line)))
    said = "\n".join(lines).strip()
    marked = _STRING.sub(lambda string: _mark_for(string[0], said) or string[0], last)
    return f"{above}\n{marked}"


def _closing_json(text: str) -> tuple[str, str]:
    """A text, and a line of JSON that a tool has added below it. Both are empty if it has none."""
    above, _, last = text.rstrip().rpartition("\n")
    is_json = last.endswith("}") and '{"' in last[:LONGEST_LABEL]
    return (above, last) if is_json and above and above.rstrip()[-1:] != "}" else ("", "")


def _mark_for(string: str, said: str) -> str:
    """Words that leave no doubt which of the lines above a JSON string is, if there are any."""
    try:
        value = json.loads(string).strip() if len(string) >= SHORTEST_RUN else ""
    except ValueError:
        return ""
    if value and value == said:
        return COPY
    ends = value[:QUOTED_CHARS], value[-QUOTED_CHARS:]
    is_above = len(value) >= 2 * SHORTEST_RUN and f"\n{value}\n" in f"\n{said}\n"
    if not is_above or any(said.count(end) > 1 for end in ends):
        return ""
    first, last = (json.dumps(end, ensure_ascii=False) for end in ends)
    return f"[repeats the text above from {first} to {last}]"


def is_screen(piece: Piece) -> bool:
    """A command's own output. What it shows of a file must stay exact, for an edit to quote."""
    action = piece.action
    return piece.voice is Voice.RESULT and action.source is Source.COMMAND and action.changes


def as_on_screen(text: str) -> str:
    """Without colours, and with only the last state of a line that was redrawn in place."""
    text = _ESCAPE.sub("", text) if "\x1b" in text else text
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def _without_repeats(text: str) -> str:
    lines = []
    for line, run in groupby(text.split("\n")):
        times = len(list(run))
        if times >= FEWEST_REPEATS and len(line) * (times - 1) >= SHORTEST_RUN:
            lines += [line, f"[the line above {times - 1} more times]"]
        else:
            lines += [line] * times
    return "\n".join(lines)
