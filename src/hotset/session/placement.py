"""Takes a request to the point where it can be sent: gather the planner's inputs, plan, save."""

import logging
from functools import partial

from msgspec import Struct
from msgspec.structs import asdict, replace

from hotset.clients.client import near_window
from hotset.core.conversation.blocks import digest
from hotset.core.conversation.history import Voice
from hotset.core.conversation.pins import PIN, Pins
from hotset.core.planning import admission, planner
from hotset.core.planning.draft import Draft, Inputs, Previous
from hotset.core.planning.limits import Limits, Tiering
from hotset.core.prompt import compaction, stubs
from hotset.core.prompt.decisions import Caution, Layout, Lesson, Outcome, Record
from hotset.core.prompt.originals import Original
from hotset.core.prompt.render import Prompt, View
from hotset.core.prompt.warnings import explained
from hotset.errors import log_fault
from hotset.session import lessons, restoring, weighing
from hotset.session.caller import Caller
from hotset.session.events import Steps, job
from hotset.session.journal import words_at
from hotset.session.manager import Manager
from hotset.session.position import Locator, Position
from hotset.session.reading import Reading
from hotset.session.room import prompt_limit
from hotset.store.sql import BUDGET
from hotset.wire.base import Request

log = logging.getLogger("hotset")

RETRY_SECONDS = 60
PLANNING_FAILED = "Planning failed, so the last prefix goes out with the new tail"


class Placed(Struct, frozen=True):
    """A request with its plan."""

    request: Request
    caller: Caller
    limits: Limits
    layout: Layout
    views: list[View]
    before: Record | None
    """The record that it follows. None for the first, and for a request sent again."""
    scope: str | None

    @property
    def record(self) -> Record:
        return self.layout.record

    @property
    def prompt(self) -> Prompt:
        return self.request.memo.renderer.prompt(self.views)

    def under(self, lesson: Lesson) -> "Placed":
        """The same plan, as a later record with that lesson."""
        old = self.record
        record = replace(old, key=digest(old.key, repr(lesson)), depth=old.depth + 1, lesson=lesson)
        return replace(self, layout=Layout(record, self.layout.plans))


class Replan(Struct, frozen=True):
    """Why a request is placed again."""

    reserve: int = 0
    """Tokens to leave free for recalls."""
    thinking_refused: bool = False
    lesson: Lesson | None = None
    ratio: float | None = None
    """As the provider counted the prompt that it refused."""
    same_plan: bool = False
    """Only the lesson is new."""
    afresh: bool = False
    """Nothing that was decided earlier is kept."""
    trial: bool = False
    """The refusal may be the client's own, so nothing is saved unless the provider accepts this."""


FIRST = Replan()


class _Begun(Struct, frozen=True):
    """A request whose plan has come as far as the quick stages take it."""

    record: Record
    """Its position, with no decision yet."""
    parent: Layout | None
    inputs: Inputs
    draft: Draft | None
    """None if planning has failed."""
    scope: str | None


