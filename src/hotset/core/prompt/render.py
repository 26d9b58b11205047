"""History and plans in, the messages to send out. The same two always give the same bytes."""

from collections.abc import Mapping, Sequence
from itertools import compress, count, repeat
from operator import attrgetter, is_, is_not

from msgspec import Struct
from msgspec.structs import replace
from propcache import cached_property

from hotset.base.tokens import count_tokens
from hotset.core.conversation.blocks import (
    EVICTABLE,
    Answer,
    Kind,
    Message,
    MessageFormat,
    Role,
    blocks_in,
)
from hotset.core.conversation.history import History, Piece, Step, Voice
from hotset.core.conversation.tools import RECALL_TOOL
from hotset.core.prompt.decisions import AS_IT_CAME, Edit, HiddenRounds, State, StepPlan
from hotset.core.prompt.digest import digest
from hotset.core.prompt.stubs import with_ref
from hotset.core.prompt.tidying import tidied

IN_MEMORY = "Earlier turns are in long-term memory. Those that bear on a new message follow it."
"""In place of a digest, for turns that have left with the user's words."""


class View(Struct, dict=True, eq=False):
    """One step under one plan."""

    source: Step
    """As the client sent it."""
    step: Step
    """With its hidden rounds put back."""
    plan: StepPlan
    format: MessageFormat
    _segment: tuple[Sequence["View"], list[Message]] | None = None

    def edit_of(self, piece: Piece) -> Edit | None:
        if self.plan.detached and piece.ref in self.plan.detached:
            return self.plan.detached[piece.ref]
        edit = self.plan.edits.get(piece.key)
        return edit if edit and edit.ref == piece.ref else None

    def state_of(self, piece: Piece) -> State:
        edit = self.edit_of(piece)
        return edit.state if edit else State.WHOLE

    @cached_property
    def folded(self) -> bool:
        """A fold lapses if anything that it may quote has changed."""
        quotable = (p for p in self.step.pieces if p.voice not in (Voice.USER, Voice.SYSTEM))
        return (
            self.plan.fold is not None and self.step.can_leave and all(map(self.edit_of, quotable))
        )

    @cached_property
    def joined(self) -> bool:
        """What is left of it is part of the messages of the step before it."""
        return self.folded and not self.plan.own_call

    def shows_whole(self, piece: Piece) -> bool:
        """Whether every line of it is in the prompt, here or where a pointer leads."""
        edit = self.edit_of(piece)
        return not edit or bool(edit.borrows) or edit.shown == (piece.span,)

    @cached_property
    def messages(self) -> list[Message]:
        """Of a folded step, what stays: the user's and the system's words."""
        return self.step.messages if self.plan is AS_IT_CAME else self._revised(self.plan.attached)

    def _revised(self, attached: str) -> list[Message]:
        """Its messages under its plan, with a text added to its last result."""
        messages = []
        for index, message in enumerate(self.step.messages):
            if self.folded and self._leaves(message):
                continue
            changes = self._changes(index, attached)
            if revised := self.format.revise(message, changes) if changes else message:
                messages += self._detached(revised, index) if self.plan.detached else [revised]
        if self.plan.note:
            return _append(self.format, messages, [self.format.note(self.plan.note)])
        return messages

    def _detached(self, message: Message, index: int) -> list[Message]:
        for piece in self.step.pieces:
            is_answer = piece.voice is Voice.REPLY and piece.message == index
            if is_answer and (edit := self.plan.detached.get(piece.ref)):
                return [self.format.reword(message, edit.text)]
        edits = [self.edit_of(piece) for piece in self.step.attachments if piece.message == index]
        stubs = [edit.text if edit else None for edit in edits]
        return self.format.detach(message, stubs) if any(stubs) else [message]

    def holds(self, attachment: Piece) -> bool:
        """Whether the message that it came in is still sent."""
        return not (self.folded and self._leaves(self.step.messages[attachment.message]))

    def _leaves(self, message: Message) -> bool:
        """Memory keeps only text, so a message with an image or a document stays."""
        others = sum(block.kind is Kind.OTHER for block in message.blocks)
        free = sum(block.label == EVICTABLE for block in message.attachments)
        said = message.role is Role.USER and others == free
        return message.role is Role.ASSISTANT or (self.plan.in_memory and said)

    def _changes(self, message: int, attached: str) -> dict[int, str | None]:
        changes: dict[int, str | None] = {}
        if self.plan.drops_thinking:
            blocks = self.step.messages[message].blocks
            changes |= {b.slot: None for b in blocks if b.kind is Kind.THINKING}
        for piece in (piece for piece in self.step.results if piece.message == message):
            text = None if self.folded else self.text_of(piece)
            if text is not None and attached and piece is self.step.host:
                # The refs in what is attached must not pass for the result's own.
                text = f"{with_ref(piece, text)}\n\n{attached}".lstrip("\n")
            if text is not piece.text:
                changes[piece.block.slot] = text
        return changes

    def text_of(self, result: Piece) -> str:
        """What is sent of a result whose call is in place."""
        if (edit := self.edit_of(result)) and edit.text:
            return edit.text
        return (tidied(result, self.step) if self.plan.tidy else None) or result.text

    @property
    def in_memory(self) -> bool:
        return self.plan.fold == IN_MEMORY

    @cached_property
    def tokens(self) -> int:
        listed = count_tokens(self.plan.fold or "") if self.folded else 0
        return sum(message.tokens for message in self.messages) + listed

    @property
    def whole_tokens(self) -> int:
        """With all its pieces whole, and its attachments as they are now."""
        if not self.plan.detached:
            return self.step.tokens
        edits = ((piece, self.edit_of(piece)) for piece in self.step.attachments)
        return self.step.tokens - sum(p.tokens - count_tokens(e.text) for p, e in edits if e)

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        """Of its results, so that a search for a text need not visit them."""
        return tuple([len(piece.text) for piece in self.step.results])

    @cached_property
    def edited_files(self) -> frozenset[str]:
        """The base names of the files in pieces that are not whole."""
        edited = (piece for piece in self.step.pieces if self.edit_of(piece))
        return frozenset(file.rpartition("/")[2] for piece in edited for file in piece.files)

    @property
    def thoughts(self) -> int:
        return 0 if self.plan.drops_thinking or self.folded else len(self.step.thoughts)

    def under(self, plan: StepPlan) -> "View":
        """The same step under another plan."""
        if plan.hidden is self.plan.hidden and plan.supplied is self.plan.supplied:
            return View(self.source, self.step, plan, self.format)
        return view_of(self.source, plan, self.format)

    def followed_by(self, folds: Sequence["View"]) -> list[Message]:
        """This step's messages, with the digests of the folded steps that come next."""
        if not folds and not self.folded:
            return self.messages
        if self._segment is None or self._segment[0] != folds:
            self._segment = (folds, self._with_digests(folds))
        return self._segment[1]

    def _with_digests(self, folds: Sequence["View"]) -> list[Message]:
        format, messages = self.format, [] if self.folded else self.messages
        for number, run in enumerate(_runs([self, *folds] if self.folded else folds)):
            staying = [message for view in run for message in view.messages]
            if run[0].in_memory:
                notice = format.note(f"<hotset-folded>{IN_MEMORY}</hotset-folded>")
                messages = _append(format, messages, [notice, *staying])
            elif number == 0 and self.step.host and not self.folded:
                attached = "\n".join(filter(None, [self.plan.attached, _digest_of(run)]))
                messages = _append(format, self._revised(attached), staying)
            else:
                messages = _append(format, [*messages, *_as_recall(run, format)], staying)
        return messages


