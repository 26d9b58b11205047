"""Makes a pending rewrite while the user types, so that the next request finds it cached."""

from msgspec.structs import replace

from hotset.base.jsonio import Json
from hotset.base.prices import Usage
from hotset.core.conversation.blocks import Kind, blocks_in
from hotset.core.prompt.decisions import Layout
from hotset.ledger import charges
from hotset.session import settlement
from hotset.session.exchange import Exchange
from hotset.session.settlement import Settlement
from hotset.store.batch import Batch

NEXT_TURN = 0.15
"""The share of the budget that the next turn is given room for."""


class Warming:
    """Send `exchange.body()`, and give the reply to `adopt`. Until then nothing is decided."""

    def __init__(self, exchange: Exchange, done: Settlement):
        self.exchange, self._done = exchange, done

    @classmethod
    def after(cls, ended: Exchange) -> "Warming | None":
        """None unless the model has ended its turn, and the next one would soon need a rewrite."""
        done, record = ended.settlement, ended.record
        if not (done and done.reply) or blocks_in(done.reply, Kind.CALL) or ended.caller.aside:
            return None
        if ended.caller.subscription or record.lesson.caution:
            return None
        reserve = int(record.budget * NEXT_TURN / record.ratio)
        pending = (record.size + reserve) * record.ratio > record.budget and not record.warnings
        request = ended.format.warming(ended.request)
        if not (pending and request and ended.placed.limits.can_recall):
            return None
        exchange = Exchange(ended.manager, request, ended.caller, dry=True).plan(reserve=reserve)
        planned = exchange.record
        if not (planned.cause and planned.parent == record.key):
            return None
        if planned.remembered and not record.remembered:
            # A dry plan takes it on trust that long-term memory has the dialogue.
            return None
        return cls(exchange, done)

    def adopt(self, reply: Json) -> None:
        """The new plan takes over the model's reply, so that the next request starts from it."""
        exchange, done, manager = self.exchange, self._done, self.exchange.manager
        assert done.outcome
        warmed = Layout(replace(exchange.record, warmed=True), exchange.placed.layout.plans)
        with manager.serving(exchange.request, exchange.caller):
            placed = replace(exchange.placed, layout=manager.journal.add(warmed, done.last.layout))
        record, usage, now = placed.record, exchange.format.usage(reply), manager.clock()
        ratio = settlement.measured_ratio(placed, usage.prompt if usage else 0)
        outcome = replace(done.outcome, at=now, ratio=ratio)
        manager.journal.note(placed.layout, outcome)
        # Without hotset there would have been no such request.
        spent = [usage or exchange.expected_usage]
        charge = charges.charge(done.conversation, now, record.model, spent, Usage())
        charge = replace(
            charge,
            record=record.key,
            rewrites=1,
            rewrite_cost=charge.cost and charge.cost - (charge.read_cost or 0),
            thinking_dropped=record.thinking_dropped,
            estimated=int(not usage),
        )
        settlement.save(manager, Batch(), done.conversation, placed, placed, outcome, charge)
