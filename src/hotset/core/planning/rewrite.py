"""One batch of evictions: from which step on the prompt is rewritten, and how much stays.

Each choice has a price that is paid once, and a cost that is paid at every later request. In input
tokens, with the provider's prices for reading and writing its cache:

    once  = (write - read) * tokens written again  +  THOUGHT_PRICE * thinking blocks lost
    each  = read * (size  +  HEAT_TOKENS / threshold * worth left out)

so a page is worth its room if its heat is above the threshold. A rewrite that the budget forces
takes the choice with the least `once / requests until the next + each`. One that it does not force
is made only if `each` falls by enough to repay `once`, and the conversation can afford `once`.
"""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from hotset.base.arrays import Floats
from hotset.core.conversation.pins import DIALOGUE, pinned
from hotset.core.planning import aging, dialogue
from hotset.core.planning.cache import TRIFLING_TOKENS
from hotset.core.planning.draft import Draft
from hotset.core.planning.frontier import Costs, Frontier, Selection
from hotset.core.planning.heat import HEAT_TOKENS
from hotset.core.planning.state import SCORED_STEPS, WindowState
from hotset.core.planning.writer import Writer, without_pointers
from hotset.core.prompt.decisions import Cause
from hotset.core.prompt.render import View, render, segment_start, without_thinking

FULL_THRESHOLD = 0.0015
"""The heat at which a page just pays for being read, when the budget forces a rewrite."""
EARLY_THRESHOLD = 0.004
"""The same before it does, in a full window. It falls with the window's share of its budget."""
AUTOMATIC_THRESHOLD = 0.0095
"""The same with no budget."""
USUAL_READ_PRICE = 0.1
HORIZON = 25
"""The requests over which a rewrite that is not forced must repay its price."""
LOW_WATER, HIGH_WATER = 0.5, 0.96
"""The most of the room above what cannot leave that a forced rewrite fills: where it has to be
rare or results go whole, and otherwise."""
LEAST_REQUESTS, SURE_GROWTH = 3, 0.2
"""Down to the low water, it leaves room for so many steps of this quantile of recent sizes."""
GROWTH_STEPS, FASTEST_GROWTH = 20, 0.03
"""As a share of the limit for each step. Faster growth is a burst, unless most steps have it."""
CUT_SHARES = (0.15, 0.3, 0.5, 0.7)
"""A rewrite may start at the beginning, or void only this much of the cached messages."""
DROPPED_THINKING_TOKENS = 100
THOUGHT_PRICE, OLD_THOUGHT_PRICE = 700, 100
"""What losing one thinking block counts as, in input tokens: in an open turn, and after it."""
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
    """The first step whose messages differ."""
    threshold: float = 0
    """The heat below which pages went."""


def rewrite_of(draft: Draft, views: Sequence[View]) -> Rewrite | None:
    """The rewrite that gives those views, less any thinking that it makes invalid."""
    old = draft.views
    changed = next((n for n, view in enumerate(views) if view is not old[n]), None)
    if changed is None:
        return None
    first = min(segment_start(old, changed), segment_start(views, changed))
    if not draft.inputs.limits.binds:
        return Rewrite(list(views), first)
    # A step's thinking comes before its results, so an edit to those alone leaves it valid.
    whole = views[first].plan.hidden or views[first].folded != old[first].folded
    return Rewrite(without_thinking(views, first if whole else first + 1), first)


def first_editable(draft: Draft) -> int:
    limits = draft.inputs.limits
    first = max(limits.floor, 1)
    if limits.binds and limits.keep_thinking:
        first = max([first, *(view.step.number + 1 for view in draft.views if view.thoughts)])
    return min(first, draft.newest)


def moving_dialogue(draft: Draft, tokens: int) -> Rewrite | None:
    """The oldest turns leave for long-term memory, until that many tokens are freed."""
    pins = pinned([view.step for view in draft.views], draft.inputs.limits.pins)
    held = {piece for piece, why in pins.items() if why not in DIALOGUE}
    first = first_editable(draft)
    views = [*draft.views[:first], *dialogue.retired(draft.views, tokens, held)[first:]]
    changed = {piece.ref for view in views if view.in_memory for piece in view.step.results}
    return rewrite_of(draft, [without_pointers(view, changed) for view in views])


