"""An oversized fresh result goes in as its ends and its errors. The whole is saved first."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from hotset.base.paths import private_file
from hotset.base.text import Span, ends, excerpt, merge_spans, shorten
from hotset.core.conversation.blocks import digest
from hotset.core.conversation.tools import describe
from hotset.core.policy import Source
from hotset.hooks.event import Event, parsed

HEADING = "[too long, shown in part: "
SHOWN_SHARE = 1 / 3
TROUBLE_SHARE = 0.3
LINE_CHARS = 300
LABEL_CHARS = 80
LARGEST_SAVED = 64 * 2**20

_FIELDS = {"Bash": ("stdout", "stderr"), "Grep": ("content",), "WebFetch": ("result",)}
# An edit may quote a file that was read, and the rest are instructions or the user's words.
_EXACT = (Source.READ, Source.ANSWER, Source.PLAN, Source.SKILL, Source.RECALL)
_BUDGETED = ("__loadContext", "__switchTask", "__getRelevantContext", "__searchMemory")
_TROUBLE = re.compile(r"Error\b|\b(?:error\b|ERROR|FAIL|FATAL|fatal:|Traceback|panic)|Exception\b")


def paged_response(fields: dict[str, Any], limit: int) -> Any:
    """In the tool's own shape, which Claude Code insists on. None to leave it as it is."""
    event = parsed(fields)
    tool, response = event.tool_name, event.tool_response
    action = describe(tool, event.tool_input)
    if (
        action.source in _EXACT
        or tool.endswith(_BUDGETED)
        or event.results_folder.name in str(event.tool_input)
        or any(fnmatchcase(tool, glob) for glob in event.settings().pin_tools)
    ):
        return None

    def page(text: Any) -> Any:
        if not isinstance(text, str) or len(text) <= limit:
            return text
        return _stub(text, action.label, _saved(text, event), limit)

    if tool.startswith("mcp__"):
        paged = _paged_blocks(response, page)
    elif not isinstance(response, dict) or response.get("isImage"):
        return None
    elif "persistedOutputPath" in response:
        paged = _with_its_end(response, action.label, event, limit)
    else:
        paged = response | {k: page(response[k]) for k in _FIELDS.get(tool, ()) if k in response}
    return None if paged == response else paged


def _paged_blocks(response: Any, page: Callable[[Any], Any]) -> Any:
    if not isinstance(response, list):
        return page(response)
    return [
        block | {"text": page(block["text"])}
        if isinstance(block, dict) and "text" in block
        else block
        for block in response
    ]


def _with_its_end(response: dict[str, Any], label: str, event: Event, limit: int) -> Any:
    """Claude Code has saved this one itself, and would show only its opening."""
    path = Path(str(response["persistedOutputPath"]))
    if path.parent != event.results_folder or path.stat().st_size > LARGEST_SAVED:
        return response
    text = path.read_bytes().decode(errors="replace")
    others = {key: value for key, value in response.items() if not key.startswith("persisted")}
    return others | {"stdout": _stub(text, label, path, limit)}


def _saved(text: str, event: Event) -> Path:
    path = private_file(event.results_folder / f"hotset-{digest(text)[:12]}.txt")
    path.write_bytes(text.encode(errors="replace"))
    return path


def _stub(text: str, label: str, path: Path, limit: int) -> str:
    """Its line numbers are those of the saved file."""
    whole = text.removesuffix("\n").split("\n")
    room = limit * SHOWN_SHARE
    # A few very long lines, as of JSON, would otherwise leave most of the room unused.
    width = max(LINE_CHARS, int(room / 2 / len(whole)))
    lines = [_clipped(line, width) + "\n" for line in whole]
    trouble = _trouble(lines, ends(lines, room * (1 - TROUBLE_SHARE)), room * TROUBLE_SHARE)
    shown = merge_spans([*ends(lines, room * (1 - TROUBLE_SHARE * bool(trouble))), *trouble])
    size = f"{len(whole)} lines, {len(text)} characters"
    heading = f"{HEADING}{shorten(label, LABEL_CHARS)}, {size}; Read or Grep all of it in {path}]"
    return heading + excerpt(lines, shown)


def _clipped(line: str, width: int) -> str:
    if len(line) <= width:
        return line
    return f"{line[: width // 2]}[… {len(line) - width // 2 * 2} characters]{line[-(width // 2) :]}"


def _trouble(lines: Sequence[str], shown: Sequence[Span], room: float) -> list[Span]:
    """The first lines between the ends that speak of a failure."""
    start, end = (shown[0][1], shown[1][0]) if len(shown) == 2 else (0, 0)
    gap = len(f"\n[… lines {end}-{end}]")
    found = (number for number in range(start, end) if _TROUBLE.search(lines[number]))
    spans = []
    for number in found:
        if (room := room - len(lines[number]) - gap) < 0:
            break
        spans.append((number, number + 1))
    return spans