def _runs(folds: Sequence[View]) -> list[list[View]]:
    """Folded steps, in the groups that each make one digest. The user's words end a group."""
    runs: list[list[View]] = []
    for view in folds:
        last = runs[-1][-1] if runs else None
        spoke = last and last.step.opens_turn and not last.plan.in_memory
        if not last or spoke or view.in_memory != last.in_memory:
            runs.append([])
        runs[-1].append(view)
    return runs


def _digest_of(run: Sequence[View]) -> str:
    entries = [view.plan.fold or "" for view in run]
    unlisted = [view.step for view in run if view.plan.sparse]
    return digest(run[0].step.number, run[-1].step.number, entries, unlisted)


def _as_recall(run: Sequence[View], format: MessageFormat) -> list[Message]:
    """A digest as one exchange: a recall of its steps, and the result."""
    first, last = run[0].step.number, run[-1].step.number
    call = format.call(f"call_hotset_{first}", RECALL_TOOL, {"steps": f"{first}-{last}"})
    return [call, *format.results([(call.blocks[0], Answer(_digest_of(run)))])]


def segment_start(views: Sequence[View], step: int) -> int:
    """The first step whose messages change if that one's digest does."""
    while 0 < step < len(views) and views[step].joined:
        step -= 1
    return step


def _append(format: MessageFormat, messages: list[Message], added: list[Message]) -> list[Message]:
    split = _after_last_reply(messages)
    return [*messages[:split], *format.join([*messages[split:], *added])]


def _after_last_reply(messages: Sequence[Message]) -> int:
    return max((n + 1 for n, m in enumerate(messages) if m.role is Role.ASSISTANT), default=0)


def strip_thinking(messages: Sequence[Message], format: MessageFormat) -> list[Message]:
    thoughts = ({b.slot: None for b in m.blocks if b.kind is Kind.THINKING} for m in messages)
    revised = (format.revise(m, t) if t else m for m, t in zip(messages, thoughts, strict=True))
    return [message for message in revised if message]


