"""Takes a request to the point where it can be sent: look up, plan, seal."""

import logging
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from hotset import policies
from hotset.core import compaction
from hotset.core.blocks import digest
from hotset.core.history import History, Voice
from hotset.core.identity import Point, has_unguessable_id, is_echo, is_unguessable
from hotset.core.ledger import Charge
from hotset.core.models import model_named
from hotset.core.pins import Pins
from hotset.core.planner import Planner
from hotset.core.policy import Policy
from hotset.core.records import Layout, Outcome, Record
from hotset.core.render import View
from hotset.core.terms import Terms, Tiering
from hotset.credentials import Holder
from hotset.errors import LongJob
from hotset.manager import scopes
from hotset.manager.caller import Caller
from hotset.manager.journal import Journal, link_to, words_at
from hotset.manager.watching import Watching
from hotset.settings import Settings
from hotset.store import Store
from hotset.store.sql import storable
from hotset.wire.base import Request
from hotset.wire.reader import Reader

if TYPE_CHECKING:
    from hotset.manager.remembering import Remembering

log = logging.getLogger("hotset")

RETRY_SECONDS = 60


class Placed(Struct):
    """A request, and its place in the log."""

    request: Request
    caller: Caller
    terms: Terms
    layout: Layout
    before: Record | None
    """The record that it follows. None for the first, and for a request sent again."""
    scope: str | None = None
    views: list[View] | None = None
    """The history under the layout's plans, if planning has just worked that out."""


