"""The lab's rule for when a block was used, which turns a window of events into a trace.

A block is one message of the user's, one tool call with its result, or one reply with no call.
A step is one reply. The step that first sees a block brings it in, and a later step uses it if:

1. it writes a name that this block is the newest to have shown;
2. it edits the file that this block is the newest read of;
3. it fetches the very same text again; or
4. the block is the user's latest message, which every step of a turn works from.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from hotset.base.tokens import count_tokens
from hotset.core.conversation.blocks import BLOCK_OVERHEAD
from hotset.core.conversation.tools import Action, describe, file_key
from hotset.core.policy import Source
from hotset.lab.trace import Trace
from hotset.lab.words import printable
from hotset.logs.events import Call, Event, EventKind

RULE = (
    "A step uses a block if it writes a name that the block was the newest to show, edits the "
    "file that the block read, fetches the same text again, or answers that block, the user's "
    "latest message."
)
LIMITS = (
    "What a model only read leaves no mark in a log, so real use is higher; a name may also have "
    "been known from elsewhere. Every figure is a replay of what the model did with its whole "
    "history in view, and says nothing of whether a task would still have been solved. Policies "
    "are compared on whole blocks; the engine can also keep part of one."
)

IMAGE_TOKENS = 1_200
BYTES_PER_TOKEN = 3.7
SAMPLE_CHARS = 200
SHORTEST_REPEAT = 200
USUAL_OVERHEAD = 30_000
PLAUSIBLE_SCALES = (0.7, 3.0)
UNLOGGED_TOKENS = 2_000
"""What a client may add in one step without logging it, such as reminders."""
_ANCHORS = (Source.ANSWER, Source.SKILL)
_WORD_BYTES = bytes(c if re.match(rb"\w", bytes([c])) else 32 for c in range(256))
# Six characters or more, with an inner underscore, a hump or a digit: prose has none of these.
_NAME = re.compile(rb" (?=\w{6,80} )(\w*?(?:[^\W_]_+[^\W_]|[a-z][A-Z]|\d)\w*)")


def _words(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_WORD_BYTES).split()


def _estimate(text: str) -> int:
    """A short text by its length, a long one from four samples. Usage corrects the sum."""
    stride = len(text) // 4
    if stride < SAMPLE_CHARS:
        return round(len(text.encode(errors="replace")) / BYTES_PER_TOKEN)
    starts = range((stride - SAMPLE_CHARS) // 2, 4 * stride, stride)
    sample = "".join([text[start : start + SAMPLE_CHARS] for start in starts])
    return count_tokens(sample) * len(text) // len(sample)


def _size(event: Event) -> int:
    return _estimate(event.text) + event.images * IMAGE_TOKENS


def _values(value: Any) -> str:
    """Argument names are the tool's own, and no sign of having read anything."""
    if isinstance(value, dict | list):
        return "\n".join(map(_values, value.values() if isinstance(value, dict) else value))
    return "" if value is None else str(value)


@dataclass
class Exchange:
    call: Call
    action: Action
    written: str
    result: Event | None = None
    result_tokens: int = 0


@dataclass
class LoggedStep:
    """A reply, the results of its calls, and what was said before the next reply."""

    reply: Event
    exchanges: list[Exchange] = field(default_factory=list)
    after: list[Event] = field(default_factory=list)
    uses: dict[int, list[bytes]] = field(default_factory=dict)
    """The blocks that the reply used, each with the names that show it."""
    tokens: int = 0
    """Our count of the tokens that it adds to the prompt."""
    user_tokens: int = 0
    """Those of them that are in messages of the user's."""

    def mentions(self, word: str) -> bool:
        texts = [self.reply.text, *(event.text for event in self.after)]
        for exchange in self.exchanges:
            texts += [exchange.written, exchange.result.text if exchange.result else ""]
        return any(word in text for text in texts)


