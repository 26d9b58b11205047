"""The best window of each size, for a rewrite that starts at one step.

Three kinds of thing compete for room:

- a **page** of a call, a reply or a result;
- a step's **entry** in a digest, which has its calls' lines and outcomes;
- a step's staying **in place**, as it happened.

Each has a heat, which is its worth for each token. A page needs its heading, which is as hot as
the page. It also needs its step's entry, whose tokens the step's hottest pages share. Taking them
hottest first gives, for each number taken, the window's size and its worth.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from hotset.base.arrays import Floats, Ints, Mask, marked, most, total
from hotset.base.text import Span, merge_spans
from hotset.core.content.plain import Part
from hotset.core.conversation.history import Piece, Voice
from hotset.core.planning.heat import HEAT_TOKENS
from hotset.core.planning.state import WindowState

STUB_TOKENS, CALL_TOKENS, RESULT_TOKENS, GAP_TOKENS, FRAME_TOKENS = 40, 12, 7, 3, 40
"""The marks: a stub, a call and a result in a digest, a gap, and a digest's own call and frame."""
ID_TOKENS = 7

ENTRY_HEAT, LOOKING_HEAT = 0.12, 0.02
"""Of the entry for a step that changed something or failed, and for any other."""
NEWEST_ENTRY_HEAT = 1
"""Whatever a recent step did, a model that finds no trace of it does it again."""
ENTRY_SHARE = 0.3
"""Of the room, what the newest entries have at those heats. Older ones cool with their age."""
ID_ENTRY_HEAT, LEAST_ID_ROOM = 0.4, 1_000
"""The same of entries that name ids. Those take few tokens, and a call cannot do without them."""
IN_PLACE_WORTH, IN_PLACE_DECAY = 0.1, 0.72
"""A model goes on from its newest calls, and writes calls as text if it sees none."""
FIRST_CALL_WORTH = 0.02
"""A turn's first call shows that its work was done by calls, and its result takes the digest."""
SMALL_ROUND = 400
SHARING_ROUNDS = 4
PAGE_MARKS = 8
"""The tokens that a page is likely to add in marks for gaps."""


@dataclass
class Selection:
    """A piece that has no entry in `spans` is left as it is. Steps are the table's."""

    spans: dict[Piece, tuple[Span, ...]]
    in_place: set[int]
    listed: set[int]


class Costs:
    """What each thing takes of the window in tokens, reckoned without writing the prompt out."""

    def __init__(self, state: WindowState):
        table, views = state.table, state.views
        pieces, pages, steps = table.pieces, table.pages, len(views)
        result = pieces.said_by(Voice.RESULT)
        lean = np.maximum(total(pages.piece, table.page_tokens, pieces.count), 1)
        with_margins = np.where(state.scores.exact & result, pieces.tokens / lean, 1)
        self.pages = table.page_tokens * with_margins[pages.piece] + GAP_TOKENS
        self.in_entry = pages.are(Part.SUBJECT, Part.OUTCOME) & state.movable[pages.piece]
        marks = np.where(
            result, RESULT_TOKENS * state.may_stub, CALL_TOKENS * ~pieces.said_by(Voice.REPLY)
        )
        marks = total(pieces.step, marks * state.movable, steps)
        ids = ID_TOKENS * total(pieces.step, pieces.ids * state.may_stub, steps)
        self.entries = marks + ids + total(pages.step, self.pages * self.in_entry, steps)

        thinking = np.array([view.step.thought_tokens if view.thoughts else 0 for view in views])
        stubs = STUB_TOKENS * total(pieces.step, state.may_stub, steps)
        said = total(pieces.step, pieces.tokens * state.bound, steps)
        listed = total(pages.step, self.pages * (self.in_entry & state.bound[pages.piece]), steps)
        self.in_place = np.maximum(said + thinking + stubs - marks - listed, 1)
        """What staying in place adds to a step's entry."""

        self.now = np.array([view.tokens for view in views])
        whole = np.array([view.whole_tokens for view in views])
        thought = np.array([step.thought_tokens for step in table.steps])
        staying = whole - thought - total(pieces.step, pieces.tokens * state.movable, steps)
        staying = staying + np.where(
            state.may_fold, FRAME_TOKENS * state.opens, thinking + stubs - marks
        )
        self.least = np.where(state.settled, self.now, np.clip(staying, 0, self.now))
        """Each step with nothing of it taken."""


