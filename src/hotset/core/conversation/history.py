"""A request's messages as steps, and the anchors that find their place among earlier requests.

A step is one reply of the model and all that answered it. Step 0 is what came before any reply.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import accumulate, takewhile

from msgspec import Struct
from propcache import cached_property

from hotset.base import jsonio
from hotset.base.structure import structure_of
from hotset.base.structure.segments import SegmentKind, Structure
from hotset.base.text import Span, bare, gutter_start, rows_of, split_lines
from hotset.core.conversation.blocks import Block, Kind, Message, Role, blocks_in, digest
from hotset.core.conversation.identity import REMINDER_OPEN, Point, content_of, without_reminders
from hotset.core.conversation.tools import (
    Action,
    argument_spans,
    describe,
    edit_was_made,
    exit_status_in,
    file_key,
    opens_with_error,
)
from hotset.core.policy import Source

LONGEST_ANALYSED = 100_000
"""Characters. Of a longer text, only what is in the window is looked at."""
REF_PREFIX = "hotset:"
REF = re.compile(r"hotset:[0-9a-f]{12}")


class Voice(StrEnum):
    SYSTEM = "system"
    USER = "user"
    REPLY = "reply"
    CALL = "call"
    RESULT = "result"
    ATTACHMENT = "attachment"


_DATA_FILES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".psv")
_VOICES = {Role.SYSTEM: Voice.SYSTEM, Role.USER: Voice.USER, Role.ASSISTANT: Voice.REPLY}
_EXCHANGE = {Kind.CALL: Voice.CALL, Kind.RESULT: Voice.RESULT}
_UNCALLED = {voice: Action("", Source.OTHER, f"{voice} text") for voice in Voice}


class Piece(Struct, dict=True, eq=False):
    """A text that can be recalled: something said, a call's arguments or a result."""

    step: int
    key: str
    """Unique in its step, and the same however the client orders results."""
    voice: Voice
    message: int
    """Which of its step's messages holds it."""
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
    def structure(self) -> Structure | None:
        """Of a result that is records or a web page. A source file, to be edited, is neither."""
        action = self.action
        if self.voice not in (Voice.RESULT, Voice.ATTACHMENT) or self.is_numbered:
            return None
        is_source = action.source is Source.READ and not all(
            path.endswith(_DATA_FILES) for path in action.paths
        )
        if is_source or self.changed_files or action.source in (Source.RECALL, Source.SKILL):
            return None
        return structure_of(self.text)

    @cached_property
    def row_starts(self) -> list[int]:
        """In characters, and after them the text's end."""
        return list(accumulate(map(len, self.rows), initial=0))

    @cached_property
    def segments(self) -> list[tuple[Span, SegmentKind]]:
        """The rows of each segment of its structure."""
        row_at = {at: row for row, at in enumerate(self.row_starts)}
        stretches = self.structure.stretches() if self.structure else ()
        return [((row_at[start], row_at[end]), kind) for start, end, kind in stretches]

    @property
    def is_material(self) -> bool:
        """A result that is there to be read, as records and documents are, and not worked on."""
        action = self.action
        if self.voice is not Voice.RESULT or action.source in (Source.PLAN, Source.SKILL):
            return False
        return bool(self.structure) or not (action.runs or action.paths)

    @cached_property
    def _layout(self) -> tuple[list[str], Sequence[int]]:
        lines = split_lines(self.text)
        if self.structure:
            rows = self.structure.rows(self.text)
            line_ends = list(accumulate(map(len, lines)))
            starts = accumulate(map(len, rows[:-1]), initial=0)
            return rows, [bisect_right(line_ends, start) for start in starts]
        return rows_of(lines)

    @property
    def rows(self) -> list[str]:
        """Its lines, with long ones cut into several rows. Spans count these."""
        return self._layout[0]

    def line_of(self, row: int) -> int:
        """The number of the line that holds a row, as the model and a recall count lines."""
        return self.first_line + self._layout[1][row]

    @cached_property
    def row_numbers(self) -> dict[str, int]:
        return {row: number for number, row in reversed(list(enumerate(self.rows)))}

    @property
    def span(self) -> Span:
        return 0, len(self.rows)

    @cached_property
    def distinct_lines(self) -> set[str]:
        return set(map(bare, split_lines(self.text[:LONGEST_ANALYSED])))

    @cached_property
    def arguments(self) -> list[tuple[str, Span]]:
        """Of a call: each argument's name and rows."""
        return argument_spans(self.block.arguments, self.rows)

    @cached_property
    def exit_status(self) -> int | None:
        """Of a command's result, if it says."""
        return (
            exit_status_in(self.text) if self.voice is Voice.RESULT and self.action.runs else None
        )

    @cached_property
    def failed(self) -> bool:
        """Of a result: its call did not do what it was to do."""
        if self.voice is not Voice.RESULT:
            return False
        not_made = self.action.source is Source.EDIT and self.files and not self.changed_files
        return bool(self.block.error or self.exit_status or not_made or opens_with_error(self.text))

    @cached_property
    def is_numbered(self) -> bool:
        """Its lines open with numbers that a file viewer put there, and that are not data."""
        start = gutter_start(self.text) if self.voice is Voice.RESULT else None
        return start is not None and self.action.may_number_from(start)

    @cached_property
    def first_line(self) -> int:
        """A viewer may start midway through a file, and the model goes by its numbers."""
        return (gutter_start(self.text) if self.is_numbered else None) or 1

    @cached_property
    def changed_files(self) -> tuple[str, ...]:
        """The files that the call behind this result changed."""
        made = self.voice is Voice.RESULT and edit_was_made(
            self.action, self.text, self.block.error
        )
        return self.files if made else ()

    @cached_property
    def files(self) -> tuple[str, ...]:
        return tuple(map(file_key, self.action.paths))

    def edited_at(self, edits: Mapping[str, int]) -> int | None:
        """The step of the last of those edits to its files, if that came after it."""
        last = max([edits.get(file, 0) for file in self.files], default=0)
        return last if last > self.step else None

    def slim(self) -> None:
        """Give up what can be worked out again."""
        for name in ("_layout", "row_numbers", "distinct_lines", "structure", "segments"):
            self.__dict__.pop(name, None)


