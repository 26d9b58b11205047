"""One batch of evictions: what goes, and from which step on the prompt is rewritten."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import inf

from msgspec.structs import replace

from hotset.core import dialogue, feedback
from hotset.core.cache import PromptCache
from hotset.core.dialogue import is_in_memory
from hotset.core.draft import Drafter, without_pointers
from hotset.core.history import Piece, Voice
from hotset.core.pins import DIALOGUE, EVICT, pinned
from hotset.core.policy import Source
from hotset.core.records import Cause, Miss
from hotset.core.render import View, size_of
from hotset.core.selection import select
from hotset.core.survey import Part, PartPolicy, Survey
from hotset.core.terms import Terms

BREAK_EVEN = 0.002
"""The heat at which a token's use just pays for reading it at a tenth of the input price."""
HORIZON = 20
"""The requests over which a rewrite must pay for itself."""
LOW_WATER, HIGH_WATER = 0.5, 0.9
"""Shares of the room above what cannot leave. A forced rewrite fills it to between the two."""
RETURN_DISCOUNT = 0.7
"""What has left must be that much hotter to come back, or it would come and go."""
GROWTH_STEPS = 10
SLACK_PRICE, BINDING_SLACK_PRICE = 1, 3
MARK_OVERHEAD = 1.1
LEAST_WATER = 0.4
SHED_TOKENS = 100
IN_HAND_HEAT = 0.01
SKELETON_SHARE = 0.2
"""The most of that room that stubs and manifest lines take before they are squeezed."""
THOUGHT_PRICE = 1200
"""What losing one thinking block counts as, in input tokens."""
PINNED_AT_MISSES = 2
FRESH_HEAT, PROMOTED_HEAT, FRESH_DECAY = 0.02, 4, 0.7
"""Above a heat of 1 a page yields only to the budget: what was missed does, for four steps."""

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
        self,
        views: Sequence[View],
        terms: Terms,
        cache: PromptCache,
        misses: Sequence[Miss],
        wanted: Collection[Piece] = (),
    ):
        self.views, self.terms, self.cache = views, terms, cache
        self.thrashing = feedback.is_thrashing(misses, len(views) - 1)
        self.pins = pinned((view.step for view in views), terms.pins)
        kept = {*self.pins, *views[-1].step.pieces}
        kept.update(piece for view in views[: terms.floor] for piece in view.step.pieces)
        promoted = feedback.promoted(misses, views)
        self.survey = Survey(
            views, kept, promoted, fine=isinstance(terms.policy, PartPolicy), wanted=wanted
        )
        self.parts = self._weighed(promoted)
        self.break_even = BREAK_EVEN * min(cache.read_price, 0.3) / 0.1

    def _weighed(self, promoted: Mapping[Piece, int]) -> list[Part]:
        refs, now = self.terms.pins.refs, self.survey.now
        parts = [
            p for p in self.survey.weighed(self.terms.policy) if refs.get(p.piece.ref) != EVICT
        ]
        # When more is pinned than fits, the same few must stay: by turns, every one would miss.
        held = [piece for piece, misses in promoted.items() if misses >= PINNED_AT_MISSES]
        rank = {piece: PROMOTED_HEAT + 2 + len(held) - index for index, piece in enumerate(held)}
        tiering, turns = self.terms.tiering, sorted(set(self.survey.activity.turns))
        due = (
            turns[-tiering.results_after - 1 :][0]
            if tiering and len(turns) > tiering.results_after
            else -1
        )
        # Where rewrites cost thinking, the room that this takes brings too many of them.
        in_hand = 0 if self.terms.binds else IN_HAND_HEAT
        latest = next((v.step.results for v in reversed(self.views) if v.step.results), [])
        for part in parts:
            age = now - part.piece.step
            if (
                part.page
                and part.piece.voice is Voice.RESULT
                and part.piece.action.source is Source.READ
            ):
                # A file that is being worked on is read over, though little of it is ever quoted.
                idle = now - self.survey.last_touched(part.piece)
                part.heat += in_hand * FRESH_DECAY**idle if idle < age else 0
            if part.piece in rank and part.page:
                part.heat = rank[part.piece]
            elif part.piece.step <= due and part.piece.voice is Voice.RESULT and part.page:
                part.heat = 0
            elif part.absent:
                part.heat *= RETURN_DISCOUNT
            elif part.page and part.piece in latest:
                # Dialogue has followed, but no newer result: the talk is likely to be about this.
                part.heat += PROMOTED_HEAT if part.piece.tokens < self.terms.budget / 2 else 0
            else:
                # What the model has only just read, it is likely still to be reasoning about.
                fresh = PROMOTED_HEAT if part.piece in promoted else FRESH_HEAT
                part.heat += fresh * FRESH_DECAY ** (age - 1) if part.page else 0
        return sorted(parts, key=lambda part: (-part.heat, -part.piece.step))

    def retire_dialogue(self, tokens: int) -> Rewrite | None:
        held = {piece for piece, why in self.pins.items() if why not in DIALOGUE}
        first = self._first_editable()
        drafted = [*self.views[:first], *dialogue.retired(self.views, tokens, held)[first:]]
        changed = {p.ref for v in drafted for p in v.step.results if is_in_memory(v)}
        return self._rewrite([without_pointers(view, changed) for view in drafted])

    def _rewrite(self, views: Sequence[View]) -> Rewrite | None:
        first = next((n for n, old in enumerate(self.views) if views[n] is not old), None)
        return None if first is None else Rewrite(self._from(views, first), first, 0)

    def for_user(self) -> Rewrite | None:
        """Only what the user has pinned or evicted changes."""
        refs = self.terms.pins.refs

        def steered(view: View) -> bool:
            return any(
                refs.get(p.ref) == EVICT or (p in self.pins and view.edit_of(p))
                for p in view.step.pieces
            )

        return self._rewrite(self._draft(Cause.USER, lambda taken: 0, only=steered)[0])

    def if_it_pays(self, cause: Cause, fullness: float) -> Rewrite | None:
        """Far from the budget, little is at stake but money, so only the very cold goes."""
        price = self.break_even * fullness
        drafted, loss, _ = self._draft(cause, lambda taken: price)
        best = self._best_cut(drafted, loss, needed=1)
        resent = size_of(best.views[best.first :]) if best and self.cache.held else 0
        return best if best and best.gain > 0 and resent <= self.cache.affordable else None

    def to_fit(self, limit: int) -> tuple[Rewrite | None, int]:
        """The best rewrite that leaves room below the limit, and the size of what cannot leave."""
        last = len(self.views)

        def bare(squeeze: bool, forget: int) -> int:
            return size_of(self._draft(Cause.BUDGET, None, squeeze, forget)[0])

        floor = bare(True, last)
        room = max(limit - floor, 0)
        for squeeze, forget in [(False, 0), *((True, last * n // 4) for n in range(5))]:
            skeleton = floor if forget == last else bare(squeeze, forget)
            if skeleton - floor <= room * SKELETON_SHARE:
                break
        most = floor + room * (HIGH_WATER if self.survey.fine or self.thrashing else LOW_WATER)
        if not (self.thrashing or (self.parts and self.parts[0].heat > 1 and self.survey.fine)):
            affordable = self.cache.affordable + self.views[0].step.system_tokens
            most = min(most, max(affordable, floor + room * LEAST_WATER))
        overhead = MARK_OVERHEAD
        for attempt in range(5):
            price = self._price(skeleton, overhead, most, limit) if attempt < 4 else None
            drafted, loss, taken = self._draft(Cause.BUDGET, price, squeeze, forget)
            size = size_of(drafted)
            # Marks and rounding add to what was selected, by more than can be told beforehand.
            error = size - skeleton - taken * overhead
            if not taken or (size <= most + room / 30 and (attempt or error > -room / 20)):
                break
            overhead = max((size - skeleton) / taken * (1 + attempt / 10), 0.5)
        needed = min(size_of(self.views) - (size + (limit - size) / 3), self._freed(drafted)[0])
        return self._best_cut(drafted, loss, needed), floor

    def _price(
        self, skeleton: int, overhead: float, most: float, limit: int
    ) -> Callable[[float], float]:
        """Each token kept must also pay for bringing the next rewrite nearer."""
        recent = self.views[-GROWTH_STEPS:]
        growth = sum(view.step.tokens - view.step.system_tokens for view in recent) / len(recent)
        weight = BINDING_SLACK_PRICE if self.terms.binds else SLACK_PRICE
        again = (self.cache.write_price / self.cache.read_price - 1) * growth * weight

        system = self.views[0].step.system_tokens

        def price(taken: float) -> float:
            size = skeleton + taken * overhead
            if size > most or size >= limit:
                return inf
            return min(self.break_even * (1 + again * (size - system) / (limit - size) ** 2), 1)

        return price

    def _draft(
        self,
        cause: Cause,
        price: Callable[[float], float] | None,
        squeeze: bool = False,
        forget: int = 0,
        only: Callable[[View], bool] = lambda view: True,
    ) -> tuple[list[View], Mapping[int, float], float]:
        """With no price, nothing is kept that could go."""
        survey, terms = self.survey, self.terms
        selection = select(survey, self.parts, price or (lambda taken: inf))
        sheds = terms.signs_thinking and not (terms.binds or terms.keep_thinking)
        finished = max(survey.activity.turns, default=0) if sheds else 0
        drafter = Drafter(
            survey,
            selection,
            self.pins,
            _WHY[cause],
            squeeze,
            forget,
            only,
            finished,
            0 if terms.tiering else SHED_TOKENS,
        )
        first = self._first_editable()
        return (
            [*self.views[:first], *drafter.draft(self.views[first:])],
            selection.loss,
            selection.tokens,
        )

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
            thoughts += old.thoughts * self.terms.binds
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
