"""All that competes for room, in order of heat.

A part is a page, a name, a step's trail (its lines in the manifest), or a step's standing in place
as it happened. A part's value is the chance of a miss that it averts.
"""

import numpy as np

from hotset.core.arrays import Floats, Mask, most, total
from hotset.core.costs import Costs
from hotset.core.heat import HEAT_TOKENS
from hotset.core.survey import Survey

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

    def __init__(self, survey: Survey, limit: int):
        self.survey, self.costs = survey, Costs(survey)
        table, weighing = survey.table, survey.weighing
        standing, trail = self._rounds(limit)
        pages, names = self._pages(), self._names(trail)
        pages_allowed = (survey.movable & ~weighing.banned)[table.pages.piece]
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
        if not weighing.fine:
            self.rungs[self.page_rank[~table.pages.closes]] = False
            self.rungs[[0, -1]] = True

    def _rounds(self, limit: int) -> tuple[Floats, Floats]:
        """For each step, the heat of its standing and of its trail."""
        survey, costs = self.survey, self.costs
        pieces, pages, weighing = survey.table.pieces, survey.table.pages, survey.weighing
        steps = len(survey.views)
        age = np.arange(steps)[::-1]

        may_trail = survey.may_fold & ~np.array([view.plan.sparse for view in survey.views])
        self.trail_value = TRAIL_VALUE * (1 + TRAIL_STEPS / (TRAIL_STEPS + age)) * may_trail
        trail = HEAT_TOKENS * self.trail_value / np.maximum(costs.trails, 1)
        reserve = max(limit - costs.least.sum(), 0) * (
            TRAIL_SHARE if weighing.fine else SKELETON_SHARE
        )
        sure = _newest_within(costs.trails, may_trail, reserve)
        trail[sure], self.trail_value[sure] = 1, costs.trails[sure] / HEAT_TOKENS

        may_stand = survey.may_fold & ~survey.folded
        may_stand[pieces.step[weighing.banned & survey.bound]] = False
        lately = 1 + (STANDING_STEPS / np.maximum(age, 1)) ** 2
        self.standing_value = (STANDING_VALUE + THOUGHT_VALUE * costs.thinks) * lately * may_stand
        tokens = costs.standing + total(pieces.step, pieces.tokens * survey.bound, steps)
        standing = HEAT_TOKENS * self.standing_value / tokens
        if not weighing.fine:
            small = may_stand & (tokens < SMALL_ROUND)
            sure = _newest_within(tokens, small, reserve - costs.trails @ may_trail)
            standing[sure], self.standing_value[sure] = 1, tokens[sure] / HEAT_TOKENS
            calls = most(pages.step, weighing.heat * survey.bound[pages.piece], steps)
            standing = np.maximum(standing, calls)
        # What yields only to the budget is to be read where it was.
        hottest = most(pages.step, weighing.heat * survey.may_stub[pages.piece], steps)
        return np.where(hottest > 1, hottest, standing) * may_stand, trail

    def _pages(self) -> Floats:
        table, weighing = self.survey.table, self.survey.weighing
        rows, pages, heat, tokens = table.rows, table.pages, weighing.heat, table.page_tokens
        self.line = rows.line if weighing.fine else np.arange(rows.count)
        """For each row, the id that it shares with those that can stand in for it."""
        counted = rows.weight > 0 if weighing.fine else np.ones(rows.count, bool)
        lines = np.where((pages.lines > 0) & weighing.fine, pages.lines, pages.rows)
        each = np.minimum(heat, 1) * tokens / HEAT_TOKENS / lines
        self.line_value = most(self.line, each[rows.page] * counted, rows.count)
        return np.where((heat < 1) & weighing.fine, heat * tokens / (tokens + PAGE_MARKS), heat)

    def _names(self, trail: Floats) -> Floats:
        """A name is listed under the newest piece that has it, whose heading takes room too."""
        survey, headings, heat = self.survey, self.costs.headings, self.survey.weighing.name_heat
        pieces, words, size = survey.table.pieces, survey.table.words, survey.table.pieces.count
        self.names, self.name_tokens = (
            words.distinct_names[: len(heat)],
            words.name_tokens[: len(heat)],
        )
        self.name_value = heat * self.name_tokens / HEAT_TOKENS
        held = words.names[survey.movable[words.piece[words.names]]]
        piece = most(words.word[held], words.piece[held], words.count)[self.names]
        better = heat > most(piece, heat, size)[piece] / 4
        tokens = 1 + headings + headings[pieces.exchange] * (trail[pieces.step] < 1)
        tokens = tokens + total(piece, self.name_tokens * better, size)
        outline = HEAT_TOKENS * total(piece, self.name_value * better, size) / tokens
        best_page = most(survey.table.pages.piece, survey.weighing.heat, size)
        return heat.clip(max=np.maximum(outline, best_page)[piece])


def _newest_within(costs: Floats, eligible: Mask, room: float) -> Mask:
    return eligible & (np.cumsum((costs * eligible)[::-1])[::-1] <= room)