class Step(Struct, dict=True, eq=False, weakref=True):
    number: int
    messages: list[Message]
    replaced: Sequence[Piece] = ()
    """The results whose shaped texts stand in its messages."""

    @cached_property
    def tokens(self) -> int:
        return sum([message.tokens for message in self.messages])

    @cached_property
    def images(self) -> int:
        return sum([message.images for message in self.messages])

    def blocks(self, kind: Kind) -> list[Block]:
        return blocks_in(self.messages, kind)

    @cached_property
    def pieces(self) -> list[Piece]:
        pieces = []
        seen: dict[tuple[Voice, str], int] = {}
        calls: dict[str, Action] = {}
        # A program that made a call would take a stub for its result.
        programmatic = {call.call_id for call in self.blocks(Kind.CALL) if call.fixed}
        for index, message in enumerate(self.messages):
            for block in message.blocks:
                if voice := _EXCHANGE.get(block.kind):
                    block.fixed |= block.call_id in programmatic
                elif block.text and block.kind is Kind.TEXT:
                    voice = _VOICES[message.role]
                else:
                    continue
                number = seen[voice, block.call_id] = seen.get((voice, block.call_id), 0) + 1
                pair, action = f"{block.call_id} {number}", _UNCALLED[voice]
                if voice is Voice.CALL:
                    action = calls[pair] = describe(block.name, block.arguments, block.declared)
                elif voice is Voice.RESULT:
                    action = calls.get(pair, action).given(block.text)
                pieces.append(Piece(self.number, voice + " " + pair, voice, index, block, action))
        return pieces

    @cached_property
    def attachments(self) -> list[Piece]:
        """These are not among its pieces, since they leave by a rule of their own."""
        found = [(n, block) for n, m in enumerate(self.messages) for block in m.attachments]
        voice = Voice.ATTACHMENT
        return [
            Piece(self.number, f"{voice} {at}", voice, n, b, Action("", Source.OTHER, b.label))
            for at, (n, b) in enumerate(found)
        ]

    @property
    def recallable(self) -> list[Piece]:
        return [*self.pieces, *self.attachments, *self.replaced]

    def takes_over(self, earlier: "Step") -> bool:
        """Its pieces, if it says the same, as when only a cache mark has moved."""
        ours, theirs = ([(m.role, m.blocks) for m in step.messages] for step in (self, earlier))
        if ours != theirs:
            return False
        self.pieces = earlier.pieces
        # Or both copies of each text would stay in memory.
        old, new = ([b for m in step.messages for b in m.blocks] for step in (earlier, self))
        renewed = dict(zip(map(id, old), new, strict=True))
        for piece in self.pieces:
            piece.block = renewed.get(id(piece.block), piece.block)
        return True

    @cached_property
    def link(self) -> str:
        """What a reply and a client's echo of it have in common."""
        blocks = [b for m in self.messages if m.role is Role.ASSISTANT for b in m.blocks]
        if calls := [block.call_id for block in blocks if block.kind is Kind.CALL]:
            return digest(*sorted(calls))
        said = (word for block in blocks if block.kind is Kind.TEXT for word in block.text.split())
        return digest("".join(said))

    @cached_property
    def results(self) -> list[Piece]:
        return [piece for piece in self.pieces if piece.voice is Voice.RESULT]

    @cached_property
    def opens_turn(self) -> bool:
        """It ends with something that the user typed, so the next reply begins a turn."""
        return any(p.voice is Voice.USER and without_reminders(p.text) for p in self.pieces)

    @cached_property
    def pairs(self) -> list[tuple[Piece, Piece | None]]:
        """Each thing that the model said, with its result if it was a call."""
        results = {piece.key.removeprefix(Voice.RESULT): piece for piece in self.results}
        said = (piece for piece in self.pieces if piece.voice in (Voice.CALL, Voice.REPLY))
        return [(piece, results.get(piece.key.removeprefix(Voice.CALL))) for piece in said]

    @property
    def paired(self) -> list[Piece]:
        """The pieces of its pairs, which are all that a digest can show of it."""
        return [piece for pair in self.pairs for piece in pair if piece]

    @cached_property
    def changed_files(self) -> list[str]:
        return [file for result in self.results for file in result.changed_files]

    @cached_property
    def host(self) -> Piece | None:
        """The result that a digest of the steps after this one can join, if it has one."""
        plain = [p for p in self.results if not (p.block.media or p.block.fixed or p.block.citable)]
        return plain[-1] if plain and not self.opens_turn else None

    @cached_property
    def recalled(self) -> list[Piece]:
        return [piece for piece in self.results if piece.action.source is Source.RECALL]

    @cached_property
    def tokens_without_hotset(self) -> int:
        recalls = [piece.tokens for piece in self.pieces if piece.action.source is Source.RECALL]
        return self.tokens - sum(recalls)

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
                or (block.citable and block.kind is Kind.RESULT)
                or (message.role is Role.ASSISTANT and block.kind in (Kind.OTHER, Kind.COMPACTION))
                for message in self.messages
                for block in message.blocks
            )
        )


