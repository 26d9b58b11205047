"""All that competes for room, in order of heat.

A part is a page, a name, a step's trail (its lines in the manifest), or a step's standing in place
as it happened. A part's value is the chance of a miss that it averts.
"""

import numpy as np

from hotset.base.arrays import Floats, Mask, most, total
from hotset.core.planning.costs import Costs
from hotset.core.planning.heat import HEAT_TOKENS
from hotset.core.planning.state import WindowState

STANDING_VALUE, THOUGHT_VALUE, TRAIL_VALUE = 0.0015, 0.0005, 0.0005
"""A round reads better as it happened, with its thinking, and a trail shows the way back."""
STANDING_STEPS, TRAIL_STEPS = 4, 20
"""The ages up to which those are worth much more."""
TRAIL_SHARE, SKELETON_SHARE = 0.05, 0.2
"""Of the room, what the newest trails are sure of; and with stubs, where results go whole."""
SMALL_ROUND = 400
PAGE_MARKS = 10


class Parts:
    """A part's rank is its place in the order, or `never`."""

    def __init__(self, state: WindowState, limit: int):
        self.state, self.costs = state, Costs(state)
        table, scores = state.table, state.scores
        standing, trail = self._rounds(limit)
        pages, names = self._pages(), self._names(trail)
        pages_allowed = (state.movable & ~scores.banned)[table.pages.piece]
        heat = np.concatenate([standing, trail, pages * pages_allowed, names])
        # Of equals the newest goes first, and a piece's pages stay together.
        order = len(heat) - 1 - np.argsort(-heat[::-1], kind="stable")
        self.heat, self.never = heat[order], len(heat)
        ranks = np.empty(len(heat), np.int64)
        ranks[order] = np.arange(len(heat))
        ranks[heat <= 0] = self.never
        edges = np.cumsum([len(standing), len(trail), len(pages)])
        self.standing_rank, self.trail_rank, self.page_rank, self.name_rank = np.split(ranks, edges)
        self.rungs = np.ones(self.never + 1, bool)
        """The numbers of parts that may be taken: where results go whole, none that splits one."""
        if not scores.paged:
            self.rungs[self.page_rank[~table.pages.closes]] = False
            self.rungs[[0, -1]] = True

    def _rounds(self, limit: int) -> tuple[Floats, Floats]:
        """For each step, the heat of its standing and of its trail."""
        state, costs = self.state, self.costs
        pieces, pages, scores = state.table.pieces, state.table.pages, state.scores
        steps = len(state.views)
        age = np.arange(steps)[::-1]

        may_trail = state.may_fold & ~np.array([view.plan.sparse for view in state.views])
        self.trail_value = TRAIL_VALUE * (1 + TRAIL_STEPS / (TRAIL_STEPS + age)) * may_trail
        trail = HEAT_TOKENS * self.trail_value / np.maximum(costs.trails, 1)
        reserve = max(limit - costs.least.sum(), 0) * (
            TRAIL_SHARE if scores.paged else SKELETON_SHARE
        )
        sure = _newest_within(costs.trails, may_trail, reserve)
        trail[sure], self.trail_value[sure] = 1, costs.trails[sure] / HEAT_TOKENS

        may_stand = state.may_fold & ~state.folded
        may_stand[pieces.step[scores.banned & state.bound]] = False
        lately = 1 + (STANDING_STEPS / np.maximum(age, 1)) ** 2
        self.standing_value = (STANDING_VALUE + THOUGHT_VALUE * costs.thinks) * lately * may_stand
        tokens = costs.standing + total(pieces.step, pieces.tokens * state.bound, steps)
        standing = HEAT_TOKENS * self.standing_value / tokens
        if not scores.paged:
            small = may_stand & (tokens < SMALL_ROUND)
            sure = _newest_within(tokens, small, reserve - costs.trails @ may_trail)
            standing[sure], self.standing_value[sure] = 1, tokens[sure] / HEAT_TOKENS
            calls = most(pages.step, scores.heat * state.bound[pages.piece], steps)
            standing = np.maximum(standing, calls)
        # What yields only to the budget is to be read where it was.
        hottest = most(pages.step, scores.heat * state.may_stub[pages.piece], steps)
        return np.where(hottest > 1, hottest, standing) * may_stand, trail

    def _pages(self) -> Floats:
        table, scores = self.state.table, self.state.scores
        rows, pages, heat, tokens = table.rows, table.pages, scores.heat, table.page_tokens
        self.line = rows.line if scores.paged else np.arange(rows.count)
        """For each row, the id that it shares with those that can stand in for it."""
        counted = rows.weight > 0 if scores.paged else np.ones(rows.count, bool)
        lines = np.where((pages.lines > 0) & scores.paged, pages.lines, pages.rows)
        each = np.minimum(heat, 1) * tokens / HEAT_TOKENS / lines
        self.line_value = most(self.line, each[rows.page] * counted, rows.count)
        return np.where((heat < 1) & scores.paged, heat * tokens / (tokens + PAGE_MARKS), heat)

    def _names(self, trail: Floats) -> Floats:
        """A name is listed under the newest piece that has it, whose heading takes room too."""
        state, headings, heat = self.state, self.costs.headings, self.state.scores.name_heat
        pieces, words, size = state.table.pieces, state.table.words, state.table.pieces.count
        self.names, self.name_tokens = (
            words.distinct_names[: len(heat)],
            words.name_tokens[: len(heat)],
        )
        self.name_value = heat * self.name_tokens / HEAT_TOKENS
        held = words.names[state.movable[words.piece[words.names]]]
        piece = most(words.word[held], words.piece[held], words.count)[self.names]
        better = heat > most(piece, heat, size)[piece] / 4
        tokens = 1 + headings + headings[pieces.exchange] * (trail[pieces.step] < 1)
        tokens = tokens + total(piece, self.name_tokens * better, size)
        outline = HEAT_TOKENS * total(piece, self.name_value * better, size) / tokens
        best_page = most(state.table.pages.piece, state.scores.heat, size)
        return heat.clip(max=np.maximum(outline, best_page)[piece])


def _newest_within(costs: Floats, eligible: Mask, room: float) -> Mask:
    return eligible & (np.cumsum((costs * eligible)[::-1])[::-1] <= room)
