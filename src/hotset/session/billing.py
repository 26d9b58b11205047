"""Turns the usage of one request's rounds into a row of the ledger."""

from functools import reduce
from itertools import accumulate

from msgspec.structs import replace

from hotset.base.prices import Usage
from hotset.core.conversation.blocks import Role
from hotset.core.planning import feedback
from hotset.core.policy import Source
from hotset.core.prompt.decisions import Alert
from hotset.core.prompt.render import render
from hotset.ledger import charges
from hotset.ledger.charges import Charge
from hotset.ledger.watching import Size, Watching
from hotset.session.manager import Manager
from hotset.session.placement import Placed
from hotset.session.rounds import Rounds
from hotset.store.sql import storable


def expected_usage(placed: Placed) -> Usage:
    """What the provider should report for the planned prompt."""
    record, caching = placed.record, placed.limits.caching
    tokens, cached = round(record.size * record.ratio), round(record.cached * record.ratio)
    return charges.expected_usage(tokens, cached, caching.lifetime, caching.long)


def bill_for(manager: Manager, first: Placed, last: Placed, rounds: Rounds, model: str) -> "Bill":
    """`model` is one that answered in place of the one planned for."""
    if first.record.watched:
        return WatchedBill(first, last, rounds, model, manager.watching)
    return Bill(first, last, rounds, model)


class Bill:
    """Of a request that hotset sent. The cost without hotset is an estimate."""

    def __init__(self, first: Placed, last: Placed, rounds: Rounds, model: str):
        format = first.request.format
        self.first, self.last = first, last
        self.model = model or first.request.model
        """Whose prices apply."""
        self.usages = [format.usage(reply) for reply in rounds.replies]
        self.side_usages = [usage for reply in rounds.replies for usage in format.side_usage(reply)]
        self.answered, self.resumed = rounds.answered, rounds.resumed
        self.counted = self.usages[0].prompt if self.usages[0] else 0
        """The provider's tokens in the planned prompt, or zero."""
        self.is_estimate = None in self.usages

    @property
    def read_share(self) -> float:
        """How much of the first round's prompt was read from the cache."""
        usage = self.usages[0]
        return round(usage.cache_read / usage.prompt, 2) if usage else 0

    def charge(self, conversation: str, now: float) -> Charge:
        record, before, last = self.first.record, self.first.before, self.last.record
        rounds, without = self._with_and_without()
        charge = charges.charge(conversation, now, storable(self.model), rounds, without)
        rereads, carried = self._rereads(), self._recalls_carried()
        if self.resumed or self._only_refetches(rereads + carried):
            # Without hotset the model would have had all of that, and this request would not exist.
            charge = replace(charge, tokens_without=0, cost_without=charge.cost_without and 0.0)
        if before and charges.is_summarised(record, before) and not self.resumed:
            cached = bool(self.first.limits.caching.lifetime) and not record.cold
            charge = charges.with_summary(charge, record, before, cached=cached)
        is_first_try = (before is not None or record.parent is None) and not self.resumed
        new_plans = [record] if is_first_try else []
        new_plans += [last] if self.last is not self.first else []
        recalls = self.answered + (carried if is_first_try else 0)
        return replace(
            reduce(charges.with_side_work, self.side_usages, charge),
            record=record.key,
            rewrites=sum(bool(plan.cause) for plan in new_plans),
            rewrite_cost=charges.rewrite_cost(self.model, rounds[0], record, before),
            recalls=self.resumed.recalls if self.resumed else recalls,
            rereads=rereads,
            thinking_dropped=sum(plan.thinking_dropped for plan in new_plans),
            estimated=int(self.is_estimate),
            thrashing=int(Alert.THRASHING in record.warnings),
        )

    def _reported(self) -> list[Usage]:
        long = self.first.limits.caching.long
        return [_at_lifetime(u, long) if u else expected_usage(self.first) for u in self.usages]

    def _with_and_without(self) -> tuple[list[Usage], Usage]:
        """The usage of each round with hotset, and of the one request without it."""
        rounds, placed = self._reported(), self.first
        record, long = placed.record, placed.limits.caching.long
        return rounds, charges.usage_without(
            rounds[0], record, placed.before, expired=record.cold, long=long
        )

    def _only_refetches(self, refetched: int) -> bool:
        return 0 < refetched == len(self.last.views[-1].step.results)

    def _rereads(self) -> int:
        """The newest results that bring evicted text back by running a tool again."""
        record, views = self.first.record, self.last.views
        if self.resumed or not record.misses or record.misses[-1].step != record.step:
            return 0
        missed = feedback.misses_in(views[-1], views)
        return sum(piece.action.source is not Source.RECALL for piece, _ in missed)

    def _recalls_carried(self) -> int:
        """A framework runs a recall as a tool of its own, so its answer comes as a new result."""
        newest = self.first.request.history.steps[-1]
        return sum(newest.messages[piece.message].role is Role.USER for piece in newest.recalled)


class WatchedBill(Bill):
    """Of a request that went out as the client wrote it. The cost with hotset is the estimate."""

    def __init__(self, first: Placed, last: Placed, rounds: Rounds, model: str, watching: Watching):
        super().__init__(first, last, rounds, model)
        self.is_estimate = True
        self._cached = 0
        if self.usages[0]:
            self.counted, self._cached = _would_count(watching, first, self.counted)

    def _with_and_without(self) -> tuple[list[Usage], Usage]:
        record, reported = self.first.record, self._reported()[0]
        without, tokens, cached = reported, self.counted, self._cached
        if not self.usages[0]:
            tokens, cached = reported.prompt, reported.cache_read
            without = charges.resized(reported, round(record.original * record.ratio), cached)
        # A cache that the client lost would have been lost with hotset too.
        added = max(tokens - without.prompt, 0) if without.cache_read else 0
        return [charges.resized(without, tokens, min(cached, without.cache_read + added))], without

    def _only_refetches(self, refetched: int) -> bool:
        """Never: the model lacked nothing."""
        return False

    def _recalls_carried(self) -> int:
        return 0


def _would_count(watching: Watching, placed: Placed, counted: int) -> list[int]:
    """What the provider would have counted in the planned prompt, and in its cached part."""
    record, request = placed.record, placed.request
    floor, head = request.history.floor, request.head
    theirs = (message for step in request.history.steps[floor:] for message in step.messages)
    sent = Size.of(theirs, head.tokens - head.recall_tokens)
    ours = render(placed.views[floor:]).messages
    ends = accumulate(message.tokens for message in ours)
    cached = ours[: sum(head.tokens + end <= record.cached for end in ends)]
    unsent = Size.of(ours, head.tokens), Size.of(cached, min(head.tokens, record.cached))
    return watching.would_count(record, sent, counted, *unsent)


def _at_lifetime(usage: Usage, long: bool) -> Usage:
    """Not every provider says which lifetime its writes had."""
    if not long or usage.cache_write_1h:
        return usage
    return replace(usage, cache_write=0, cache_write_1h=usage.cache_write)
