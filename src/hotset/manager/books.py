"""What is saved behind a reply: its outcome, the new originals and the ledger's row."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from hotset.core import feedback, ledger
from hotset.core.blocks import Message, Role
from hotset.core.history import Step, Voice
from hotset.core.identity import without_reminders
from hotset.core.ledger import Charge
from hotset.core.pins import pinned
from hotset.core.planner import THRASHING
from hotset.core.policy import Source
from hotset.core.prices import Usage
from hotset.core.records import Detour, Layout, Outcome
from hotset.core.render import View, render
from hotset.core.text import shorten
from hotset.manager.caller import Caller
from hotset.manager.manager import Manager, Placed
from hotset.manager.watching import PLAUSIBLE_RATIOS, Size
from hotset.store.batch import Batch
from hotset.store.sql import Conversation, storable
from hotset.wire.base import Request

SHORTEST_MEASURED = 200
TITLE_CHARS = 80


class Resumed(NamedTuple):
    """A request that only carries the answers to recalls, after the first round of its turn."""

    rounds: int
    recalls: int
    ratio: float | None
    """As the first round measured it."""


class Books:
    def __init__(
        self,
        manager: Manager,
        placed: Placed,
        views: Sequence[View],
        reply: Sequence[Message] = (),
        last: Layout | None = None,
    ):
        """`placed` is what the first round sent, and `last` what the last one did."""
        self.last = last or placed.layout
        self.sequel: tuple[str, Outcome] | None = None
        self.resumed: Resumed | None = None
        self.replied_at: float | None = None
        """The cache ages from then, however much later the books are made."""
        self.side_usage: Sequence[Usage] = ()
        self.manager, self.placed, self.views = manager, placed, views
        self.model = placed.request.model
        """Whose prices apply."""
        self.reply = list(reply)
        self.record = placed.layout.record
        history = placed.request.history
        unnamed = not (placed.caller.session or history.tip.step)
        self.conversation = (
            manager.name(history.name(reply)) if unnamed else placed.layout.record.conversation
        )
        self._unsent: Sequence[int] = ()
        self.outcome: Outcome | None = None
        self.charge: Charge | None = None

    def enter(
        self,
        link: str,
        detour: Detour | None,
        usages: Sequence[Usage | None],
        recalls: int,
        *,
        measured: bool,
    ) -> None:
        """`measured` is false when the usage is no prompt's size, as with server tools."""
        record, first = self.record, usages[0]
        counted = first.prompt if first else 0
        if record.watched and counted:
            self._unsent = self._would_count(counted)
            counted = self._unsent[0]
        measured &= bool(counted) and record.size >= SHORTEST_MEASURED
        ratio = counted / record.size if measured else None
        if ratio and not PLAUSIBLE_RATIOS[0] <= ratio <= PLAUSIBLE_RATIOS[1]:
            ratio = None
        if self.resumed:
            ratio = self.resumed.ratio
        at = self.replied_at or self.manager.clock()
        self.outcome = Outcome(link, at, ratio, detour, archived=True)
        self.last.outcomes[link] = self.outcome
        self._usages, self._recalls = usages, recalls

    def _would_count(self, counted: int) -> list[int]:
        """The tokens of the prompt that hotset would have sent, and of its cached part."""
        record, request = self.record, self.placed.request
        floor, head = request.history.floor, request.head
        theirs = (message for step in request.history.steps[floor:] for message in step.messages)
        sent = Size.of(theirs, head.tokens - head.recall_tokens)
        ours = render(self.views[floor:]).messages
        ends = accumulate(message.tokens for message in ours)
        cached = ours[: sum(head.tokens + end <= record.cached for end in ends)]
        unsent = Size.of(ours, head.tokens), Size.of(cached, min(head.tokens, record.cached))
        return self.manager.watching.would_count(record, sent, counted, *unsent)

    def expected(self) -> Usage:
        record, caching = self.record, self.placed.terms.caching
        tokens, cached = round(record.size * record.ratio), round(record.cached * record.ratio)
        return ledger.expected_usage(tokens, cached, caching.lifetime, caching.long)

    def _charged(self) -> Charge:
        record, before, model = self.record, self.placed.before, self.model
        long = self.placed.terms.caching.long
        rounds = [_at_lifetime(usage, long) if usage else self.expected() for usage in self._usages]
        if record.watched:
            without = rounds[0]
            if not self._usages[0]:
                without = ledger.resized(
                    without, round(record.original * record.ratio), without.cache_read
                )
            tokens, cached = self._unsent or (rounds[0].prompt, rounds[0].cache_read)
            # A cache that the client lost would have been lost with hotset too.
            added = max(tokens - without.prompt, 0) if without.cache_read else 0
            cached = min(cached, without.cache_read + added)
            rounds = [ledger.resized(without, tokens, cached)]
        else:
            without = ledger.usage_without(
                rounds[0], record, before, expired=record.cold, long=long
            )
        rereads = 0 if self.resumed else self._rereads()
        charge = ledger.charge(
            self.conversation, self.manager.clock(), storable(model), rounds, without
        )
        # A framework runs a recall as a tool of its own, so the answer is a request's new result.
        newest = self.placed.request.history.steps[-1]
        recalled = () if record.watched else newest.recalled
        answered = sum(newest.messages[piece.message].role is Role.USER for piece in recalled)
        needless = 0 < rereads + answered == len(self.views[-1].step.results)
        if self.resumed or (needless and not record.watched):
            # Without hotset the model would have had all of that, and this request would not exist.
            charge = replace(charge, tokens_without=0, cost_without=charge.cost_without and 0.0)
        if before and ledger.is_summarised(record, before) and not self.resumed:
            cached = bool(self.placed.terms.caching.lifetime) and not record.cold
            charge = ledger.with_summary(charge, record, before, cached=cached)
        charge = reduce(ledger.with_side_work, self.side_usage, charge)
        remade = self.last is not self.placed.layout
        first_send = (before is not None or record.parent is None) and not self.resumed
        return replace(
            charge,
            record=record.key,
            rewrites=(bool(record.cause) and first_send)
            + (bool(self.last.record.cause) and remade),
            rewrite_cost=ledger.rewrite_cost(model, rounds[0], record, before),
            recalls=self.resumed.recalls if self.resumed else self._recalls + answered * first_send,
            rereads=rereads,
            thinking_dropped=record.shed * first_send + self.last.record.shed * remade,
            estimated=int(record.watched or None in self._usages),
            thrashing=int(THRASHING in record.warnings),
        )

    def _rereads(self) -> int:
        if not self.record.misses or self.record.misses[-1].step != self.record.step:
            return 0
        missed = feedback.misses_in(self.views[-1], self.views)
        return sum(piece.action.source is not Source.RECALL for piece, _ in missed)

    def _remember(self) -> None:
        placed, remembering = self.placed, self.manager.remembering
        if remembering and self.record.heard:
            reply = Step(self.record.step + 1, self.reply)
            keys = self.manager.store.keyring.of(self.conversation)
            remembering.after(self.views, reply, placed.scope, self.record, keys, self.conversation)

    def save(self) -> None:
        batch = Batch()
        self.post(batch)
        self.manager.journal.commit(batch)

    def post(self, batch: Batch) -> None:
        """`save`, into a batch that the caller has the journal commit."""
        # Its reply may have given the conversation another name than it was planned under.
        keyring = self.manager.store.keyring
        for name in {self.record.conversation, self.conversation}:
            keyring.add(name, self.placed.caller.keys + keyring.of(self.record.conversation))
        self._remember()
        self.charge = self._charged() if self.outcome else None
        if self.charge and self.manager.on_charge:
            self.manager.on_charge(self.charge)
        store, record, placed = self.manager.store, self.record, self.placed
        self.manager.journal.catch_up(batch, placed.layout)
        if not record.side:
            steps = [view.step for view in self.views[record.archived :]]
            pins = pinned(steps, placed.terms.pins)
            pieces = [(piece, pins.get(piece)) for step in steps for piece in step.pieces]
            store.save_blocks(batch, self.conversation, record, pieces)
        if self.outcome and self.charge:
            store.save_outcome(batch, self.conversation, self.last.record.key, self.outcome)
            if self.sequel:
                store.save_outcome(batch, self.conversation, *self.sequel)
            steps_seen = 0 if record.side else record.step + 1
            about = _about(self.charge, placed.request, placed.caller, steps_seen)
            store.save_charge(batch, self.charge, about)
        batch.listeners.append(self._posted)

    def _posted(self, committed: bool) -> None:
        if committed and not self.last.outcomes:
            # No reply may ever be reported, and the next request must not archive it all again.
            self.last.outcomes[""] = Outcome("", self.record.at, archived=True)
        elif not committed and self.outcome:
            self.last.outcomes[self.outcome.link] = replace(self.outcome, archived=False)