def last_edits(pieces: Iterable[Piece]) -> dict[str, int]:
    """The step at which each file was last changed."""
    return {file: piece.step for piece in pieces for file in piece.changed_files}


def question_in(steps: Sequence[Step]) -> str:
    """What the user typed last. A client's reminder, or a note of hotset's, asks nothing."""
    for step in reversed(steps):
        said = (p.text for p in step.pieces if p.voice is Voice.USER) if step.opens_turn else ()
        typed = "\n".join(
            without_reminders(text) for text in said if not text.startswith("<hotset-")
        )
        if typed.strip():
            return typed[-LONGEST_ANALYSED:]
    return ""


def _points(step: Step, before: Point, summaries: Sequence[Block]) -> list[Point]:
    results = sorted([digest(piece.key, without_reminders(piece.text)) for piece in step.results])
    # Codex keeps the user's messages beside its summary, and they alone would repeat an anchor.
    anchor = digest(before.anchor, step.link, *[b.call_id or b.text for b in summaries])
    variant = digest(before.variant, digest(*results))
    content = digest(before.content, content_of(step.messages))
    reminded = sorted(piece.text for piece in step.results if REMINDER_OPEN in piece.text)
    points = [Point(step.number, anchor, variant, content, digest(before.context, *reminded))]
    for piece in step.pieces:
        point = points[-1]
        if piece.voice is Voice.USER and (typed := without_reminders(piece.text)):
            points.append(point := point._replace(anchor=digest(point.anchor, typed)))
        if piece.voice is Voice.SYSTEM or (
            piece.voice is Voice.USER and REMINDER_OPEN in piece.text
        ):
            points[-1] = point._replace(context=digest(point.context, piece.text))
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
        self._ends: list[int] = []
        self._points: list[list[Point]] = []
        self._totals = [0]
        self.floor = 0
        """The first step that the provider still reads."""
        if earlier:
            closed = len(earlier.steps)
            while closed and not _opens_step(messages, earlier._ends[closed - 1], same):
                closed -= 1
            if earlier.floor < closed:
                self.steps, self._ends = earlier.steps[:closed], earlier._ends[:closed]
                self._points, self.floor = earlier._points[:closed], earlier.floor
                self._totals = earlier._totals[: closed + 1]
        start = self._ends[-1] if self._ends else 0
        for index in range(start + bool(self.steps), len(messages)):
            if _opens_step(messages, index, index):
                self._close(start, index, earlier)
                start = index
        self._close(start, len(messages), earlier)

    def revise(self, changed: Mapping[int, Message]) -> None:
        """Puts other messages at those indexes, for this request and those that build on it."""
        messages = [changed.get(index, message) for index, message in enumerate(self.messages)]
        vars(self).update(vars(History(messages, self, min(changed))))

    def start_of(self, step: int) -> int:
        """The index of its first message."""
        return self._ends[step - 1] if step else 0

    def _close(self, start: int, end: int, earlier: "History | None") -> None:
        number = len(self.steps)
        step = Step(number, self.messages[start:end])
        summaries = step.blocks(Kind.COMPACTION)
        if (
            earlier
            and 0 < number < len(earlier.steps)
            and self._points[-1] is earlier._points[number - 1]
            and step.takes_over(earlier.steps[number])
        ):
            points = earlier._points[number]
        else:
            before = self._points[-1][-1] if self._points else Point()
            points = _points(step, before, summaries)
        self._points.append(points)
        self.steps.append(step)
        self._ends.append(end)
        if summaries:
            self.floor = number

    @property
    def tokens_without_hotset(self) -> int:
        """Of the steps that the provider still reads."""
        totals = self._totals
        added = [step.tokens_without_hotset for step in self.steps[len(totals) - 1 :]]
        self._totals = totals = [*totals[:-1], *accumulate(added, initial=totals[-1])]
        return totals[-1] - totals[self.floor]

    @property
    def images(self) -> int:
        return sum([step.images for step in self.steps])

    @property
    def tip(self) -> Point:
        return self._points[-1][-1]

    def slim(self) -> None:
        for step in self.steps:
            for piece in step.recallable:
                piece.slim()

    def points_backwards(self) -> Iterator[Point]:
        for points in reversed(self._points):
            yield from reversed(points)

    def name(self, reply: Sequence[Message] = ()) -> str:
        """For a client that names no conversation: its opening, and the first reply to that."""
        return self._name_after(self.steps[1] if len(self.steps) > 1 else Step(1, list(reply)))

    @property
    def opening_name(self) -> str:
        """The name that it had before it was answered."""
        return self._name_after(Step(1, []))

    def _name_after(self, first: Step) -> str:
        return digest(self._points[0][-1].anchor, first.link)[:16]
