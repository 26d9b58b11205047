"""Where a conversation's money went. The parts add up to its bill.

Every token of a prompt is charged at the price of a cache read to the kind of text that it is.
What was paid above that goes to the text that was new, or to a cold cache if it was not new.
"""

from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum

from hotset.base.prices import Prices, Usage, prices_of
from hotset.lab.uses import PLAUSIBLE_SCALES, LoggedStep, LoggedWindow
from hotset.logs.events import Event, Purpose, SideUsage

CACHE_GRAIN = 2_048
"""Providers cache in blocks, so a warm read may fall this far short of the last prompt."""
PAUSE_SECONDS = 300
"""The shortest time for which providers keep a cache."""


class Part(StrEnum):
    SYSTEM = "system"
    RESULTS = "results"
    CALLS = "calls"
    MESSAGES = "messages"
    COLD = "cold_caches"
    COMPACTIONS = "compactions"
    SIDE = "side_requests"
    OUTPUT = "output"


Amounts = defaultdict[Part, float]


@dataclass
class Pauses:
    """Those after which the cache was cold."""

    count: int = 0
    longest_seconds: float = 0
    cost: float = 0


def reply_cost(reply: Event, usage: Usage) -> float | None:
    """What this usage would have cost in place of the reply's own."""
    prices = prices_of(reply.model, usage.prompt, usage.tier, reply.at)
    return prices.cost(usage) if prices else None


def side_cost(side: SideUsage, at: float | None) -> float | None:
    # A sum of many prompts is not one long prompt, which some models charge more for.
    size = 0 if side.purpose is Purpose.SUB_AGENT else side.usage.prompt
    prices = prices_of(side.model, size, side.usage.tier, at)
    return prices.cost(side.usage) if prices else None


def _added_by(step: LoggedStep, scale: float, growth: int) -> dict[Part, float]:
    """In the provider's tokens. `growth` is how much larger the next prompt was."""
    results = sum(exchange.result_tokens for exchange in step.exchanges)
    given, output = results + step.user_tokens, step.reply.usage.output if step.reply.usage else 0
    calls = (step.tokens - given) * scale
    low, high = PLAUSIBLE_SCALES
    if output > calls and growth - output >= given * low:
        # The whole output stayed in the prompt, with the thinking that the log does not show.
        calls, scale = output, min((growth - output) / (given or 1), high)
    return {
        Part.RESULTS: results * scale,
        Part.CALLS: calls,
        Part.MESSAGES: step.user_tokens * scale,
    }


class Spending:
    """Give it a conversation's windows in order."""

    def __init__(self, *, cached: bool) -> None:
        """Where nothing was ever `cached`, no cache went cold."""
        self.cached = cached
        self.dollars: Amounts = defaultdict(float)
        self.pauses = Pauses()
        self._last: Event | None = None

    def add_side(self, side: SideUsage, dollars: float) -> None:
        self.dollars[Part.COMPACTIONS if side.purpose is Purpose.COMPACTION else Part.SIDE] += (
            dollars
        )

    def add_window(self, window: LoggedWindow) -> None:
        held: Amounts = defaultdict(float)
        new: Amounts = defaultdict(float, {Part.SYSTEM: window.overhead})
        compacted = window.follows_compaction
        for step, following in zip(window.steps, [*window.steps[1:], None], strict=True):
            reply = step.reply
            if reply.usage and not reply.copied:
                history = reply.prompt - window.overhead
                shares = _scaled(held, history) | {Part.SYSTEM: window.overhead}
                self._add_request(reply, reply.usage, shares, new, compacted)
                new.clear()
                compacted, self._last = False, reply
            growth = following.reply.prompt - reply.prompt if following and reply.prompt else 0
            for part, tokens in _added_by(step, window.scale, growth).items():
                held[part] += tokens
                new[part] += tokens

    def _add_request(
        self, reply: Event, usage: Usage, held: dict[Part, float], new: Amounts, compacted: bool
    ) -> None:
        prices = prices_of(reply.model, usage.prompt, usage.tier, reply.at)
        listed = prices.cost(usage) if prices else 0
        paid = listed if reply.paid is None else reply.paid
        if reply.compacts:
            self.dollars[Part.COMPACTIONS] += paid
        elif not (prices and listed):
            self.dollars[Part.SIDE] += paid
        else:
            parts = self._split(usage, prices, held, new, compacted)
            for part, dollars in parts.items():
                self.dollars[part] += dollars * paid / listed
            self._note_pause(reply, parts[Part.COLD] * paid / listed)

    def _split(
        self, usage: Usage, prices: Prices, held: dict[Part, float], new: Amounts, compacted: bool
    ) -> Amounts:
        parts: Amounts = defaultdict(float, {Part.OUTPUT: usage.output * prices.output / 1e6})
        prompt = prices.cost(usage) - parts[Part.OUTPUT]
        as_if_read = min(usage.prompt * prices.cache_read / 1e6, prompt) if self.cached else prompt
        above = prompt - as_if_read
        lost = min(self._last.usage.prompt, usage.prompt) if self._last and self._last.usage else 0
        lost -= usage.cache_read
        if compacted:
            parts[Part.COMPACTIONS] = above
        elif lost > CACHE_GRAIN:
            parts[Part.COLD] = above * lost / (usage.prompt - usage.cache_read)
        # System text is often still cached from another conversation.
        fresh = new | {Part.SYSTEM: max(new[Part.SYSTEM] - usage.cache_read, 0)}
        for_new = above - parts[Part.COMPACTIONS] - parts[Part.COLD]
        for shares in (_scaled(held, as_if_read), _scaled(fresh, for_new)):
            for part, dollars in shares.items():
                parts[part] += dollars
        return parts

    def _note_pause(self, reply: Event, cold_dollars: float) -> None:
        if cold_dollars and reply.at and self._last and self._last.at:
            seconds = reply.at - self._last.at
            if seconds >= PAUSE_SECONDS:
                self.pauses.count += 1
                self.pauses.cost += cold_dollars
                self.pauses.longest_seconds = max(self.pauses.longest_seconds, seconds)


def _scaled(amounts: dict[Part, float], total: float) -> dict[Part, float]:
    """The same proportions, adding up to `total`. What the log does not show is system text."""
    whole, total = sum(amounts.values()), max(total, 0)
    if not whole:
        return {Part.SYSTEM: total}
    return {part: amount * total / whole for part, amount in amounts.items()}