def shared_heat(heat: Floats, tokens: Floats, of: Ints, heats: Floats, sizes: Floats) -> Floats:
    """The heat of each entry together with the hottest of the things that need it.

    Those are given as the entry that each is `of`, with their `heats` and `sizes`.
    """
    worth, shared = heat * tokens, heat
    for _ in range(SHARING_ROUNDS):
        taken = sizes * (heats > shared[of])
        size = tokens + total(of, taken, len(heat))
        shared = (worth + total(of, taken * heats, len(heat))) / np.maximum(size, 1e-9)
    # What yields only to the budget does so whatever its entry costs.
    held = most(of, heats * (heats > 1), len(heat))
    hottest: Floats = np.max([shared, heat, held], axis=0)
    return hottest


class Frontier:
    """The steps before `cut` stay as they are."""

    def __init__(self, state: WindowState, costs: Costs, cut: int, room: float):
        """`room` is the most that the messages may take."""
        self.state, self.costs, self.cut = state, costs, cut
        table, steps = state.table, len(state.views)
        pages = table.pages
        self._in_play = (np.arange(steps) >= cut) & ~state.settled
        self._open = state.movable & self._in_play[table.pieces.step]
        listed = self._entry_heat(room)
        in_place = self._heat_in_place(listed)
        own = self._own_heat(in_place)
        page = own.copy()
        np.maximum.at(page, pages.heading, own)
        page[costs.in_entry] = 0

        # A call that stays in place has its pages with it.
        bound = state.bound[pages.piece]
        comes_first = page > in_place[pages.step]
        paid = costs.pages * (~bound | comes_first)
        rest = costs.in_place - total(
            pages.step, costs.pages * (bound & comes_first & (page > 0)), steps
        )
        tokens = np.concatenate([costs.entries, np.maximum(rest, 0), paid])
        worths = [listed * costs.entries, in_place * costs.in_place, own * table.page_tokens]
        self._page_worth = worths[-1] / HEAT_TOKENS
        needing = np.concatenate([np.arange(steps), pages.step])
        wanted = np.concatenate([in_place, page])
        if state.scores.paged:
            entry = shared_heat(listed, costs.entries, needing, wanted, tokens[steps:])
        else:
            entry = np.maximum(listed, most(needing, wanted, steps))
        heat = np.concatenate([entry, np.minimum(wanted, entry[needing])])
        # Of equals an entry comes before what needs it, and otherwise the newest comes first.
        age = np.concatenate([np.arange(steps), needing])
        order = np.lexsort((-np.concatenate([np.full(steps, np.inf), wanted]), -age, -heat))
        self._order = order = order[heat[order] > 0]
        self.heats: Floats = heat[order]
        floor = costs.now[:cut].sum() + costs.least[cut:].sum()
        self.sizes: Floats = floor + np.concatenate([[0], np.cumsum(tokens[order])])
        worth = np.concatenate(worths)[order] / HEAT_TOKENS
        self.losses: Floats = worth.sum() - np.concatenate([[0], np.cumsum(worth)])
        """For each number taken, the worth of what it could have taken as well."""

    def _heat_in_place(self, listed: Floats) -> Floats:
        state, costs, pieces, pages = (
            self.state,
            self.costs,
            self.state.table.pieces,
            self.state.table.pages,
        )
        steps = len(state.views)
        worth = IN_PLACE_WORTH * IN_PLACE_DECAY ** np.arange(steps)[::-1]
        begins = state.opens | (np.arange(steps) == self.cut)
        heat = np.minimum(HEAT_TOKENS * (worth + FIRST_CALL_WORTH * begins) / costs.in_place, 1)
        if not state.scores.paged:
            # Where results go whole, a small round is its own best stub.
            calls = most(pages.step, state.scores.heat * state.bound[pages.piece], steps)
            heat = np.maximum(heat, np.where(costs.in_place < SMALL_ROUND, listed, calls))
        # What yields only to the budget is to be read where it was.
        hottest = most(pages.step, state.scores.heat * state.may_stub[pages.piece], steps)
        heat = np.where(hottest > 1, hottest, heat)
        heat[pieces.step[state.scores.banned & state.bound]] = 0
        return np.where(self._in_play & state.may_fold & ~state.folded, heat, 0)

    def _entry_heat(self, room: float) -> Floats:
        state, pieces = self.state, self.state.table.pieces
        steps = len(state.views)
        lasting = pieces.failed | (pieces.changes & ~pieces.asked_again)
        heat = np.where(marked(pieces.step[lasting], steps), ENTRY_HEAT, LOOKING_HEAT)
        has_ids = marked(pieces.step[(pieces.ids > 0) & ~pieces.asked_again], steps)
        heat[has_ids] = ID_ENTRY_HEAT
        heat = np.maximum(heat, NEWEST_ENTRY_HEAT * IN_PLACE_DECAY ** np.arange(steps)[::-1])
        if not state.scores.paged:
            # Such a policy spreads its heats up to 1, and knows nothing of entries.
            heat = np.ones(steps)
        newer = np.cumsum(self.costs.entries[::-1])[::-1]
        share = max(room - self.costs.least.sum(), 1) * ENTRY_SHARE
        share = np.maximum(share, LEAST_ID_ROOM * has_ids)
        heat = heat * np.minimum(share / np.maximum(newer, 1), 1) ** 3
        pages = state.table.pages
        worth = np.minimum(state.scores.chance, 1) * state.table.page_tokens * self.costs.in_entry
        heat = np.minimum(
            heat + total(pages.step, worth, steps) / np.maximum(self.costs.entries, 1), 1
        )
        # A call that has to stay keeps its outcome for as long as anything is kept.
        return np.where(self._in_play, np.where(state.may_fold, heat, 1), 0)

    def _own_heat(self, in_place: Floats) -> Floats:
        """Each page's heat for itself, less for the share of it that is shown elsewhere."""
        state, scores = self.state, self.state.scores
        pages, rows = state.table.pages, state.table.rows
        may_stay = (self._open & ~scores.banned)[pages.piece]
        if not scores.paged:
            return np.asarray(scores.heat * (may_stay & state.may_stub[pages.piece]))
        heat = scores.heat * (
            may_stay & (~pages.are(Part.NOISE, Part.SUBJECT) | scores.exact[pages.piece])
        )
        heat *= ~pages.are(Part.ECHO) | scores.intact[pages.piece]
        tokens = state.table.page_tokens
        heat = np.where(heat < 1, heat * tokens / (tokens + PAGE_MARKS), heat)
        shown = np.maximum(heat, (in_place[pages.step] * state.bound[pages.piece]))
        # A line is owed to the hottest page that has it, and of equals to the newest.
        claim = shown[rows.page] * (1 + rows.page / (pages.count * 100))
        claim[state.present & ~self._open[rows.piece]] = np.inf
        claim[(self.costs.in_entry & may_stay)[rows.page]] = np.finfo(float).max
        is_owed = claim >= most(rows.line, claim, rows.count)[rows.line]
        new = total(rows.page, is_owed * rows.weight, pages.count)
        return np.asarray(
            heat * np.where(scores.intact[pages.piece], 1, new) * ~self.costs.in_entry
        )

    def missing(self) -> Floats:
        """For each step, the worth of its pages that are not in the window now."""
        state, rows, pages = self.state, self.state.table.rows, self.state.table.pages
        absent = total(rows.page, ~state.lines_in(state.present) * rows.weight, pages.count)
        return total(pages.step, self._page_worth * absent, len(state.views))

    def taken_for(self, tokens: float) -> int:
        """The most things that add no more than that to what cannot leave."""
        return max(int(np.searchsorted(self.sizes, self.sizes[0] + tokens + 1e-6)) - 1, 0)

    def select(self, taken: int) -> Selection:
        state, steps = self.state, len(self.state.views)
        pieces, pages, rows = state.table.pieces, state.table.pages, state.table.rows
        chosen = marked(self._order[:taken], 2 * steps + pages.count)
        listed, in_place, kept = np.split(chosen, [steps, 2 * steps])
        if not state.scores.paged:
            kept &= ~marked(pages.piece[~(kept | self.costs.in_entry)], pieces.count)[pages.piece]
        kept = self._with_outcomes(kept, listed)
        starts, ends = rows.start[pages.first_row], rows.end[pages.first_row + pages.rows - 1]
        spans: dict[int, list[Span]] = defaultdict(list)
        for piece, start, end in np.stack([pages.piece, starts, ends], 1)[kept].tolist():
            spans[piece].append((start, end))
        return Selection(
            {
                pieces.all[n]: tuple(merge_spans(spans[n]))
                for n in np.flatnonzero(self._open).tolist()
            },
            in_place=set(np.flatnonzero(in_place).tolist()),
            listed=set(np.flatnonzero(listed).tolist()),
        )

    def _with_outcomes(self, kept: Mask, listed: Mask) -> Mask:
        pages = self.state.table.pages
        allowed = ~self.state.scores.banned[pages.piece]
        outcomes: Mask = self.costs.in_entry & listed[pages.step] & allowed
        return kept | outcomes