def steps_of(window: Sequence[Event]) -> list[LoggedStep]:
    """Step 0 has no reply. Ids repeat, so a result answers the latest open call that has its id."""
    steps = [LoggedStep(Event(EventKind.RESTART, copied=True))]
    waiting: dict[str, list[Exchange]] = {}
    for event in window:
        if event.kind is EventKind.REPLY:
            steps.append(LoggedStep(event))
            for call in event.calls:
                fields = call.fields()
                exchange = Exchange(call, describe(call.name, fields), _values(fields))
                steps[-1].exchanges.append(exchange)
            for exchange in reversed(steps[-1].exchanges):
                waiting.setdefault(exchange.call.id, []).append(exchange)
        elif event.kind is not EventKind.RESULT:
            steps[-1].after.append(event)
        elif waiting.get(event.call_id):
            waiting[event.call_id].pop().result = event
        else:
            steps[-1].exchanges.append(_unpaired(steps[-1], event))
    return steps


def _unpaired(step: LoggedStep, result: Event) -> Exchange:
    """Some logs give no ids, and some agents write their calls as text."""
    unanswered = next((exchange for exchange in step.exchanges if not exchange.result), None)
    if unanswered and not result.call_id:
        step.exchanges.remove(unanswered)
        unanswered.result = result
        return unanswered
    return Exchange(Call("", "tool", {}), Action("tool", Source.OTHER, "tool"), "", result)