def _with_hidden_rounds(step: Step, hidden: HiddenRounds, format: MessageFormat) -> Step:
    """The client's merged echo gives way to the rounds that really took place."""
    rounds = [format.parse(data) for data in hidden.messages]
    kinds = {call.name: call.declared for call in step.blocks(Kind.CALL)}
    for call in blocks_in(rounds, Kind.CALL):
        call.declared = kinds.get(call.name, "")
    if not step.thoughts:
        # The client has dropped its thinking, as it does to recover from an error.
        rounds = strip_thinking(rounds, format)
    heard = step.messages[_after_last_reply(step.messages) :]
    if hidden.held:
        joined = format.join([*map(format.parse, hidden.held), *heard])
        # Parsed anew: joined blocks keep their old slots, and an edit would go to the wrong one.
        heard = [format.parse(message.data) for message in joined]
    for message in [*rounds, *(heard if hidden.held else ())] if hidden.weights else ():
        for block in (block for block in message.blocks if block.media):
            block.hidden_tokens = hidden.weights.get(block.files_key, block.hidden_tokens)
    return Step(step.number, [*rounds, *heard])


def _expanded(step: Step, plan: StepPlan, format: MessageFormat) -> Step:
    if plan.hidden:
        step = _with_hidden_rounds(step, plan.hidden, format)
    if not plan.supplied:
        return step
    messages = []
    for index, message in enumerate(step.messages):
        notices = [p for p in step.results if p.message == index and p.ref in plan.supplied]
        texts = {piece.block.slot: plan.supplied[piece.ref] for piece in notices}
        messages.append((format.revise(message, texts) if texts else None) or message)
    replaced = [p for p in step.results if p.ref in plan.supplied and p.ref in plan.detached]
    return Step(step.number, messages, replaced)


def view_of(step: Step, plan: StepPlan, format: MessageFormat) -> View:
    return View(step, _expanded(step, plan, format), plan, format)


def changed_steps(views: Sequence[View], plans: Mapping[int, StepPlan]) -> list[int]:
    """The steps whose views are not under those plans. Every request asks, so C does the loop."""
    have = map(attrgetter("plan"), views)
    wanted = map(plans.get, count(), repeat(AS_IT_CAME))
    return list(compress(count(), map(is_not, have, wanted)))


class Prompt(Struct, frozen=True):
    views: list[View] = []
    messages: list[Message] = []
    ends: list[int] = []
    """For each step, the index of the last message that holds any of it."""
    sizes: list[int] = []
    """For each step, the tokens up to the end of that message."""


def render(views: Sequence[View], earlier: Prompt | None = None) -> Prompt:
    """It goes on from where `earlier` was made of the same views."""
    earlier = earlier or Prompt()
    if views == earlier.views:
        return earlier
    start = [*map(is_, views, earlier.views), False].index(False)
    # A digest is part of the step before it.
    start = segment_start(views, segment_start(earlier.views, start))
    ends, sizes = earlier.ends[:start], earlier.sizes[:start]
    messages, size = (earlier.messages[: ends[-1] + 1], sizes[-1]) if start else ([], 0)
    starts = [step for step in range(start + 1, len(views)) if not views[step].joined]
    for following in [*starts, len(views)] if start < len(views) else ():
        added = views[start].followed_by(views[start + 1 : following])
        messages += added
        size += sum([message.tokens for message in added])
        ends += [len(messages) - 1] * (following - start)
        sizes += [size] * (following - start)
        start = following
    return Prompt(list(views), messages, ends, sizes)


class Renderer:
    """Remembers the last views and prompt of a conversation, and works only on what differs."""

    def __init__(self) -> None:
        self._views: Sequence[View] = ()
        self._prompts: tuple[Prompt, Prompt] = (Prompt(), Prompt())

    def views(
        self, history: History, plans: Mapping[int, StepPlan], format: MessageFormat
    ) -> list[View]:
        known = self._views
        same = [*map(is_, map(attrgetter("source"), known), history.steps), False].index(False)
        views = list(known[:same])
        for number in changed_steps(views, plans):
            views[number] = views[number].under(plans.get(number, AS_IT_CAME))
        for step in history.steps[same:]:
            views.append(view_of(step, plans.get(step.number, AS_IT_CAME), format))
        self.remember(views)
        return views

    def remember(self, views: Sequence[View]) -> None:
        self._views = tuple(views)

    def prompt(self, views: Sequence[View], floor: int = 0) -> Prompt:
        """The prompt of those views, from the step `floor` on."""
        whole, rest = self._prompts
        if floor:
            rest = render(views[floor:], rest)
        else:
            whole = render(views, whole)
        self._prompts = whole, rest
        return rest if floor else whole


def without_thinking(views: Sequence[View], first: int) -> list[View]:
    """The views, with the thinking left out of every step from that one on."""
    return [
        view.under(replace(view.plan, drops_thinking=True))
        if n >= first and view.thoughts
        else view
        for n, view in enumerate(views)
    ]