def save_unmanaged(manager: Manager, request: Request, caller: Caller, usage: Usage | None) -> None:
    name = manager.name(caller.session or "passed-through")
    manager.store.keyring.add(name, caller.keys)
    charge = ledger.charge(name, manager.clock(), storable(request.model), [usage or Usage()], None)
    charge = replace(charge, unmanaged=1, estimated=int(usage is None))
    if manager.on_charge:
        manager.on_charge(charge)
    batch = Batch()
    manager.store.save_charge(batch, charge, _about(charge, request, caller, 0))
    manager.journal.commit(batch)


def _at_lifetime(usage: Usage, long: bool) -> Usage:
    """Not every provider says which lifetime its writes had."""
    if not long or usage.cache_write_1h:
        return usage
    return replace(usage, cache_write=0, cache_write_1h=usage.cache_write)


def _about(charge: Charge, request: Request, caller: Caller, steps: int) -> Conversation:
    title = _title(request.history.steps[0])
    return Conversation(
        charge.conversation, caller.client, title, charge.model, steps, charge.at, charge.at
    )


def _title(opening: Step) -> str:
    typed = (without_reminders(p.text) for p in opening.pieces if p.voice is Voice.USER)
    # Clients open with context of their own, in tags or under a heading.
    own = (text for text in typed if text and not text.startswith(("<", "# AGENTS")))
    return storable(shorten(next(own, ""), TITLE_CHARS))