class LoggedWindow:
    """The events between two restarts, as blocks and their uses, in the provider's tokens."""

    def __init__(self, events: Sequence[Event], tools: str = "", *, midway: bool = False) -> None:
        self.steps, self.tools = steps_of(events), tools
        self.follows_compaction = events[0].kind is EventKind.RESTART and events[0].compacts
        self.system = "\n".join(event.text for event in events if event.kind is EventKind.SYSTEM)
        self._born: list[int] = []
        self._keys: list[int] = []
        self._times: list[int] = []
        self._sizes: list[int] = []
        self._files: list[str] = []
        self._sources: list[Source] = []
        self._anchors: set[int] = set()
        self._newest_showing: dict[bytes, int] = {}
        self._newest_read: dict[str, int] = {}
        self._fetched: dict[str, int] = {}
        self._task: int | None = None
        self.rereads = Counter[str]()
        """Files that the model fetched again while the same text was still in its window."""
        written = [self._names_written(step) for step in self.steps]
        self._names = {name for names in written for name in names}.difference(_words(self.system))
        for number, step in enumerate(self.steps):
            if not step.reply.copied:
                self._use(number, step, written[number])
            self._add(number, step)
        self.scale, self.overhead = self._calibrate()
        if midway:
            # The rest is history that the log lacks, which could leave the window.
            self.overhead = min(self.overhead, USUAL_OVERHEAD)
        sizes = [max(round(size * self.scale), 1) for size in self._sizes]
        self.trace = Trace(
            self._keys, self._times, sizes, self._files, self._sources, frozenset(self._anchors)
        )

    @staticmethod
    def _names_written(step: LoggedStep) -> list[bytes]:
        text = "\n".join([step.reply.text, *(exchange.written for exchange in step.exchanges)])
        return _NAME.findall(b" %b " % b" ".join(dict.fromkeys(_words(text))))

    def _use(self, number: int, step: LoggedStep, names: list[bytes]) -> None:
        uses = step.uses
        for name in names:
            if (block := self._newest_showing.get(name)) is not None:
                uses.setdefault(block, []).append(name)
        for exchange in step.exchanges:
            for path in exchange.action.paths if exchange.action.source is Source.EDIT else ():
                if (block := self._newest_read.get(file_key(path))) is not None:
                    uses.setdefault(block, [])
        if self._task is not None:
            uses.setdefault(self._task, [])
        step.uses = {b: uses[b] for b in sorted(uses) if self._born[b] < number - 1}
        self._keys += step.uses
        self._times += [number] * len(step.uses)

    def _add(self, number: int, step: LoggedStep) -> None:
        said = step.reply.text
        if said and not step.exchanges:
            self._block(number, _estimate(said), Source.REPORT)
        for index, exchange in enumerate(step.exchanges):
            self._exchange(number, exchange, "" if index else said)
        for event in step.after:
            if event.kind is EventKind.USER:
                self._task = self._block(number, _size(event), Source.ANSWER)
                self._show(self._task, event.text)
                step.user_tokens += self._sizes[self._task]

    def _exchange(self, number: int, exchange: Exchange, said: str) -> None:
        action, result = exchange.action, exchange.result or Event(EventKind.RESULT)
        exchange.result_tokens = _size(result)
        tokens = exchange.result_tokens + _estimate(f"{said}\n{action.tool}\n{exchange.written}")
        block = self._fetched.get(result.text)
        if block is None:
            block = self._block(number, tokens, action.source, *action.paths[:1])
            if len(result.text) >= SHORTEST_REPEAT and action.source is not Source.EDIT:
                self._fetched[result.text] = block
        else:
            self._keys.append(block)
            self._times.append(number)
            if action.source is Source.READ and not result.copied:
                self.rereads.update(map(printable, action.paths[:1]))
            self.steps[number].tokens += tokens + 2 * BLOCK_OVERHEAD
        # What a call writes to a file is content, as a result is. What it merely asks for is not.
        self._show(block, result.text + "\n" + exchange.written * (action.source is Source.EDIT))
        if action.source is Source.READ:
            self._newest_read |= dict.fromkeys(map(file_key, action.paths), block)

    def _block(self, number: int, tokens: int, source: Source, file: str = "") -> int:
        block = len(self._sizes)
        self._sizes.append(tokens + 2 * BLOCK_OVERHEAD)
        self.steps[number].tokens += self._sizes[-1]
        self._born.append(number)
        self._files.append(printable(file))
        self._sources.append(source)
        if source in _ANCHORS:
            self._anchors.add(block)
        self._keys.append(block)
        self._times.append(number)
        return block

    def _show(self, block: int, text: str) -> None:
        self._newest_showing |= dict.fromkeys(self._names.intersection(_words(text)), block)

    def prompts(self) -> Iterator[tuple[LoggedStep, int]]:
        """Each reply that was asked for, with our count of the blocks that it was shown."""
        ours = 0
        for step in self.steps:
            if not step.reply.copied:
                yield step, ours
            ours += step.tokens

    def prompt_sizes(self) -> list[int]:
        """For each reply that was asked for: the provider's count, or failing that ours."""
        return [
            step.reply.prompt or round(self.overhead + ours * self.scale)
            for step, ours in self.prompts()
        ]

    def _calibrate(self) -> tuple[float, int]:
        """The provider's tokens for each of ours, and its tokens of system text and tools.

        The first comes from how prompts grew, and so takes in thinking, which logs often hide.
        A jump that the logged text cannot explain, up or down, says nothing of it.
        """
        counted = [(step.reply, ours) for step, ours in self.prompts() if step.reply.prompt]
        if not counted:
            return 1.0, count_tokens(self.system + self.tools)
        low, high = PLAUSIBLE_SCALES
        their_growth = our_growth = 0
        for (before, ours_before), (after, ours_after) in pairwise(counted):
            theirs, ours = after.prompt - before.prompt, ours_after - ours_before
            thinking = before.usage.output if before.usage else 0
            if 0 < theirs <= ours * high + thinking + UNLOGGED_TOKENS:
                their_growth, our_growth = their_growth + theirs, our_growth + ours
        scale = min(max(their_growth / our_growth, low), high) if our_growth else 1.0
        first, ours_first = counted[0]
        smallest = min(reply.prompt for reply, _ in counted)
        return scale, max(min(round(first.prompt - ours_first * scale), smallest), 0)
