"""History and plans in, the messages to send out. The same two always give the same bytes."""

from collections.abc import Mapping, Sequence
from itertools import compress, count, repeat
from operator import attrgetter, is_, is_not

from msgspec import Struct
from msgspec.structs import replace
from propcache import cached_property

from hotset.base.tokens import count_tokens
from hotset.core.conversation.blocks import Kind, Message, MessageFormat, Role
from hotset.core.conversation.history import History, Piece, Step, Voice
from hotset.core.prompt.decisions import AS_IT_CAME, Edit, HiddenRounds, State, StepPlan
from hotset.core.prompt.stubs import manifest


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

    def shows_whole(self, piece: Piece) -> bool:
        """Whether every line of it is in the prompt, here or where a pointer leads."""
        edit = self.edit_of(piece)
        return not edit or bool(edit.borrows) or edit.shown == (piece.span,)

    @cached_property
    def messages(self) -> list[Message]:
        """Of a folded step, what stays: the user's and the system's words."""
        if self.plan is AS_IT_CAME:
            return self.step.messages
        revised = (
            self.format.revise(message, changes) if (changes := self._changes(index)) else message
            for index, message in enumerate(self.step.messages)
            if not (self.folded and self._leaves(message))
        )
        messages = [message for message in revised if message]
        if self.plan.note:
            return _append(self.format, messages, [self.format.note(self.plan.note)])
        return messages

    def _leaves(self, message: Message) -> bool:
        """Memory keeps only text, so a message with an image or a document stays."""
        said = message.role is Role.USER and all(b.kind is not Kind.OTHER for b in message.blocks)
        return message.role is Role.ASSISTANT or (self.plan.in_memory and said)

    def _changes(self, message: int) -> dict[int, str | None]:
        changes: dict[int, str | None] = {}
        if self.plan.drops_thinking:
            blocks = self.step.messages[message].blocks
            changes |= {b.slot: None for b in blocks if b.kind is Kind.THINKING}
        if self.plan.edits or self.folded:
            for piece in self.step.pieces:
                if piece.message == message and piece.voice is Voice.RESULT:
                    if self.folded:
                        changes[piece.block.slot] = None
                    elif (edit := self.edit_of(piece)) and edit.text:
                        changes[piece.block.slot] = edit.text
        return changes

    @cached_property
    def tokens(self) -> int:
        listed = count_tokens(self.plan.fold or "") if self.folded else 0
        return sum(message.tokens for message in self.messages) + listed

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
        """This step's messages, with the manifest of the folded steps that come next."""
        if self._segment is None or self._segment[0] != folds:
            added: list[Message] = []
            run: list[View] = []
            for view in folds:
                run.append(view)
                if view.messages or view is folds[-1]:
                    lines = [member.plan.fold or "" for member in run]
                    text = manifest(run[0].step.number, view.step.number, lines)
                    added += [self.format.note(text), *view.messages]
                    run = []
            self._segment = (folds, _append(self.format, self.messages, added))
        return self._segment[1]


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
    if not step.thoughts:
        # The client has dropped its thinking, as it does to recover from an error.
        rounds = strip_thinking(rounds, format)
    heard = step.messages[_after_last_reply(step.messages) :]
    if hidden.held:
        joined = format.join([*map(format.parse, hidden.held), *heard])
        # Parsed anew: joined blocks keep their old slots, and an edit would go to the wrong one.
        heard = [format.parse(message.data) for message in joined]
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
    return Step(step.number, messages)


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
    # A manifest is part of the step before it.
    while start and (_is_folded(views, start) or _is_folded(earlier.views, start)):
        start -= 1
    ends, sizes = earlier.ends[:start], earlier.sizes[:start]
    messages, size = (earlier.messages[: ends[-1] + 1], sizes[-1]) if start else ([], 0)
    for following in range(start + 1, len(views) + 1):
        if following < len(views) and views[following].folded:
            continue
        folds = views[start + 1 : following]
        added = views[start].followed_by(folds) if folds else views[start].messages
        messages += added
        size += sum([message.tokens for message in added])
        ends += [len(messages) - 1] * (following - start)
        sizes += [size] * (following - start)
        start = following
    return Prompt(list(views), messages, ends, sizes)


def _is_folded(views: Sequence[View], step: int) -> bool:
    return step < len(views) and views[step].folded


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


def size_of(views: Sequence[View]) -> int:
    return render(views).sizes[-1]


def without_thinking(views: Sequence[View], first: int) -> list[View]:
    """The views, with the thinking left out of every step from that one on."""
    return [
        view.under(replace(view.plan, drops_thinking=True))
        if n >= first and view.thoughts
        else view
        for n, view in enumerate(views)
    ]