class Placer:
    def __init__(
        self, manager: Manager, request: Request, caller: Caller, *, offer: bool, dry: bool
    ):
        """With `offer` the recall tool goes out with the request. With `dry` nothing is saved."""
        self._manager, self._request, self._caller = manager, request, caller
        self._offer, self._dry = offer, dry
        self.restored: set[str] = set()
        """The refs that recalls have promised to put back in their places."""
        # A client's request for a title or a summary is not the user speaking.
        is_turn = not (caller.aside or (caller.client and not offer))
        self._remembering = manager.remembering if is_turn else None

    def placing(self, again: Replan = FIRST) -> Steps[Placed]:
        begun = yield from job(partial(self._begin, again))
        if isinstance(begun, Placed):
            return begun
        draft = begun.draft
        slow = bool(draft and (planner.needs_scores(draft) or admission.too_large_files(draft)))
        return (yield from job(partial(self._complete, begun, again.trial), slow=slow))

    def adopted(self, trial: Placed) -> Placed:
        """Saves a trial that the provider has accepted."""
        with self._manager.serving(self._request, self._caller):
            return replace(trial, layout=self._manager.journal.add(trial.layout, None))

    def _begin(self, again: Replan) -> "Placed | _Begun":
        manager, request, caller = self._manager, self._request, self._caller
        reserve, thinking_refused = again.reserve, again.thinking_refused
        with manager.serving(request, caller):
            scope = manager.scope_of(request, caller) if manager.remembering else None
            locator = Locator(manager, request, caller, scope)
            found = locator.position()
            self._withdraw(found)
            afresh = again.afresh or self._is_reopened(found)
            position = replace(found, parent=None) if afresh else found
            parent, last = position.parent, found.parent.record if found.parent else None
            lesson = again.lesson or manager.lessons.of(request, caller, last)
            if again == FIRST:
                self.restored |= self._promised(locator, found)
            limits = self._limits(found, again, lesson)
            record = replace(self._record(position, found.parent, limits, again), lesson=lesson)
            # Room for a recall is made within a reply, which has no outcome until it ends.
            outcome = None if reserve else locator.outcome(position)
            if parent and again == FIRST and _is_same_request(parent.record, record):
                weighing.applied(parent.record.weights, request.history, record.step + 1)
                return Placed(request, caller, limits, parent, self._views(parent), None, scope)

            weights = (outcome and outcome.weights) or (last.weights if last else None)
            record = replace(
                record,
                archived=locator.archived(position, outcome),
                weights=weighing.applied(weights, request.history, last.step + 1 if last else 0),
            )
            if again.ratio:
                outcome = Outcome("", record.at, again.ratio)
            previous = _previous(position, record, outcome)
            if previous and not previous.same_conversation:
                # A fork has its parent's history, and any key that was printed there.
                keyring = manager.store.keyring
                keyring.add(record.conversation, keyring.of(previous.record.conversation))
            tiering = self._remember(record, parent, scope, limits) if limits.may_fold else None
            inputs = Inputs(
                request.history,
                previous,
                replace(limits, reserve=reserve, tiering=tiering),
                record.at,
                request.format,
                request.memo,
                thinking_refused,
                self._after_summary(parent, limits) if limits.may_fold else "",
            )
        try:
            return _Begun(record, parent, inputs, planner.admit(planner.start(inputs)), scope)
        except Exception as error:
            log_fault(PLANNING_FAILED, error)
            return _Begun(record, parent, inputs, None, scope)

    def _complete(self, begun: _Begun, trial: bool) -> Placed:
        manager, request, before = self._manager, self._request, begun.inputs.before
        with manager.serving(request, self._caller):
            plan = planner.finish(self._evicted(begun))
            record = replace(begun.record, **asdict(plan.decision))
            for warning in record.warnings:
                if not (trial or (before and warning in before.warnings)):
                    said = explained(warning, record, plan.views, request.system_text)
                    log.warning("Conversation %s: %s", record.conversation, said)
            ours = Layout(record, plan.plans)
            layout = ours if self._dry or trial else manager.journal.add(ours, begun.parent)
        views = plan.views if layout.plans is plan.plans else self._views(layout)
        return Placed(
            request, self._caller, begun.inputs.limits, layout, views, before, begun.scope
        )

    def _evicted(self, begun: _Begun) -> Draft:
        """The client's own request is no fallback: it may no longer fit the model's window."""
        try:
            if begun.draft:
                return self._with_memories(self._fitted(begun.draft), begun)
        except Exception as error:
            log_fault(PLANNING_FAILED, error)
        return planner.start(begun.inputs)

    def _fitted(self, admitted: Draft) -> Draft:
        """Reading a PDF is slow, so it waits until the plan shows that the file cannot be sent."""
        draft, texts = planner.evict(admitted), {}
        reading = Reading(self._manager, "")
        for piece in admission.too_large_files(draft):
            if any(map(reading.has_text, piece.block.media)):
                whole = Original(piece.ref, "", piece.step, piece.text, piece.block.media)
                text = reading.opened(whole).text
                texts[piece] = stubs.text_of_files(piece, text, reading.take_warnings())
        return planner.evict(admission.with_texts(admitted, texts)) if texts else draft

    def _views(self, layout: Layout) -> list[View]:
        request = self._request
        return request.memo.renderer.views(request.history, layout.plans, request.format)

    def _record(
        self, position: Position, found: Layout | None, limits: Limits, again: Replan
    ) -> Record:
        tip, conversation = position.tip, position.conversation
        chosen = repr((None if limits.automatic else limits.budget, limits.can_recall, limits.pins))
        settings = digest(conversation, limits.model.name, chosen)
        return Record(
            key=digest(found.record.key if found else "", *tip[1:], settings, repr(again)),
            parent=position.parent.record.key if position.parent else None,
            depth=found.record.depth + 1 if found else 0,
            conversation=conversation,
            step=tip.step,
            anchor=tip.anchor,
            variant=tip.variant,
            words=words_at(tip),
            settings=settings,
            at=self._manager.clock(),
            owner=self._caller.owner,
            watched=self._manager.settings.watch,
        )

    def _limits(self, position: Position, again: Replan, lesson: Lesson) -> Limits:
        manager, request, format = self._manager, self._request, self._request.format
        settings, model = manager.settings, lessons.model_under(lesson, request, again.ratio)
        steering = manager.journal.attempt(lambda: manager.store.steering(position.conversation))
        chosen = int(steering.pop(BUDGET, 0)) if steering else 0
        settings = replace(settings, budget=chosen) if chosen else settings
        refs = dict.fromkeys(sorted(self.restored), PIN) | (steering or {})
        bound = bool(position.parent and position.parent.record.binds)
        found_to_bind, offer = again.thinking_refused or bound, lesson.caution < Caution.UNTOUCHED
        # Where hotset changes nothing, all thinking stays valid.
        edits = self._offer or bound or self._remembering or not self._caller.subscription
        compacts_at = self._caller.compacts_at or near_window(model, {})
        return Limits(
            budget=prompt_limit(settings.budget, request, model, lesson, compacts_at),
            automatic=not settings.budget,
            adds_calls=format.adds_calls and model.profile.takes_added_calls,
            named_calls=request.named_ids,
            model=model,
            caching=format.caching(request),
            policy=manager.ranking,
            pins=Pins(settings.pin_tools, settings.pin_paths, refs),
            shapers=manager.shapers,
            head=request.head.tokens,
            can_recall=self._offer and offer and format.may_call_recall(request),
            lacks_tool=not self._offer,
            signs_thinking=format.signs_thinking and model.profile.may_drop_thinking,
            may_fold=model.profile.may_fold,
            binds=bool(edits) and format.signs_thinking and (found_to_bind or model.binds_thinking),
            keep_thinking=settings.keep_thinking,
            capacity=lessons.capacity(lesson, model, request),
            floor=request.history.floor,
            # A client that is only watched compacts for real.
            compacts_at=None if settings.watch else compacts_at,
        )

    def _promised(self, locator: Locator, position: Position) -> set[str]:
        """By the last reply's recalls, which the client answered or which waited for its calls."""
        steps = self._request.history.steps
        if not steps[-1].results:
            return set()
        outcome = locator.outcome(position)
        held = outcome.hidden.held if outcome and outcome.hidden else []
        return restoring.restored_in([*(p.text for p in steps[-1].recalled), *map(str, held)])

    def _withdraw(self, position: Position) -> None:
        """What the client has changed in its history goes out of recall's reach."""
        if position.changed and self._caller.session and not self._dry:
            kept = {piece.ref for step in self._request.history.steps for piece in step.recallable}
            withdraw = self._manager.store.withdraw
            self._manager.journal.attempt(
                lambda: withdraw(position.conversation, position.changed, kept)
            )

    def _is_reopened(self, position: Position) -> bool:
        """The same opening, sent much later, is a new conversation with newer memories."""
        if not (position.parent and self._remembering) or self._caller.session or position.tip.step:
            return False
        return self._manager.clock() - position.parent.record.at > RETRY_SECONDS

    def _remember(
        self, record: Record, parent: Layout | None, scope: str | None, limits: Limits
    ) -> Tiering | None:
        """Stores the new dialogue in long-term memory. Only then may any leave the window."""
        if not (remembering := self._remembering):
            return None
        first = new = 0
        if parent and parent.record.remembered:
            first, new = parent.record.step, min(parent.record.step + 1, record.step)
        steps = self._request.history.steps[first:]
        keys = self._manager.store.keyring.of(record.conversation)
        if not (self._dry or remembering.hear(steps, scope, record, keys, new)):
            return None
        has_left = bool(parent and any(plan.in_memory for plan in parent.plans.values()))
        own = self._request.history.steps
        budget = int(
            limits.budget / (parent.record.ratio if parent else limits.model.profile.ratio)
        )
        reserved = remembering.reserve(own, scope, record, self._caller, budget, has_left)
        return Tiering(remembering.policy.results_after, reserved)

    def _with_memories(self, draft: Draft, begun: _Begun) -> Draft:
        limits, record = draft.inputs.limits, begun.record
        if not (self._remembering and limits.tiering):
            return draft
        is_new = draft.inputs.unsent <= record.step
        if not (is_new or draft.decision.cause):
            return draft
        keys = self._manager.store.keyring.of(record.conversation)
        room = draft.limit(draft.size) + limits.tiering.recall_tokens - draft.size
        # Memory counts in hotset's tokens, and the budget is in the provider's.
        budget = int(limits.budget / draft.decision.ratio)
        return draft.appended(
            self._remembering.notes(
                draft.views, begun.scope, record, keys, self._caller, budget, room
            )
        )

    def _after_summary(self, parent: Layout | None, limits: Limits) -> str:
        """A list of what the client's summary has just replaced, which recall still gives."""
        history = self._request.history
        # opencode keeps its last few steps after the summary, so the first request may have many.
        if (parent and history.tip.step > 1) or not (self._caller.session and limits.can_recall):
            return ""
        noted = parent and any(plan.note and not plan.prefetched for plan in parent.plans.values())
        if noted or not compaction.opens_with_summary(history):
            return ""
        return compaction.manifest(self._manager.archive(self._caller, [Voice.RESULT]))


def _previous(position: Position, record: Record, outcome: Outcome | None) -> Previous | None:
    if not (parent := position.parent):
        return None
    return Previous(
        parent.record,
        parent.plans,
        outcome,
        same_conversation=parent.record.conversation == record.conversation,
        same_settings=parent.record.settings == record.settings,
        unproven=position.unproven,
    )


def _is_same_request(one: Record, other: Record) -> bool:
    return (one.anchor, one.words, one.settings) == (other.anchor, other.words, other.settings)
