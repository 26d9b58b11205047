"""Takes a request to the point where it can be sent: look up, plan, seal."""

import logging
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from hotset import policies
from hotset.core import compaction
from hotset.core.blocks import digest
from hotset.core.history import Voice, reply_link
from hotset.core.ledger import Charge
from hotset.core.models import model_named
from hotset.core.pins import Pins
from hotset.core.planner import Planner
from hotset.core.policy import Policy
from hotset.core.records import Layout, Outcome, Record
from hotset.core.terms import Terms
from hotset.manager.caller import Caller
from hotset.manager.journal import Journal
from hotset.settings import Settings
from hotset.store import Store
from hotset.store.sql import storable
from hotset.wire.base import Request
from hotset.wire.reader import Reader

log = logging.getLogger("hotset")


@dataclass
class Placed:
    """A request, and its place in the log."""

    request: Request
    caller: Caller
    terms: Terms
    layout: Layout
    before: Record | None
    """The record that it follows. None for the first, and for a request sent again."""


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

    def __post_init__(self) -> None:
        self.journal = Journal(self.store, self.clock)
        self._policy = self.policy or policies.load(self.settings.policy)

    def place(
        self,
        request: Request,
        caller: Caller,
        *,
        offer: bool,
        dry: bool = False,
        spoiled: bool = False,
        reserve: int = 0,
    ) -> Placed:
        """With `offer` the recall tool goes out with it. With `dry` nothing is saved.

        A request is planned a second time if the provider found its thinking `spoiled`, or to
        `reserve` tokens for what it recalled.
        """
        history, journal = request.history, self.journal
        conversation = self.name(caller.session or history.name())
        parent = journal.latest_on(history, conversation, named=bool(caller.session))
        if parent and parent.record.watched != self.settings.watch:
            parent = None
        before = parent.record if parent else None
        terms = self._terms(request, conversation, offer, spoiled or bool(before and before.binds))
        terms, again = replace(terms, reserve=reserve) if reserve else terms, spoiled or reserve
        tip, fingerprint = history.tip, self._fingerprint(terms, conversation)
        same_place = before and (before.anchor, before.variant) == (tip.anchor, tip.variant)
        if parent and same_place and parent.record.terms == fingerprint and not again:
            return Placed(request, caller, terms, parent, None)

        outcome = None
        if parent:
            echoed = history.steps[parent.record.step + 1 :][:1]
            outcome = journal.outcome(parent, reply_link(echoed[0].messages) if echoed else None)
        key = digest(before.key if before else "", tip.anchor, tip.variant, fingerprint, str(again))

        def planner() -> Planner:
            record = Record(
                key=key,
                parent=before.key if before else None,
                depth=before.depth + 1 if before else 0,
                conversation=conversation,
                terms=fingerprint,
                at=self.clock(),
                watched=self.settings.watch,
                **tip._asdict(),
            )
            if parent and parent.saved and before and before.conversation == conversation:
                record.archived = before.step if outcome and outcome.archived else before.archived
            return Planner(record, history, request.format, terms, parent, outcome)

        planning = planner()
        try:
            planning.plan(spoiled=spoiled, note=self._after_summary(request, caller, parent, terms))
        except Exception as error:
            # The client's own request is no fallback: it may no longer fit the model's window.
            log_fault("Planning failed, so the last prefix goes out with the new tail", error)
            planning = planner()
        layout = Layout(planning.record, planning.finish())
        for warning in layout.record.warnings:
            if not (before and warning in before.warnings):
                log.warning("Conversation %s: %s", conversation, warning)
        return Placed(
            request, caller, terms, layout if dry else journal.seal(layout, parent), before
        )

    def resumed(self, request: Request) -> bytes | None:
        """For a request that hotset cannot manage, but that follows a reply which recalled."""

        def known(reply_id: str) -> Outcome | None:
            found = self.journal.attempt(lambda: self.store.outcomes(storable(reply_id)))
            return found[0] if found else None

        return request.format.resumed(request, known)

    def name(self, conversation: str) -> str:
        """What was only watched is kept apart, so that it is never taken for what was sent."""
        return f"watch:{conversation}" if self.settings.watch else conversation

    def _terms(self, request: Request, conversation: str, offer: bool, binds: bool) -> Terms:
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
        noted = parent and any(plan.note and not plan.prefetched for plan in parent.plans.values())
        # opencode keeps its last few steps after the summary, so the first request may have many.
        if (parent and history.tip.step > 1) or noted or not (session and terms.can_recall):
            return ""
        if not compaction.opens_with_summary(history):
            return ""
        name = self.name(session)
        return compaction.manifest(
            self.journal.attempt(lambda: self.store.originals(name, [Voice.RESULT])) or []
        )


def log_fault(what: str, error: Exception) -> None:
    """Where it happened, without the error's message, which could quote the conversation."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s. Please report this %s:\n%s", what, type(error).__name__, frames)
