"""What never leaves the window, and why."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from hotset.core.history import LONGEST_ANALYSED, Piece, Step, Voice, last_edits
from hotset.core.identity import REMINDER_CLOSE, REMINDER_OPEN
from hotset.core.policy import Source
from hotset.core.tools import Action

LONGEST_UNFLAGGED = 4_000
"""Characters. Any tool's output can open as a refusal does, and must not pin much by that."""
LONGEST_QUEUED, QUEUED_WITHIN = 20_000, 100

# How Claude Code, Codex, opencode and Gemini CLI open a result that holds the user's own words.
_SPOKEN = re.compile(
    r"\s*(?:Error: |<tool_use_error>)?(?:The user (?:doesn't want|rejected|dismissed|denied)"
    r"|User (?:has answered|rejected|denied)|Your questions have been answered"
    r"|Permission (?:to use|for this) .{1,2000}? (?:has been|was) denied"
    r"|\[Request interrupted|\[Operation Cancelled\]|\w+ (?:command )?rejected by user)",
    re.DOTALL,
)
_QUEUED = re.compile(r"user (?:sent|said|wrote|typed|has sent)|message from the user", re.I)
_SHELL_SEPARATOR = re.compile(r"&&|\|\||[;|\n]")
_ONLY_PRINTS = re.compile(r"\s*(?:(?:cat|sed -n|head|tail|nl|bat|cd|pwd|echo|printf|wc|true)\b|$)")
_RULES = ("SKILL.md", "AGENTS.md", "CLAUDE.md", "GEMINI.md")

_RULE = "rules or a skill"

DIALOGUE = ("user text", "system text", "dialogue")
"""The reasons that do not keep a step from moving to long-term memory."""
PIN, EVICT = "pin", "evict"


class Pins(Struct, frozen=True):
    """The user's own choices."""

    tools: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    """Globs. The newest copy of each matching read stays."""
    refs: Mapping[str, str] = {}
    """PIN or EVICT for single blocks."""


def users_words(piece: Piece) -> list[str]:
    """Messages typed while a tool ran, which the client appends to its result."""
    queued, room = [], LONGEST_QUEUED
    for part in reversed(piece.text.split(REMINDER_OPEN)[1:]):
        text, closed, _ = part.rpartition(REMINDER_CLOSE)
        if closed and len(text) <= room and _QUEUED.search(text, 0, QUEUED_WITHIN):
            queued.append(REMINDER_OPEN + text + closed)
            room -= len(text)
    return queued[::-1]


def _matches(path: str, globs: Iterable[str]) -> bool:
    path = path.replace("\\", "/")
    globs = [glob.replace("\\", "/") for glob in globs]
    spellings = [spelling for glob in globs for spelling in (glob, glob.replace("**/", ""))]
    return any(fnmatchcase(path, glob) or fnmatchcase(path, f"*/{glob}") for glob in spellings)


def _always(piece: Piece, pins: Pins) -> str | None:
    if piece.voice in (Voice.USER, Voice.SYSTEM):
        return f"{piece.voice} text"
    if piece.block.fixed:
        return "the provider needs it"
    if pins.refs and pins.refs.get(piece.ref) == PIN:
        return "pinned by you"
    if piece.voice is not Voice.RESULT:
        return None
    longest = LONGEST_ANALYSED if piece.block.error else LONGEST_UNFLAGGED
    spoken = len(piece.text) <= longest and _SPOKEN.match(piece.text)
    if piece.action.source is Source.ANSWER or spoken:
        return "holds the user's words"
    if pins.tools and any(fnmatchcase(piece.action.tool, glob) for glob in pins.tools):
        return "its tool is pinned"
    return None


def _while_newest(piece: Piece, pins: Pins) -> tuple[str, str] | None:
    """A reason, and what a newer piece must share to take the pin over."""
    action = piece.action
    if piece.voice is not Voice.RESULT or piece.block.error:
        return None
    if action.source is Source.PLAN:
        return "the latest plan", action.tool
    if action.source is Source.SKILL:
        return "a loaded skill", piece.content
    if action.source is Source.READ and not is_unchanged_notice(piece):
        # Pages of one file are different reads, so only the same call takes a pin over.
        if _reads_rules(action) and len(piece.text) <= LONGEST_ANALYSED:
            return _RULE, action.request
        if pins.paths and any(_matches(path, pins.paths) for path in action.paths):
            return "its path is pinned", action.request
    return None


def _reads_rules(action: Action) -> bool:
    """Not so a command line that also runs something, whose output would be pinned with them."""
    if not action.paths or not all(path.endswith(_RULES) for path in action.paths):
        return False
    return all(_ONLY_PRINTS.match(part) for part in _SHELL_SEPARATOR.split(action.command))


def is_unchanged_notice(piece: Piece) -> bool:
    return len(piece.text) < 1000 and "unchanged since" in piece.text[:100].lower()


def _ends_turn(step: Step) -> bool:
    """A reply that only recalled on its way is still an answer to the user."""
    return all(result.action.source is Source.RECALL for result in step.results)


def pinned(steps: Sequence[Step], pins: Pins) -> dict[Piece, str]:
    reasons: dict[Piece, str] = {}
    newest: dict[tuple[str, str], Piece] = {}
    for step in steps:
        for piece in step.pieces:
            if reason := _always(piece, pins):
                reasons[piece] = reason
            elif claim := _while_newest(piece, pins):
                newest[claim] = piece
            elif piece.voice is Voice.REPLY and _ends_turn(step):
                reasons[piece] = "dialogue"
    if not newest:
        return reasons
    held = {piece: reason for (reason, _), piece in newest.items()}
    edited = last_edits(piece for step in steps for piece in step.results)
    shown: set[str] = set()
    for piece in sorted((p for p in held if held[p] == _RULE), key=lambda p: -p.step):
        # A file that the conversation is writing is its work, and not its instructions.
        lines = piece.distinct_lines
        if edited.keys() & piece.files or len(lines - shown) * 5 < len(lines):
            del held[piece]
        else:
            shown |= lines
    return {p: reason for p, reason in held.items() if pins.refs.get(p.ref) != EVICT} | reasons
