"""One batch of evictions: what goes, and from which step on the prompt is rewritten."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from hotset.base.arrays import Floats
from hotset.core.conversation.pins import DIALOGUE
from hotset.core.planning import dialogue
from hotset.core.planning.cache import PromptCache
from hotset.core.planning.dialogue import is_in_memory
from hotset.core.planning.heat import HEAT_TOKENS
from hotset.core.planning.ladder import Ladder
from hotset.core.planning.limits import Limits
from hotset.core.planning.parts import Parts
from hotset.core.planning.selection import Selection, select
from hotset.core.planning.state import WindowState
from hotset.core.planning.writer import Drafter, without_pointers
from hotset.core.prompt.decisions import Cause
from hotset.core.prompt.render import View, size_of, without_thinking

BREAK_EVEN = 0.0005
"""The heat at which a token's use just pays for reading it at a tenth of the input price."""
EARLY_HEAT = 3
"""In a full window, what is below this many times that may go before the budget demands it."""
HORIZON = 20
"""The requests over which such a rewrite must pay for itself."""
LOW_WATER, HIGH_WATER = 0.5, 0.96
"""The most of the room above what cannot leave that a forced rewrite fills, with whole results
and with parts."""
GROWTH_STEPS, FASTEST_GROWTH = 20, 0.03
"""As a share of the limit for each step. Faster growth is a burst of reading, and will not last."""
CUT_SHARES = (0.15, 0.3, 0.5, 0.7)
"""A rewrite may start at the beginning, or void only this much of the cached messages."""
DROPPED_THINKING_TOKENS = 100
THOUGHT_PRICE = 700
"""What losing one thinking block counts as, in input tokens."""
OVERDRAFT_PRICE = 3
"""What the savings so far do not cover counts this much more: the conversation may end here."""
ATTEMPTS = 5

_WHY = {
    Cause.BUDGET: "among the coldest when the budget was reached",
    Cause.COLD: "cold, and the prompt cache had expired anyway",
    Cause.PAYS: "cost more to resend than it was likely to be used",
    Cause.USER: "evicted by you",
}


@dataclass
class Rewrite:
    views: list[View]
    first: int
    """The first step that differs."""
    threshold: float = 0
    """The heat below which pages went."""


def break_even(cache: PromptCache) -> float:
    return BREAK_EVEN * min(cache.read_price, 0.3) / 0.1


