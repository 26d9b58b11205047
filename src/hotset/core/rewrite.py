"""One batch of evictions: what goes, and from which step on the prompt is rewritten."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import inf

from msgspec.structs import replace

from hotset.core import feedback
from hotset.core.cache import PromptCache
from hotset.core.draft import Drafter
from hotset.core.history import Piece
from hotset.core.pins import EVICT, pinned
from hotset.core.records import Cause, Miss
from hotset.core.render import View, size_of
from hotset.core.survey import Part, Survey, select
from hotset.core.terms import Terms

BREAK_EVEN = 0.02
"""The heat at which a token's use just pays for reading it at a tenth of the input price."""
HORIZON = 20
"""The requests over which a rewrite must pay for itself."""
LOW_WATER = 0.5
THRASHING_WATER = 0.8
"""Shares of the room above what cannot leave, that a forced rewrite fills."""
CONTENT_SHARE = 0.35
"""Of that filling, the least that goes to content and not to stubs and manifest lines."""
THOUGHT_PRICE = 300
"""What losing one thinking block counts as, in input tokens."""
PINNED_AT_MISSES = 2
FRESH_STEPS = 2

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
    gain: float


class Rewriter:
    def __init__(
        self, views: Sequence[View], terms: Terms, cache: PromptCache, misses: Sequence[Miss]
    ):
        self.views, self.terms, self.cache = views, terms, cache
        self.thrashing = feedback.is_thrashing(misses, len(views) - 1)
        self.pins = pinned((view.step for view in views), terms.pins)
        kept = {*self.pins, *views[-1].step.pieces}
        kept.update(piece for view in views[: terms.floor] for piece in view.step.pieces)
        promoted = feedback.promoted(misses, views)
        self.survey = Survey(views, kept, promoted)
        self.parts = self._weighed(promoted)
        self.break_even = BREAK_EVEN * min(cache.read_price, 0.3) / 0.1

    def _weighed(self, promoted: Mapping[Piece, int]) -> list[Part]:
        refs, now = self.terms.pins.refs, self.survey.now
        parts = [
            p for p in self.survey.weighed(self.terms.policy) if refs.get(p.piece.ref) != EVICT
        ]
        # When more is pinned than fits, the same few must stay: by turns, every one would miss.
        held = [piece for piece, misses in promoted.items() if misses >= PINNED_AT_MISSES]
        rank = {piece: 3 + len(held) - index for index, piece in enumerate(held)}
        for part in parts:
            age = now - part.piece.step
            if part.piece in rank and part.page:
                part.heat = rank[part.piece]
            elif age < FRESH_STEPS:
                part.heat += 1
            elif part.piece in promoted:
                part.heat += 1 / age
        return sorted(parts, key=lambda part: -part.heat)

    def for_user(self) -> Rewrite | None:
        """Only what the user has pinned or evicted changes."""
        refs = self.terms.pins.refs
        drafted = self._draft(Cause.USER, inf, 0)[0]
        steered = [
            any(
                p in self.pins if old.edit_of(p) else refs.get(p.ref) == EVICT
                for p in old.step.pieces
            )
            or any(edit.borrows for edit in old.plan.edits.values())
            for old in self.views
        ]
        views = [d if s else old for old, d, s in zip(self.views, drafted, steered, strict=True)]
        changed = [n for n, old in enumerate(self.views) if views[n] is not old]
        return Rewrite(self._from(views, changed[0]), changed[0], 0) if changed else None

    def if_it_pays(self, cause: Cause) -> Rewrite | None:
        best = self._best_cut(*self._draft(cause, inf, self.break_even), needed=1)
        return best if best and best.gain > 0 else None

    def to_fit(self, limit: int) -> tuple[Rewrite | None, int]:
        """The best rewrite that leaves room below the limit, and the size of what cannot leave."""
        last = len(self.views)
        floor = size_of(self._draft(Cause.BUDGET, 0, 0, True, last)[0])
        room = max(limit - floor, 0)
        target = floor + room * (THRASHING_WATER if self.thrashing else LOW_WATER)
        for squeeze, forget in [(False, 0), *((True, last * n // 4) for n in range(5))]:
            skeleton = size_of(self._draft(Cause.BUDGET, 0, 0, squeeze, forget)[0])
            if target - skeleton >= (target - floor) * CONTENT_SHARE:
                break
        allowance, coldest = target - skeleton, 0 if self.thrashing else self.break_even
        for share in (1, 1, 0.5, 0):
            drafted, loss = self._draft(Cause.BUDGET, allowance * share, coldest, squeeze, forget)
            excess = size_of(drafted) - target
            if excess <= room / 20:
                break
            allowance -= excess
        ceiling = max(target + (limit - target) / 2, size_of(drafted))
        needed = min(size_of(self.views) - ceiling, self._freed(drafted)[0])
        return self._best_cut(drafted, loss, needed), floor

    def _draft(
        self, cause: Cause, allowance: float, coldest: float, squeeze: bool = False, forget: int = 0
    ) -> tuple[list[View], Mapping[int, float]]:
        selection = select(self.survey, self.parts, allowance, coldest)
        drafter = Drafter(self.survey, selection, self.pins, _WHY[cause], squeeze, forget)
        first = self._first_editable()
        return [*self.views[:first], *drafter.draft(self.views[first:])], selection.loss

    def _first_editable(self) -> int:
        first = max(self.terms.floor, 1)
        if self.terms.binds and self.terms.keep_thinking:
            thinking = [view.step.number for view in self.views if view.thoughts]
            first = max([first, *(step + 1 for step in thinking)])
        return min(first, len(self.views) - 1)

    def _freed(self, drafted: Sequence[View]) -> list[int]:
        """For each step, the tokens freed from there on."""
        pairs = zip(reversed(self.views), reversed(drafted), strict=True)
        return list(accumulate(old.tokens - new.tokens for old, new in pairs))[::-1]

    def _best_cut(
        self, drafted: list[View], loss: Mapping[int, float], needed: float
    ) -> Rewrite | None:
        cache, freed = self.cache, self._freed(drafted)
        read, write, surviving = cache.read_price, cache.write_price, cache.surviving(self.views)
        best: tuple[float, int] | None = None
        lost = thoughts = 0.0
        for step in reversed(range(1, len(drafted))):
            old, new = self.views[step], drafted[step]
            thoughts += old.thoughts if self.terms.binds else old.thoughts - new.thoughts
            if new is old:
                continue
            lost += loss[step] / self.break_even
            saving = HORIZON * read * (freed[step] - lost) + write * freed[step]
            price = (write - read) * (cache.held - surviving[step]) + THOUGHT_PRICE * thoughts
            if freed[step] >= needed and (best is None or saving - price > best[0]):
                best = (saving - price, step)
        return best and Rewrite(self._from(drafted, best[1]), best[1], best[0])

    def _from(self, drafted: Sequence[View], first: int) -> list[View]:
        views = [*self.views[:first], *drafted[first:]]
        if not self.terms.binds:
            return views
        # A step's thinking comes before its results, so an edit to those alone leaves it valid.
        expanded = drafted[first].plan.detour or drafted[first].folded != self.views[first].folded
        return without_thinking(views, first if expanded else first + 1)


def without_thinking(views: Sequence[View], first: int) -> list[View]:
    return [
        view.under(replace(view.plan, shed=True)) if n >= first and view.thoughts else view
        for n, view in enumerate(views)
    ]
