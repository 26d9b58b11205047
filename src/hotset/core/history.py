"""A request's messages as steps, and the anchors that find their place among earlier requests.

A step is one reply of the model and all that answered it. Step 0 is what came before any reply.

An anchor chains call ids and typed text, which clients leave alone when they re-spell history.
A variant chains the results too, and tells apart histories whose ids and words are the same.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import takewhile
from typing import Any, NamedTuple

from propcache import cached_property

from hotset.core import jsonio
from hotset.core.blocks import Block, Kind, Message, Role, digest
from hotset.core.policy import Source
from hotset.core.text import Span, bare, first_number, numbered_from, split_lines
from hotset.core.tools import Action, argument_spans, describe, file_key

LONGEST_ANALYSED = 100_000
"""Characters. Of a longer text, only what is in the window is looked at."""
REF_PREFIX = "hotset:"
REF = re.compile(r"hotset:[0-9a-f]{12}")
REMINDER_OPEN, REMINDER_CLOSE = "<system-reminder>", "</system-reminder>"


class Voice(StrEnum):
    SYSTEM = "system"
    USER = "user"
    REPLY = "reply"
    CALL = "call"
    RESULT = "result"


_VOICES = {Role.SYSTEM: Voice.SYSTEM, Role.USER: Voice.USER, Role.ASSISTANT: Voice.REPLY}


@dataclass(eq=False)
class Piece:
    """A text that can be recalled: something said, a call's arguments or a result."""

    step: int
    key: str
    """Unique in its step, and the same however the client orders results."""
    voice: Voice
    message: Message
    block: Block
    action: Action

    @property
    def text(self) -> str:
        return self.block.text

    @property
    def tokens(self) -> int:
        return self.block.tokens

    @cached_property
    def content(self) -> str:
        media = jsonio.dumps(self.block.media).decode() if self.block.media else ""
        return digest(self.text, media)

    @cached_property
    def ref(self) -> str:
        """Made from the text, so it needs no store to resolve and only a reader can know it."""
        return REF_PREFIX + digest(str(self.step), self.key, self.content)[:12]

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    @cached_property
    def line_numbers(self) -> dict[str, int]:
        return {line: number for number, line in reversed(list(enumerate(self.lines)))}

    @property
    def span(self) -> Span:
        return 0, len(self.lines)

    @cached_property
    def distinct_lines(self) -> set[str]:
        return set(map(bare, split_lines(self.text[:LONGEST_ANALYSED])))

    @cached_property
    def arguments(self) -> list[tuple[str, Span]]:
        """Of a call: each argument's name and lines."""
        return argument_spans(self.block.arguments, self.lines)

    @property
    def is_numbered(self) -> bool:
        return numbered_from(self.text) is not None

    @cached_property
    def first_line(self) -> int:
        return first_number(self.text)

    @cached_property
    def files(self) -> tuple[str, ...]:
        return tuple(map(file_key, self.action.paths))

    def slim(self) -> None:
        """Give up what can be worked out again."""
        for name in ("lines", "line_numbers", "distinct_lines"):
            self.__dict__.pop(name, None)


class Point(NamedTuple):
    """A place in a history at which a request could have ended."""

    step: int
    anchor: str
    variant: str
    latest: str
    """The results of this step alone, which outlive a client's clearing of older ones."""


@dataclass(eq=False)
class Step:
    number: int
    messages: list[Message]
    sheet: Any = field(default=None, repr=False)
    """The survey's memo of its text."""

    @cached_property
    def tokens(self) -> int:
        return sum(message.tokens for message in self.messages)

    def blocks(self, kind: Kind) -> list[Block]:
        return [b for message in self.messages for b in message.blocks if b.kind is kind]

    @cached_property
    def pieces(self) -> list[Piece]:
        pieces = []
        seen: dict[str, int] = {}
        actions: dict[str, Action] = {}
        # A program that made a call would take a stub for its result.
        programmatic = {call.call_id for call in self.blocks(Kind.CALL) if call.fixed}
        for message in self.messages:
            for block in message.blocks:
                if block.kind is Kind.TEXT and block.text:
                    voice = _VOICES[message.role]
                elif block.kind in (Kind.CALL, Kind.RESULT):
                    voice = Voice.CALL if block.kind is Kind.CALL else Voice.RESULT
                    block.fixed |= block.call_id in programmatic
                else:
                    continue
                name = f"{voice} {block.call_id}"
                seen[name] = seen.get(name, 0) + 1
                pair = f"{block.call_id} {seen[name]}"
                if voice is Voice.CALL:
                    actions[pair] = describe(block.name, block.arguments)
                called = actions.get(pair) if block.kind is not Kind.TEXT else None
                action = called or Action("", Source.OTHER, f"{voice} text")
                pieces.append(Piece(self.number, f"{voice} {pair}", voice, message, block, action))
        return pieces

    @cached_property
    def results(self) -> list[Piece]:
        return [piece for piece in self.pieces if piece.voice is Voice.RESULT]

    @cached_property
    def recalled(self) -> list[Piece]:
        return [piece for piece in self.results if piece.action.source is Source.RECALL]

    @cached_property
    def tokens_without_hotset(self) -> int:
        recalls = (piece for piece in self.pieces if piece.action.source is Source.RECALL)
        return self.tokens - sum(piece.tokens for piece in recalls)

    @cached_property
    def system_tokens(self) -> int:
        """Of the messages that open it. OpenAI's APIs put there what Messages puts in `system`."""
        leading = takewhile(lambda message: message.role is Role.SYSTEM, self.messages)
        return sum(message.tokens for message in leading)

    @cached_property
    def thoughts(self) -> list[Block]:
        return self.blocks(Kind.THINKING)

    @cached_property
    def thought_tokens(self) -> int:
        return sum(block.tokens for block in self.thoughts)

    @cached_property
    def can_fold(self) -> bool:
        """A round of tool use that can leave whole. A reply with no calls is dialogue."""
        return bool(self.results) and self.can_leave

    @cached_property
    def can_leave(self) -> bool:
        """No other step depends on it."""
        calls = sorted(block.call_id for block in self.blocks(Kind.CALL))
        return (
            self.number > 0
            and calls == sorted(block.call_id for block in self.blocks(Kind.RESULT))
            and not any(
                block.fixed
                or (message.role is Role.ASSISTANT and block.kind in (Kind.OTHER, Kind.COMPACTION))
                for message in self.messages
                for block in message.blocks
            )
        )