class Rewriter:
    """Sizes are those of the messages, without the tools and system text."""

    def __init__(
        self, state: WindowState, limits: Limits, cache: PromptCache, size: int, limit: int
    ):
        self.state, self.views, self.limits, self.cache = state, state.views, limits, cache
        self._size, self.limit = size, limit
        self._miss_price = cache.read_price / break_even(cache) * HEAT_TOKENS
        """What a certain miss counts as at each request, in input tokens."""

    def retire_dialogue(self, tokens: int) -> Rewrite | None:
        held = {piece for piece, why in self.state.scores.pins.items() if why not in DIALOGUE}
        first = self._first_editable()
        drafted = [*self.views[:first], *dialogue.retired(self.views, tokens, held)[first:]]
        changed = {p.ref for v in drafted for p in v.step.results if is_in_memory(v)}
        return self._rewrite([without_pointers(view, changed) for view in drafted])

    def _rewrite(self, views: Sequence[View]) -> Rewrite | None:
        first = next((n for n, old in enumerate(self.views) if views[n] is not old), None)
        return None if first is None else Rewrite(self._from(views, first), first)

    def for_user(self) -> Rewrite | None:
        """Only what the user has pinned or evicted changes."""
        state, scores, pieces = self.state, self.state.scores, self.state.table.pieces
        banned = [pieces.all[n] for n in np.flatnonzero(scores.banned & state.movable)]
        steps = {p.step for p in banned} | {
            p.step for p in scores.pins if self.views[p.step].edit_of(p)
        }
        folding = set(pieces.step[scores.banned & ~state.may_stub].tolist())
        standing = {step for step in steps - folding if not state.folded[step]}
        selection = Selection(dict.fromkeys(banned, ()), standing=standing, trailed=steps)
        first = self._first_editable()
        return self._rewrite(self._draft(Cause.USER, selection, {n for n in steps if n >= first}))

    def if_it_pays(self, cause: Cause, fullness: float) -> Rewrite | None:
        """Far from the budget, little is at stake but money, so only the very cold goes."""
        cache, size = self.cache, self._size
        value = Ladder(self._parts, len(self.views)).values[0]
        miss_price = self._miss_price / EARLY_HEAT / fullness

        def loss(ladder: Ladder) -> Floats:
            freed = size - self._frames - ladder.sizes
            voided = cache.held - self._surviving[ladder.cut]
            cost = (
                cache.rewrite_price * voided
                - cache.write_price * freed
                + self._thoughts_lost(ladder.cut)
            )
            each_request = miss_price * (value - ladder.values) - cache.read_price * freed
            allowed = (freed > 0) & (cost <= max(cache.credit, 0))
            return np.where(allowed, cost + HORIZON * each_request, np.inf)

        ladder, taken, lost = self._best(loss)
        rewrite = self._taking(cause, ladder, taken) if lost < 0 else None
        return rewrite if rewrite and size_of(rewrite.views) < size else None

    def to_fit(self, *, thrashing: bool) -> tuple[Rewrite | None, int]:
        """The best rewrite that leaves room below the limit, and the size of what cannot leave."""
        floor = self._ladders[0].sizes[0] + self._frames
        water = HIGH_WATER if self.state.scores.paged or thrashing else LOW_WATER
        ladder, taken, _ = self._best(
            partial(self._rate, most=floor + max(self.limit - floor, 0) * water)
        )
        return self._near(ladder, taken), int(floor)

    def _near(self, ladder: Ladder, taken: int) -> Rewrite | None:
        """Marks and rounding add to what was selected, by more than can be told beforehand."""
        aim = ladder.sizes[taken] + self._frames
        tolerance = max(self.limit - aim, 0) / 3 + 1

        def drafted(ladder: Ladder, taken: int) -> tuple[Rewrite | None, float]:
            rewrite = self._taking(Cause.BUDGET, ladder, taken)
            return rewrite, (size_of(rewrite.views) if rewrite else self._size) - aim

        rewrite, excess = drafted(ladder, taken)
        if excess < -max(tolerance, self.limit / 25):
            fuller, excess = drafted(ladder, ladder.taken_for(ladder.sizes[taken] - excess))
            return fuller if excess <= tolerance else rewrite
        for attempt in range(1, ATTEMPTS):
            if excess <= tolerance or (not taken and ladder is self._ladders[0]):
                break
            # With less room, an earlier start may be worth more than giving up the hottest.
            most = ladder.sizes[taken] - excess * attempt**2 + self._frames
            ladder, taken, _ = self._best(partial(self._rate, most=most))
            rewrite, excess = drafted(ladder, taken)
        return rewrite

    def _rate(self, ladder: Ladder, most: float) -> Floats:
        """What each request would cost, if the window went on being rewritten like this."""
        cache, sizes = self.cache, ladder.sizes + self._frames
        requests = np.maximum(self.limit - sizes, 1) / self._growth
        kept = max(self._surviving[ladder.cut] - self.limits.head, self.views[0].step.system_tokens)
        cost = cache.rewrite_price * np.maximum(sizes - kept, 0)
        overdraft = np.maximum(cost - cache.credit, 0) * bool(cache.held)
        cost += OVERDRAFT_PRICE * overdraft + self._thoughts_lost(ladder.cut)
        rate = cost / requests + cache.read_price * sizes - self._miss_price * ladder.values
        return np.where(sizes <= most, rate, np.inf)

    @cached_property
    def _growth(self) -> float:
        """The tokens that each request is expected to add."""
        recent = self.views[-GROWTH_STEPS:]
        mean = sum(view.step.tokens - view.step.system_tokens for view in recent) / len(recent)
        return max(min(mean, self.limit * FASTEST_GROWTH), 1)

    @cached_property
    def _parts(self) -> Parts:
        return Parts(self.state, self.limit)

    @cached_property
    def _frames(self) -> int:
        """What the manifests add to the sum of their steps."""
        return self._size - int(self._parts.costs.now.sum())

    @cached_property
    def _surviving(self) -> list[int]:
        return self.cache.surviving(self.views)

    @cached_property
    def _ladders(self) -> list[Ladder]:
        """One for each step that a rewrite might start at. The first can free the most."""
        first, last = self._first_editable(), len(self.views) - 1
        if not self.limits.uses("late-cuts"):
            return [Ladder(self._parts, first)]
        surviving, held = np.array(self._surviving[first:]), self.cache.held
        levels = [held - share * (held - surviving[0]) for share in CUT_SHARES]
        usable = surviving[np.maximum(np.searchsorted(surviving, levels, "right") - 1, 0)]
        cuts = {first, *(first + np.searchsorted(surviving, usable)).tolist()}
        if self.limits.binds and not held:
            cuts |= {max(int(last * (1 - share)), first) for share in CUT_SHARES}
        return [Ladder(self._parts, cut) for cut in sorted(cuts)]

    def _thoughts_lost(self, cut: int) -> float:
        lost = sum(view.thoughts for view in self.views[cut + 1 :]) if self.limits.binds else 0
        return THOUGHT_PRICE * lost

    def _best(self, cost: Callable[[Ladder], Floats]) -> tuple[Ladder, int, float]:
        costs = [np.where(self._parts.rungs, cost(ladder), np.inf) for ladder in self._ladders]
        best = int(np.argmin([each.min() for each in costs]))
        return self._ladders[best], int(costs[best].argmin()), costs[best].min()

    def _taking(self, cause: Cause, ladder: Ladder, taken: int) -> Rewrite | None:
        steps = range(ladder.cut, len(self.views))
        rewrite = self._rewrite(self._draft(cause, select(ladder, taken), steps))
        if rewrite:
            rewrite.threshold = float(self._parts.heat[min(taken, self._parts.never - 1)])
        return rewrite

    def _draft(self, cause: Cause, selection: Selection, steps: Container[int]) -> list[View]:
        limits = self.limits
        drops_thinking = limits.signs_thinking and not (limits.binds or limits.keep_thinking)
        finished = int(self.state.table.turns.max(initial=0)) if drops_thinking else 0
        drop_thinking_over = 0 if limits.tiering else DROPPED_THINKING_TOKENS
        return Drafter(self.state, selection, _WHY[cause], finished, drop_thinking_over).draft(
            steps
        )

    def _first_editable(self) -> int:
        first = max(self.limits.floor, 1)
        if self.limits.binds and self.limits.keep_thinking:
            thinking = [view.step.number for view in self.views if view.thoughts]
            first = max([first, *(step + 1 for step in thinking)])
        return min(first, len(self.views) - 1)

    def _from(self, drafted: Sequence[View], first: int) -> list[View]:
        views = [*self.views[:first], *drafted[first:]]
        if not self.limits.binds:
            return views
        # A step's thinking comes before its results, so an edit to those alone leaves it valid.
        expanded = drafted[first].plan.hidden or drafted[first].folded != self.views[first].folded
        return without_thinking(views, first if expanded else first + 1)
