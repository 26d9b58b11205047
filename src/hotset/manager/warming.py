"""Makes a pending rewrite while the user types, so that the next request finds it cached."""

from msgspec.structs import replace

from hotset.core import ledger
from hotset.core.blocks import Kind
from hotset.core.jsonio import Json
from hotset.core.ledger import Charge
from hotset.core.prices import Usage
from hotset.manager.books import Books
from hotset.manager.turn import Turn

NEXT_TURN = 0.15
"""The share of the budget that the next turn is given room for."""


class Warming:
    """Send `turn.body()`, and give the reply to `adopt`. Until then nothing is decided."""

    def __init__(self, turn: Turn, books: Books):
        self.turn, self._books = turn, books

    @classmethod
    def after(cls, done: Turn, books: Books) -> "Warming | None":
        """None unless the model has ended its turn, and the next one would soon need a rewrite."""
        record, terms = done.placed.layout.record, done.placed.terms
        reserve = int(record.budget * NEXT_TURN / record.ratio)
        calls = any(block.kind is Kind.CALL for message in books.reply for block in message.blocks)
        pending = (record.size + reserve) * record.ratio > record.budget and not record.warnings
        request = done.format.warming(done.request)
        if (
            calls
            or done.caller.aside
            or not (pending and request and terms.can_recall and books.reply)
        ):
            return None
        turn = Turn(done.manager, request, done.caller, dry=True, reserve=reserve)
        planned = turn.placed.layout.record
        if not (planned.cause and planned.parent == books.last.record.key):
            return None
        if planned.heard and not record.heard:
            # A dry plan takes it on trust that long-term memory has the dialogue.
            return None
        planned.warmed = True
        return cls(turn, books)

    def adopt(self, reply: Json) -> None:
        """The new plan takes over the model's reply, so that the next request starts from it."""
        turn, done = self.turn, self._books
        assert done.outcome
        with turn.manager.serving(turn.request, turn.caller):
            sealed = turn.manager.journal.seal(turn.placed.layout, done.last)
        placed = replace(turn.placed, layout=sealed)
        books = _WarmingBooks(turn.manager, placed, turn.views, done.reply)
        books.enter(
            done.outcome.link, done.outcome.detour, [turn.format.usage(reply)], 0, measured=True
        )
        books.save()


class _WarmingBooks(Books):
    def _remember(self) -> None:
        """Long-term memory has heard this reply already."""

    def _charged(self) -> Charge:
        """Without hotset there would have been no such request."""
        usage, record = self._usages[0], self.record
        spent = [usage or self.expected()]
        charge = ledger.charge(
            self.conversation, self.manager.clock(), record.model, spent, Usage()
        )
        rewriting = charge.cost and charge.cost - (charge.read_cost or 0)
        return replace(
            charge,
            record=record.key,
            rewrites=1,
            rewrite_cost=rewriting,
            thinking_dropped=record.shed,
            estimated=int(not usage),
        )