@dataclass
class Manager:
    settings: Settings
    store: Store
    clock: Callable[[], float] = field(default=lambda: time.time())
    policy: Policy | None = None
    """In place of the one that the settings name."""
    reader: Reader = field(default_factory=Reader)
    on_charge: Callable[[Charge], None] | None = None
    """Told of each row of the ledger that this process makes, even with the store down."""
    remembering: "Remembering | None" = None
    """By default, the user's own long-term memory if the settings ask for it."""

    def __post_init__(self) -> None:
        if self.settings.memory and not self.settings.watch and not self.remembering:
            from hotset.manager.remembering import Remembering
            from hotset.memory import Memory

            self.remembering = Remembering(Memory(scope="default"))
        self.journal = Journal(self.store, self.clock)
        self.watching = Watching()
        self._policy = self.policy or policies.load(self.settings.policy)

    @property
    def alone(self) -> bool:
        """No other process is there to serve a conversation's next request."""
        return not self.store.remote and self.settings.workers == 1

    def place(
        self,
        request: Request,
        caller: Caller,
        *,
        offer: bool,
        dry: bool = False,
        spoiled: bool = False,
        reserve: int = 0,
        hurried: bool = False,
    ) -> Placed:
        """With `offer` the recall tool goes out with it. With `dry` nothing is saved.

        A request is planned a second time if the provider found its thinking `spoiled`, or to
        `reserve` tokens for what it recalled.
        """
        history, journal = request.history, self.journal
        conversation = self.name(caller.session or history.name())
        # A client's request for a title or a summary is not the user speaking.
        remembers = self.remembering and not (caller.aside or (caller.client and not offer))
        scope = self.scope_of(request, caller) if self.remembering else None
        tip = next(points := self._points(request, scope))
        found, changed = journal.latest_on(tip, points, conversation, named=bool(caller.session))
        if changed and caller.session and not dry:
            kept = {piece.ref for step in history.steps for piece in step.pieces}
            journal.attempt(lambda: self.store.withdraw(conversation, changed, kept))
        link = None
        if found and found.record.step < tip.step:
            link = link_to(history.steps[found.record.step + 1])
            found = journal.answered(found, link)
        # The same opening, sent much later, is a new conversation with newer memories to recall.
        reopened = found and remembers and not (caller.session or tip.step)
        parent = (
            None if found and reopened and self.clock() - found.record.at > RETRY_SECONDS else found
        )
        before = parent.record if parent else None
        if before and before.conversation != conversation:
            # A fork has its parent's history, and any key that was printed there.
            self.store.keyring.add(conversation, self.store.keyring.of(before.conversation))

        binds = spoiled or bool(before and before.binds)
        terms = self._terms(request, caller, conversation, offer, binds, hurried)
        fingerprint, again = self._fingerprint(terms, conversation), spoiled or reserve
        unproven = self._unproven(request, caller, conversation, parent, scope) if parent else None
        same_place = before and (before.anchor, before.words) == (tip.anchor, words_at(tip))
        if parent and same_place and parent.record.terms == fingerprint and not again:
            return Placed(request, caller, terms, parent, None, scope)
        if parent and parent.pending and not dry:
            # Its reply may never come, and the log must have no gap.
            journal.settle(parent)

        record = Record(
            key=digest(found.record.key if found else "", *tip[1:], fingerprint, str(again)),
            parent=before.key if before else None,
            depth=found.record.depth + 1 if found else 0,
            conversation=conversation,
            terms=fingerprint,
            at=self.clock(),
            watched=self.settings.watch,
            step=tip.step,
            anchor=tip.anchor,
            variant=tip.variant,
            words=words_at(tip),
            owner=caller.owner,
        )
        tiering = self._heard(history, record, before, scope, terms, dry) if remembers else None
        if reserve or tiering:
            terms = replace(terms, reserve=reserve, tiering=tiering)
        # Room for a recall is made within a turn, which has no outcome until it ends.
        outcome = journal.outcome(parent, link) if parent and not reserve else None
        if before and outcome and outcome.detour and before.step < tip.step:
            rounds = [request.format.parse(data) for data in outcome.detour.messages]
            echoed = is_echo(history.steps[before.step + 1].messages, rounds)
            if not echoed or unproven is not None:
                outcome = replace(outcome, detour=None)
        layout, views = self._planned(
            record, request, caller, terms, parent, outcome, scope, spoiled, unproven
        )
        for warning in layout.record.warnings:
            if not (before and warning in before.warnings):
                log.warning("Conversation %s: %s", conversation, warning)
        sealed = layout if dry else journal.seal(layout, parent, may_wait=hurried and self.alone)
        return Placed(
            request, caller, terms, sealed, before, scope, views if sealed is layout else None
        )

    def _points(self, request: Request, scope: str | None) -> Iterator[Point]:
        """What was only watched, or drew on another scope's memory, is no request's parent."""
        realm = (
            digest(scope or "", str(self.settings.watch)) if scope or self.settings.watch else ""
        )
        return (
            p._replace(anchor=realm + p.anchor, context=digest(p.context, request.head.digest))
            for p in request.history.points_backwards()
        )

    def _unproven(
        self, request: Request, caller: Caller, conversation: str, parent: Layout, scope: str | None
    ) -> int | None:
        """The first step at which the parent may be a stranger's conversation that looks the same.

        Stubs and folds quote only what the two histories share. Hidden rounds and notes do not.
        """
        before, steps = parent.record, request.history.steps
        opening = None if caller.session else self.name(request.history.opening_name)
        if before.conversation in (conversation, opening):
            named = caller.session and (
                is_unguessable(caller.session) or before.owner in ("", caller.owner)
            )
            points = self._points(request, scope)
            point = next(point for point in points if point.anchor == before.anchor)
            if named or before.words == words_at(point):
                return None
        for number in reversed(range(min(before.step + 2, len(steps)))):
            if has_unguessable_id(steps[number].messages):
                return None if number > before.step else number + 1
        return 0

    def may_search_archive(self, caller: Caller) -> bool:
        """Two users can choose one simple name, so it counts only if one key has used it."""
        if not caller.session:
            return False
        if not caller.owner or is_unguessable(caller.session):
            return True
        name = self.name(caller.session)
        return (self.journal.attempt(lambda: self.store.owners(name)) or set()) <= {caller.owner}

    def _heard(
        self,
        history: History,
        record: Record,
        before: Record | None,
        scope: str | None,
        terms: Terms,
        dry: bool,
    ) -> Tiering | None:
        """Dialogue may leave the window only once long-term memory has it."""
        new = history.steps[before.step if before and before.heard else 0 :]
        keys = self.store.keyring.of(record.conversation)
        if not self.remembering or not (dry or self.remembering.hear(new, scope, record, keys)):
            return None
        policy = self.remembering.policy
        return Tiering(policy.results_after, min(policy.recall_budget, terms.budget // 6))

    def _planned(
        self,
        record: Record,
        request: Request,
        caller: Caller,
        terms: Terms,
        parent: Layout | None,
        outcome: Outcome | None,
        scope: str | None,
        spoiled: bool,
        unproven: int | None,
    ) -> tuple[Layout, list[View]]:
        history = request.history
        if parent and parent.saved and parent.record.conversation == record.conversation:
            record.archived = self._archived(parent.record, outcome, request, scope)
        planner = Planner(
            replace(record), history, request.format, terms, parent, outcome, unproven
        )
        try:
            planner.plan(spoiled=spoiled, note=self._after_summary(request, caller, parent, terms))
            if self.remembering and terms.tiering and planner.unsent <= record.step:
                tokens = terms.tiering.recall_tokens
                keys = self.store.keyring.of(record.conversation)
                planner.append(self.remembering.recall(planner.views, scope, record, keys, tokens))
        except LongJob:
            raise
        except Exception as error:
            # The client's own request is no fallback: it may no longer fit the model's window.
            log_fault("Planning failed, so the last prefix goes out with the new tail", error)
            planner = Planner(record, history, request.format, terms, parent, outcome, unproven)
        return Layout(planner.record, planner.finish()), planner.views

    def _archived(
        self, before: Record, outcome: Outcome | None, request: Request, scope: str | None
    ) -> int:
        """How many steps the archive has. The last that was sent may have grown since."""
        if before.side or not (outcome and outcome.archived):
            return before.archived
        end = next(point for point in self._points(request, scope) if point.step <= before.step)
        closed = (end.anchor, end.variant) == (before.anchor, before.variant)
        return min(before.step + closed, request.history.tip.step)

    def resumed(self, request: Request, caller: Caller) -> bytes | None:
        """For a request that hotset cannot manage, but that follows a reply which recalled."""

        def known(reply_id: str) -> Outcome | None:
            found = self.journal.attempt(lambda: self.store.outcomes(storable(reply_id)))
            return found[0] if found else None

        with self.serving(request, caller):
            return request.format.resumed(request, known)

    def scope_of(self, request: Request, caller: Caller) -> str | None:
        """A library's memory has a scope of its own. The proxy must keep many apart."""
        settings, tenant = self.settings, self.store.tenant
        if not settings.memory:
            return caller.scope
        # The proxy's own token is for all who are no tenant. With none, it serves one machine.
        shared = bool(settings.token) and not tenant
        scope = scopes.scope_of(request, caller, shared=shared, tenant=bool(tenant))
        return f"tenant:{tenant!r}/{scope}" if tenant else scope

    def serving(self, request: Request, caller: Caller) -> AbstractContextManager[None]:
        """Within it, the keys that this request knows are filled into what the store gives."""
        history = request.history

        def texts() -> Iterator[str]:
            yield from (block.text for message in history.messages for block in message.blocks)
            yield request.system_text

        conversation = self.name(caller.session or history.name())
        return self.store.keyring.serving(conversation, Holder(caller.keys, texts))

    def close(self) -> None:
        if self.remembering:
            self.remembering.close()
        self.store.close()

    def name(self, conversation: str) -> str:
        """What was only watched has a ledger of its own."""
        return f"watch:{conversation}" if self.settings.watch else conversation

    def _terms(
        self,
        request: Request,
        caller: Caller,
        conversation: str,
        offer: bool,
        binds: bool,
        hurried: bool,
    ) -> Terms:
        settings, format, model = self.settings, request.format, model_named(request.model)
        steering = self.journal.attempt(lambda: self.store.steering(conversation)) or {}
        return Terms(
            budget=settings.budget or model.default_budget,
            model=model,
            caching=format.caching(request),
            policy=self._policy,
            pins=Pins(settings.pin_tools, settings.pin_paths, steering),
            head=request.head.tokens,
            can_recall=offer and format.may_call_recall(request),
            signs_thinking=format.signs_thinking,
            binds=format.signs_thinking and (binds or model.binds_thinking),
            keep_thinking=settings.keep_thinking,
            floor=request.history.floor,
            compacts_at=compaction.threshold(caller.client, model, caller.long_context),
            hurried=hurried,
        )

    @staticmethod
    def _fingerprint(terms: Terms, conversation: str) -> str:
        return digest(
            conversation, terms.model.name, repr((terms.budget, terms.can_recall, terms.pins))
        )

    def _after_summary(
        self, request: Request, caller: Caller, parent: Layout | None, terms: Terms
    ) -> str:
        history, session = request.history, caller.session
        # opencode keeps its last few steps after the summary, so the first request may have many.
        if (parent and history.tip.step > 1) or not (session and terms.can_recall):
            return ""
        noted = parent and any(plan.note and not plan.prefetched for plan in parent.plans.values())
        if noted or not (
            compaction.opens_with_summary(history) and self.may_search_archive(caller)
        ):
            return ""
        name = self.name(session)
        return compaction.manifest(
            self.journal.attempt(lambda: self.store.originals(name, [Voice.RESULT])) or []
        )


def log_fault(what: str, error: Exception) -> None:
    """Where it happened, without the error's message, which could quote the conversation."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s. Please report this %s:\n%s", what, type(error).__name__, frames)