def thinning(draft: Draft, room: float) -> Rewrite | None:
    """What is too old to be scored is thinned, if it takes too much of that room."""
    end = len(draft.views) - SCORED_STEPS
    if end < first_editable(draft):
        return None
    sizes = draft.prompt.sizes
    joined = sum(view.tokens for view in draft.views[end + 1 :])
    if sizes[-1] - joined - sizes[0] <= room * aging.CROWDING_SHARE:
        return None
    first, views = first_editable(draft), aging.thinned(draft.views, draft.inputs.limits, room)
    rewrite = rewrite_of(draft, [*draft.views[:first], *views[first:]])
    # Dialogue cannot be thinned, and may be all that is there.
    return rewrite if rewrite and _size(draft, rewrite) < sizes[-1] - room * 0.05 else None


def _size(draft: Draft, rewrite: Rewrite) -> int:
    return render(rewrite.views, draft.prompt).sizes[-1]


class Rewriter:
    """Sizes are those of the messages, without the tools and system text."""

    def __init__(self, draft: Draft, state: WindowState):
        self._draft, self._state = draft, state
        self._limits, self._cache = draft.inputs.limits, draft.cache
        self._size = draft.messages_size
        self.limit = draft.limit(draft.size) - draft.size + draft.messages_size

    def for_user(self) -> Rewrite | None:
        """Only what has been pinned or evicted by hand changes, and calls that are now named."""
        state, scores, pieces = self._state, self._state.scores, self._state.table.pieces
        banned = [pieces.all[n] for n in np.flatnonzero(scores.banned & state.movable)]
        pinned = [p for p in scores.pins if state.views[p.step - state.offset].edit_of(p)]
        steps = {piece.step - state.offset for piece in (*banned, *pinned)}
        steps |= set(np.flatnonzero(state.folded & ~state.may_fold & ~state.settled).tolist())
        folding = set(pieces.step[scores.banned & ~state.may_stub].tolist())
        in_place = {step for step in steps - folding if not state.folded[step]}
        selection = Selection(dict.fromkeys(banned, ()), in_place, listed=steps)
        first = first_editable(self._draft) - state.offset
        return self._written(Cause.USER, selection, {step for step in steps if step >= first})

    def if_it_pays(self, cause: Cause) -> Rewrite | None:
        cache, draft = self._cache, self._draft
        threshold = EARLY_THRESHOLD * self._size / max(self.limit, 1)
        threshold = self._automatic_threshold or threshold

        # Bringing pages back is too unsure a gain to give up a cache for. A policy that ranks whole
        # blocks does not see the new question, and would only undo its last eviction.
        has_question = self._state.scores.paged and draft.views[-1].step.opens_turn
        may_refill = cache.is_trifling and has_question
        most = max(self.limit * HIGH_WATER, self._size) if may_refill else self._size

        def net(frontier: Frontier) -> Floats:
            sizes = self._sizes(frontier)
            freed = self._size - sizes
            once = self._once(frontier) - cache.read_price * freed
            if not cache.held:
                once = self._thoughts_lost(frontier) - cache.write_price * freed
            # What the window as it stands has left out is not this rewrite's loss.
            lost = frontier.losses - self._lost_already(frontier)
            lost = lost if may_refill else np.maximum(lost, 0)
            saved = cache.read_price * (freed - HEAT_TOKENS / threshold * lost)
            affordable = once <= max(cache.credit, TRIFLING_TOKENS * may_refill)
            return np.where((sizes < most) & affordable, once - HORIZON * saved, np.inf)

        longest = self.limit if may_refill else self._size - 1
        for _ in range(ATTEMPTS if may_refill else 1):
            frontier, taken, cost = self._best(net)
            if cost >= 0 or not (rewrite := self._taking(cause, frontier, taken)):
                break
            if (excess := _size(draft, rewrite) - longest) <= 0:
                return rewrite
            most = self._sizes(frontier)[taken] - excess
        return None

    @property
    def floor(self) -> int:
        """The size of what cannot leave."""
        return int(self._sizes(self._frontiers[0])[0])

    def to_fit(self, *, thrashing: bool) -> Rewrite | None:
        """The best rewrite that leaves room below the limit."""
        floor = self.floor
        rare = self._limits.automatic or not (self._state.scores.paged or thrashing)
        room = max(self.limit - floor, 0)
        high = min(room * HIGH_WATER, room - LEAST_REQUESTS * self._steady(SURE_GROWTH))
        most = floor + max(room * LOW_WATER, 0 if rare else high)
        frontier, taken = self._best_within(most)
        aim = self._sizes(frontier)[taken]
        highest = aim + max(self.limit - aim, 0) / 3 + 1
        rewrite = self._sized(frontier, aim, highest)
        if frontier is not self._frontiers[0] and self._size_after(rewrite) > highest:
            return self._sized(self._frontiers[0], aim, highest)
        return rewrite

    def _sized(self, frontier: Frontier, aim: float, highest: float) -> Rewrite | None:
        """Near the size that is aimed at, and not above the highest unless it keeps nothing.

        Marks and rounding add to what is selected, by more than can be told beforehand. They go
        with its size, so each attempt is corrected by the proportion that the last one was out.
        """
        sizes = self._sizes(frontier)
        floor, lowest = sizes[0], aim - max(highest - aim, self.limit / 25)
        taken, fitting = frontier.taken_for(aim - floor), None
        for attempt in range(ATTEMPTS):
            rewrite = self._taking(Cause.BUDGET, frontier, taken)
            size = self._size_after(rewrite)
            if size <= highest and (size >= lowest or attempt or taken == len(sizes) - 1):
                return rewrite
            if size <= highest:
                fitting = rewrite
            elif fitting or not taken:
                return fitting or rewrite
            share = (aim - floor) / max(size - floor, 1)
            corrected = frontier.taken_for((sizes[taken] - floor) * share)
            taken = corrected if fitting else min(corrected, taken - 1)
        return self._taking(Cause.BUDGET, frontier, 0)

    def _size_after(self, rewrite: Rewrite | None) -> int:
        return _size(self._draft, rewrite) if rewrite else self._size

    def _best_within(self, most: float) -> tuple[Frontier, int]:
        """The choice for which each request would cost least, if rewrites went on like this."""
        cache = self._cache
        threshold = self._automatic_threshold or FULL_THRESHOLD
        miss_price = min(cache.read_price, USUAL_READ_PRICE) * HEAT_TOKENS / threshold

        def rate(frontier: Frontier) -> Floats:
            sizes, once = self._sizes(frontier), self._once(frontier)
            if cache.held:
                once = once + OVERDRAFT_PRICE * np.maximum(once - cache.credit, 0)
            requests = np.maximum(self.limit - sizes, 1) / self._growth
            lost = frontier.losses + self._lost_before(frontier)
            each = cache.read_price * sizes + miss_price * lost
            return np.where(sizes <= most, once / requests + each, np.inf)

        return self._best(rate)[:2]

    @property
    def _automatic_threshold(self) -> float | None:
        return AUTOMATIC_THRESHOLD if self._limits.automatic else None

    def _best(self, cost: Callable[[Frontier], Floats]) -> tuple[Frontier, int, float]:
        costs = [cost(frontier) for frontier in self._frontiers]
        best = int(np.argmin([each.min() for each in costs]))
        return self._frontiers[best], int(costs[best].argmin()), float(costs[best].min())

    def _once(self, frontier: Frontier) -> Floats:
        """What it costs to write the kept text again, and to lose the thinking in it."""
        draft = self._draft
        read = self._surviving[frontier.cut] - self._limits.head
        read = max(read, draft.views[0].step.system_tokens)
        # The newest step would have been written anyway.
        unsent = self._size + self._limits.head - self._cache.held if self._cache.held else 0
        written = np.maximum(self._sizes(frontier) - read - unsent, 0)
        price: Floats = self._cache.rewrite_price * written + self._thoughts_lost(frontier)
        return price

    def _sizes(self, frontier: Frontier) -> Floats:
        """Its sizes with all that the table does not count: older steps, and digests' frames."""
        return np.add(frontier.sizes, self._size - int(self._costs.now.sum()))

    def _lost_before(self, frontier: Frontier) -> float:
        """The worth that is missing from the steps which it leaves alone."""
        return float(self._missing[: frontier.cut].sum())

    def _lost_already(self, frontier: Frontier) -> float:
        return float(self._missing[frontier.cut :].sum())

    @cached_property
    def _missing(self) -> Floats:
        return self._frontiers[0].missing()

    def _thoughts_lost(self, frontier: Frontier) -> float:
        if not self._limits.binds:
            return 0
        views, turn = self._state.views, self._turn_start
        later = range(frontier.cut + 1, len(views))
        return sum(
            views[n].thoughts * (THOUGHT_PRICE if n >= turn else OLD_THOUGHT_PRICE) for n in later
        )

    @cached_property
    def _turn_start(self) -> int:
        views = self._state.views
        return next((n + 1 for n in reversed(range(len(views))) if views[n].step.opens_turn), 0)

    @cached_property
    def _growth(self) -> float:
        """The tokens that each request is expected to add."""
        return max(min(fmean(self._added), self.limit * FASTEST_GROWTH), self._steady(0.5), 1)

    def _steady(self, quantile: float) -> float:
        """Of the recent steps' sizes, once there are enough of them to tell."""
        return float(np.quantile(self._added, quantile)) * (len(self._added) == GROWTH_STEPS)

    @cached_property
    def _added(self) -> list[int]:
        return [v.step.tokens - v.step.system_tokens for v in self._draft.views[-GROWTH_STEPS:]]

    @cached_property
    def _costs(self) -> Costs:
        return Costs(self._state)

    @cached_property
    def _surviving(self) -> list[int]:
        """For each step of the table, the tokens still read from the cache if it is the cut."""
        surviving = self._cache.surviving(self._draft.prompt, self._state.offset)
        # An earlier change to this request may have voided more already.
        return [min(tokens, self._draft.decision.cached) for tokens in surviving]

    @cached_property
    def _frontiers(self) -> list[Frontier]:
        """One for each step that a rewrite might start at. The first can free the most."""
        state, last = self._state, len(self._state.views) - 1
        first = min(max(first_editable(self._draft) - state.offset, 1), last)
        cuts = {first}
        if self._limits.uses("late-cuts"):
            surviving, held = np.maximum.accumulate(self._surviving[first:]), self._cache.held
            levels = [held - share * (held - surviving[0]) for share in CUT_SHARES]
            usable = surviving[np.maximum(np.searchsorted(surviving, levels, "right") - 1, 0)]
            cuts |= set((first + np.searchsorted(surviving, usable)).tolist())
            if self._limits.binds and not held:
                cuts |= {max(int(last * (1 - share)), first) for share in CUT_SHARES}
        return [Frontier(state, self._costs, cut, self.limit) for cut in sorted(cuts)]

    def _taking(self, cause: Cause, frontier: Frontier, taken: int) -> Rewrite | None:
        steps = range(frontier.cut, len(self._state.views))
        rewrite = self._written(cause, frontier.select(taken), steps, frontier.cut)
        if rewrite and taken < len(frontier.heats):
            rewrite.threshold = float(frontier.heats[taken])
        return rewrite

    def _written(
        self, cause: Cause, selection: Selection, steps: Container[int], cut: int | None = None
    ) -> Rewrite | None:
        limits, state = self._limits, self._state
        drops_thinking = limits.signs_thinking and not (limits.binds or limits.keep_thinking)
        finished = self._turn_start - 1 if drops_thinking else 0
        longest_kept = 0 if limits.tiering else DROPPED_THINKING_TOKENS
        views = Writer(state, selection, _WHY[cause], finished, longest_kept).write(steps, cut)
        return rewrite_of(self._draft, [*self._draft.views[: state.offset], *views])
