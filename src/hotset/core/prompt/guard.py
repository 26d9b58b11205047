"""Stops a call that would write hotset's shortened copy of something over the real thing.

The client checks that a file was read before it is overwritten. It cannot know that the model
was shown only part of that read, so the check falls to hotset.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from hotset.base.text import bare, shorten, split_lines
from hotset.core.conversation import files
from hotset.core.conversation.blocks import Message
from hotset.core.conversation.history import Piece, Voice
from hotset.core.conversation.identity import without_reminders
from hotset.core.conversation.tools import NOT_RUN, RECALL_TOOL, arguments_text, describe, file_key
from hotset.core.policy import Source
from hotset.core.prompt.render import View

SHORTEST_LINE = 8
"""A shorter one, such as a brace, does not tell whether its text was kept."""
MARKER_CHARS = 120
SUPPLIED = (
    "The full text follows. Make the call again with all that should stay, or change only the "
    "lines that you mean to. To start a file afresh, delete it first."
)

_MARKER = re.compile(
    r"\[(?:…|\.\.\.) (?:lines \d+-\d+|line \d+|[\d,]+ characters)\]"
    r"|\[(?:evicted|evicted in part|too long, shown in part): .{0,400}"
    r"|\[shortened(?:: [a-z ]{1,20} removed| since)?[:;] .{0,400}"
    r"|\[… has \w+ .{0,400}"
    r"|\[shaped: the whole result .{0,80}"
    r"|\[(?:repeats shortened;|same as lines? [\d-]+ of|cut for size: ask for) .{0,400}"
    r"|\[same as the next result; .{0,80}|\[repeats the lines above\]"
    r"|</?hotset-(?:digest|quote)\b.{0,80}|^\[…\]$",
    re.MULTILINE,
)


class Refusal(NamedTuple):
    why: str
    missing: Sequence[Piece] = ()
    """The texts that the model lacks for the call."""

    def explained(self, texts: Sequence[str]) -> str:
        """The result that the call gets, given a text for each of the missing pieces."""
        advice = (
            SUPPLIED
            if self.missing
            else f"Get the text with {RECALL_TOOL}, and make the call again."
        )
        parts = [f"{NOT_RUN}, and nothing has changed: {self.why}. {advice}"]
        for piece, text in zip(self.missing, texts, strict=True):
            parts += [f"[{piece.ref}: {piece.action.label}]", text]
        return "\n".join(parts)


class Guard:
    """For one reply, given the prompt that it answers."""

    def __init__(self, views: Sequence[View], prompt: Sequence[Message]):
        self._views, self._prompt = views, prompt

    def refusal(self, tool: str, arguments: Any) -> Refusal | None:
        """Why this call must not run, if it must not."""
        text, action = arguments_text(arguments), describe(tool, arguments)
        if marker := self._copied_marker(text):
            why = (
                f"it holds {shorten(marker, MARKER_CHARS)!r}, which marks text that was left out "
                "of your context and is no part of the original"
            )
            sources = [c for path in action.paths for c in self._partial_copies(path)]
            return Refusal(why, sources or self._marked_with(marker))
        for path in action.overwrites:
            if missing := [copy for copy in self._partial_copies(path) if self._loses(copy, text)]:
                return Refusal(
                    f"it would replace all of {path}, and you have only part of that file in view",
                    missing,
                )
        return None

    def _copied_marker(self, text: str) -> str | None:
        """Work on text that has such markers of its own may go on to write more of them."""
        for marker in _MARKER.findall(text):
            if any(marker in original for original in self._originals):
                continue
            if marker in self._shown or not any(map(_MARKER.search, self._originals)):
                return str(marker)
        return None

    def _marked_with(self, marker: str) -> list[Piece]:
        return [
            piece
            for view in self._views
            for piece in view.step.results
            if (edit := view.edit_of(piece)) and marker in edit.text
        ][-1:]

    def _partial_copies(self, path: str) -> list[Piece]:
        copies = files.copies_of(file_key(path), [view.step for view in self._views])
        real = [
            next((p for p in self._views[copy.step].step.replaced if p.key == copy.key), copy)
            for copy in copies
        ]
        return [copy for copy in real if not self._views[copy.step].shows_whole(copy)]

    def _loses(self, copy: Piece, written: str) -> bool:
        """Whether a line of the copy is neither in the model's view nor in what it writes."""
        # What a later edit has replaced is no longer in the file.
        edits = "\n".join(
            piece.text
            for view in self._views[copy.step + 1 :]
            for piece in view.step.pieces
            if piece.voice is Voice.CALL and piece.action.source is Source.EDIT
            if not set(piece.files).isdisjoint(copy.files)
        )
        lines = set(map(bare, split_lines(without_reminders(copy.text))))
        unseen = lines - self._shown_lines - set(map(bare, split_lines(written)))
        return any(
            len(line) >= SHORTEST_LINE and not any(line in t for t in (written, edits, self._shown))
            for line in unseen
        )

    @cached_property
    def _originals(self) -> list[str]:
        """What the user and the tools have said. Recalls and refusals are hotset's own words."""
        return [
            piece.text
            for view in self._views
            for piece in view.step.pieces
            if piece.voice not in (Voice.CALL, Voice.REPLY)
            and piece.action.source is not Source.RECALL
            and not piece.text.startswith(NOT_RUN)
        ]

    @cached_property
    def _shown(self) -> str:
        return "\n".join(block.text for message in self._prompt for block in message.blocks)

    @cached_property
    def _shown_lines(self) -> set[str]:
        return set(map(bare, self._shown.splitlines()))
