"""History and plans in, the messages to send out. The same two always give the same bytes."""

from collections.abc import Mapping, Sequence
from itertools import compress, count, repeat
from operator import is_, is_not

from msgspec import Struct
from propcache import cached_property

from hotset.core.blocks import Dialect, Kind, Message, Role
from hotset.core.history import History, Piece, Step, Voice
from hotset.core.records import AS_IT_CAME, Detour, Edit, State, StepPlan
from hotset.core.stubs import manifest
from hotset.core.tokens import count_tokens


class View(Struct, dict=True, eq=False):
    """One step under one plan."""

    step: Step
    """With its hidden rounds put back."""
    plan: StepPlan
    dialect: Dialect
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
            self.dialect.revise(message, changes) if (changes := self._changes(index)) else message
            for index, message in enumerate(self.step.messages)
            if not (self.folded and self._leaves(message))
        )
        messages = [message for message in revised if message]
        if self.plan.note:
            return _append(self.dialect, messages, [self.dialect.note(self.plan.note)])
        return messages

    def _leaves(self, message: Message) -> bool:
        """Memory keeps only text, so a message with an image or a document stays."""
        said = message.role is Role.USER and all(b.kind is not Kind.OTHER for b in message.blocks)
        return message.role is Role.ASSISTANT or (self.plan.retired and said)

    def _changes(self, message: int) -> dict[int, str | None]:
        changes: dict[int, str | None] = {}
        if self.plan.shed:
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
        return 0 if self.plan.shed or self.folded else len(self.step.thoughts)

    def under(self, plan: StepPlan) -> "View":
        return View(self.step, plan, self.dialect)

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
                    added += [self.dialect.note(text), *view.messages]
                    run = []
            self._segment = (folds, _append(self.dialect, self.messages, added))
        return self._segment[1]


def _append(dialect: Dialect, messages: list[Message], added: list[Message]) -> list[Message]:
    split = _after_last_reply(messages)
    return [*messages[:split], *dialect.join([*messages[split:], *added])]


def _after_last_reply(messages: Sequence[Message]) -> int:
    return max((n + 1 for n, m in enumerate(messages) if m.role is Role.ASSISTANT), default=0)


def unthinking(messages: Sequence[Message], dialect: Dialect) -> list[Message]:
    thoughts = ({b.slot: None for b in m.blocks if b.kind is Kind.THINKING} for m in messages)
    revised = (dialect.revise(m, t) if t else m for m, t in zip(messages, thoughts, strict=True))
    return [message for message in revised if message]


def _with_detour(step: Step, detour: Detour, dialect: Dialect) -> Step:
    """The client's merged echo gives way to the rounds that really took place."""
    rounds = [dialect.parse(data) for data in detour.messages]
    if not step.thoughts:
        # The client has dropped its thinking, as it does to recover from an error.
        rounds = unthinking(rounds, dialect)
    heard = step.messages[_after_last_reply(step.messages) :]
    if detour.held:
        joined = dialect.join([*map(dialect.parse, detour.held), *heard])
        # Parsed anew: joined blocks keep their old slots, and an edit would go to the wrong one.
        heard = [dialect.parse(message.data) for message in joined]
    return Step(step.number, [*rounds, *heard])


def _expanded(step: Step, plan: StepPlan, dialect: Dialect) -> Step:
    if plan.detour:
        step = _with_detour(step, plan.detour, dialect)
    if not plan.supplied:
        return step
    messages = []
    for index, message in enumerate(step.messages):
        notices = [p for p in step.results if p.message == index and p.ref in plan.supplied]
        texts = {piece.block.slot: plan.supplied[piece.ref] for piece in notices}
        messages.append((dialect.revise(message, texts) if texts else None) or message)
    return Step(step.number, messages)


def view_of(history: History, number: int, plan: StepPlan, dialect: Dialect) -> View:
    last: View | None = history.views[number]
    if last and last.plan is plan:
        return last
    if last and last.plan.detour is plan.detour and last.plan.supplied is plan.supplied:
        view = last.under(plan)
    else:
        view = View(_expanded(history.steps[number], plan, dialect), plan, dialect)
    history.views[number] = view
    return view


def astray(views: Sequence[View | None], plans: Mapping[int, StepPlan]) -> list[int]:
    """The steps whose views are not under those plans. Every request asks, so C does the loop."""
    have = map(getattr, views, repeat("plan"), repeat(None))
    wanted = map(plans.get, count(), repeat(AS_IT_CAME))
    return list(compress(count(), map(is_not, have, wanted)))


def views_of(history: History, plans: Mapping[int, StepPlan], dialect: Dialect) -> list[View]:
    views = history.views[:]
    for number in astray(views, plans):
        views[number] = view_of(history, number, plans.get(number, AS_IT_CAME), dialect)
    return views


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


def prompt_of(history: History, views: Sequence[View]) -> Prompt:
    history.prompt = prompt = render(views, history.prompt)
    return prompt


def size_of(views: Sequence[View]) -> int:
    return render(views).sizes[-1]