def reply_link(messages: Sequence[Message]) -> str:
    """What a reply and a client's echo of it have in common."""
    blocks = [b for message in messages if message.role is Role.ASSISTANT for b in message.blocks]
    calls = sorted(block.call_id for block in blocks if block.kind is Kind.CALL)
    said = (word for block in blocks if block.kind is Kind.TEXT for word in block.text.split())
    return digest(*calls) if calls else digest("".join(said))


def without_reminders(text: str) -> str:
    """Clients add these to what was typed or returned, and may word them anew on a resume."""
    if REMINDER_OPEN not in text:
        return text.strip()
    first, *rest = text.split(REMINDER_OPEN)
    return "".join([first, *(part.partition(REMINDER_CLOSE)[2] for part in rest)]).strip()


def _points(step: Step, before: Point) -> list[Point]:
    results = sorted(digest(piece.key, without_reminders(piece.text)) for piece in step.results)
    latest = digest(*results)
    # Codex keeps the user's messages beside its summary, and they alone would repeat an anchor.
    summaries = [block.call_id or block.text for block in step.blocks(Kind.COMPACTION)]
    anchor = digest(before.anchor, reply_link(step.messages), *summaries)
    variant = digest(before.variant, latest)
    points = [Point(step.number, anchor, variant, latest)]
    for piece in step.pieces:
        if piece.voice is Voice.USER and (typed := without_reminders(piece.text)):
            anchor = digest(anchor, typed)
            points.append(Point(step.number, anchor, variant, latest))
    return points


def _opens_step(messages: Sequence[Message], index: int, same: int) -> bool:
    """Whether a reply starts there, with nothing changed before it."""
    if index > same or index >= len(messages) or messages[index].role is not Role.ASSISTANT:
        return False
    return index == 0 or messages[index - 1].role is not Role.ASSISTANT


class History:
    """Built on an earlier request's history, it works only on the messages that differ."""

    def __init__(self, messages: list[Message], earlier: "History | None" = None, same: int = 0):
        """`same` is how many leading messages are those of `earlier`."""
        self.messages = messages
        self.steps: list[Step] = []
        self.views: list[Any] = []
        """The renderer's memo of how each step was last sent. On the step it would make a cycle,
        and megabytes would wait for the garbage collector."""
        self._ends: list[int] = []
        self._points: list[list[Point]] = []
        self.floor = 0
        """The first step that the provider still reads."""
        if earlier:
            closed = len(earlier.steps)
            while closed and not _opens_step(messages, earlier._ends[closed - 1], same):
                closed -= 1
            if earlier.floor < closed:
                self.steps, self._ends = earlier.steps[:closed], earlier._ends[:closed]
                self._points, self.floor = earlier._points[:closed], earlier.floor
                self.views = earlier.views[:closed]
        start = self._ends[-1] if self._ends else 0
        for index in range(start + bool(self.steps), len(messages)):
            if _opens_step(messages, index, index):
                self._close(start, index)
                start = index
        self._close(start, len(messages))

    def _close(self, start: int, end: int) -> None:
        step = Step(len(self.steps), self.messages[start:end])
        before = self._points[-1][-1] if self._points else Point(0, "", "", "")
        self._points.append(_points(step, before))
        self.steps.append(step)
        self.views.append(None)
        self._ends.append(end)
        if step.blocks(Kind.COMPACTION):
            self.floor = step.number

    @property
    def tip(self) -> Point:
        return self._points[-1][-1]

    def slim(self) -> None:
        for step in self.steps:
            step.sheet = None
            for piece in step.pieces:
                piece.slim()

    def points_backwards(self) -> Iterator[Point]:
        for points in reversed(self._points):
            yield from reversed(points)

    def name(self, reply: Sequence[Message] = ()) -> str:
        """For a client that names no conversation: its opening, and the first reply to that."""
        first = self.steps[1].messages if len(self.steps) > 1 else reply
        return digest(self._points[0][-1].anchor, reply_link(first))[:16]
