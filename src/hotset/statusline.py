"""One line for Claude Code's status bar, from its input and from the proxy that it talks to.

It runs after every reply, so it imports next to nothing and leaves the store to the proxy.
"""

import json
import os
import re
import sys
import time

from hotset.base import running
from hotset.base.wording import counted, dollars, thousands

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]

SEPARATOR = " · "
MARGIN = 6
"""Columns that Claude Code keeps for itself."""
_PLAN_WINDOWS = {"five_hour": "5h", "seven_day": "week"}
_NEAR_LIMIT = 90
# When the line is too long, the parts with the highest rank go first.
_ALWAYS, _MAIN, _USEFUL, _EXTRA = range(4)
Part = tuple[int, str, str]
"""A rank, a text, and a template that colours or links the text."""
_PLAIN, _WARNING = "{}", "\x1b[33m{}\x1b[39m"


def show(beside: str | None = None) -> None:
    """`beside` is the user's own status line command, which gets the same input."""
    given = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    theirs = _output_of(beside, given) if beside else b""
    try:
        ours = line(json.loads(given))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        ours = "hotset: this command reads Claude Code's status line JSON on standard input"
    sys.stdout.buffer.write(b"\n".join(filter(None, [theirs, ours.encode()])) + b"\n")


def _output_of(command: str, given: bytes) -> bytes:
    import subprocess

    return subprocess.run(command, shell=True, input=given, stdout=subprocess.PIPE).stdout.rstrip()


def line(session: "Json") -> str:
    name = re.sub(
        rb"[^\w-]", lambda byte: b"%%%02x" % byte[0][0], session["session_id"].encode()
    ).decode()
    port = running.port_in(os.environ.get("ANTHROPIC_BASE_URL", ""))
    if not (proxy := port and running.on_port(port)):
        return "hotset is not in this session's path: see `hotset doctor`"
    status = running.ask(proxy, f"/hotset/api/status?id={name}")
    if status is None or "error" in status:
        problem = "cannot read its store" if status else "does not answer"
        return _WARNING.format(f"hotset {problem}: see `hotset doctor`")
    link = f"\x1b]8;;{proxy['link']}&id={name}\x07{{}}\x1b]8;;\x07"
    parts = [
        (_ALWAYS, _size(status), _PLAIN),
        *((_ALWAYS, warning, _WARNING) for warning in status["warnings"]),
        *_saving(status, session),
        *_plan(session),
        (_EXTRA, counted(status["recalls"], "recall") if status["requests"] else "", _PLAIN),
        (_USEFUL, _cache(session), _PLAIN),
        (_USEFUL, "dashboard", link),
        (_EXTRA, "" if status["requests"] else proxy.get("notice", ""), _PLAIN),
    ]
    return _fitted([part for part in parts if part[1]])


def _size(status: "Json") -> str:
    if status["paused"]:
        return "hotset is paused"
    if not status["sent"]:
        return "hotset is watching" if status["watched"] else "hotset is on"
    sent, without = thousands(status["sent"]), thousands(status["without"])
    opening = "hotset would send" if status["watched"] else "hotset"
    limit = f" of {thousands(status['budget'])}" if status["budget"] else " tokens"
    return f"{opening} {sent}{limit}, {without} without"


def _saving(status: "Json", session: "Json") -> list[Part]:
    if not status["cost_without"]:
        return []
    saved = status["cost_without"] - status["cost"]
    share = f"{abs(saved) / status['cost_without']:.0%}"
    if share == "0%":
        return [(_MAIN, "no saving yet", _PLAIN)]
    verb = ("would have " if status["watched"] else "") + ("saved" if saved > 0 else "lost")
    # Until Claude Code has had a reply, its input does not tell a subscription from a key.
    pays_by_token = "prompt_cache" in session and not session.get("rate_limits")
    amount = f"{dollars(abs(saved))} ({share})" if pays_by_token else f"{share} of usage"
    return [(_MAIN, f"{verb} {amount}", _PLAIN)]


def _plan(session: "Json") -> list[Part]:
    """Claude Code takes these from the provider's headers, which the proxy passes on."""
    limits = session.get("rate_limits") or {}
    used = {
        label: limits[window]["used_percentage"]
        for window, label in _PLAN_WINDOWS.items()
        if limits.get(window)
    }
    if not used:
        return []
    text = "plan used: " + ", ".join(f"{label} {share:.0f}%" for label, share in used.items())
    return [(_MAIN, text, _WARNING if max(used.values()) >= _NEAR_LIMIT else _PLAIN)]


def _cache(session: "Json") -> str:
    cache = session.get("prompt_cache") or {}
    if not cache.get("expires_at"):
        return ""
    left = cache["expires_at"] - time.time()
    if left <= 0 or not cache.get("warm"):
        return "cache cold"
    return f"cache warm {left // 60:.0f} min" if left >= 60 else "cache warm <1 min"


def _fitted(parts: list[Part]) -> str:
    columns = os.environ.get("COLUMNS", "")
    room = int(columns) - MARGIN if columns.isdecimal() else sys.maxsize
    for part in sorted(parts, key=lambda part: part[0])[::-1]:
        if part[0] != _ALWAYS and len(SEPARATOR.join(text for _, text, _ in parts)) > room:
            parts.remove(part)
    return SEPARATOR.join(template.format(text) for _, text, template in parts)
