"""The window's size and value for each number of parts taken, hottest first."""

import numpy as np

from hotset.base.arrays import Floats, Ints, least, most, total
from hotset.core.planning.costs import GAP_TOKENS
from hotset.core.planning.parts import Parts

MOSTLY_NEW = 0.7
"""In such a page, the lines that repeat others are too scattered to be cut out."""
ALREADY = -1
"""The rank of what is there before any part is taken."""


class Ladder:
    """The steps before `cut` stay as they are. A line or a name is paid for once."""

    def __init__(self, parts: Parts, cut: int):
        self.parts, self.cut, state, never = parts, cut, parts.state, parts.never
        pieces, pages, rows = state.table.pieces, state.table.pages, state.table.rows
        in_play = np.arange(len(state.views)) >= cut
        self.open = state.movable & in_play[pieces.step]
        self.staying = state.present & ~self.open[rows.piece]
        self.page_rank = np.where(in_play[pages.step], parts.page_rank, never)
        self.standing_rank = np.where(in_play, parts.standing_rank, never)
        self.trail_rank = np.where(in_play, parts.trail_rank, never)
        self._in_place = np.where(state.bound, self.standing_rank[pieces.step], never)
        self._costs, self._values = np.zeros(never + 2), np.zeros(never + 2)

        opened = self._take_pages()
        self._take_names()
        np.minimum.at(opened, state.table.words.piece[self.holder], self.listed_at)
        # A result means nothing without its call.
        np.minimum.at(opened, pieces.exchange, opened.copy())
        told = np.minimum(self.trail_rank, self.standing_rank)
        opened = np.minimum(opened, np.where(parts.costs.in_trail, told[pieces.step], never))
        self._costs += self._at(opened, parts.costs.headings)
        self._costs += self._at(self.standing_rank, parts.costs.standing)
        self._values += self._at(np.where(in_play, told, ALREADY), parts.trail_value)
        self._values += self._at(
            np.where(in_play, self.standing_rank, ALREADY), parts.standing_value
        )

        floor = parts.costs.now[:cut].sum() + parts.costs.least[cut:].sum()
        self.sizes: Floats = floor + np.cumsum(self._costs[:-1])
        self.values: Floats = np.cumsum(self._values[:-1])

    def taken_for(self, size: float) -> int:
        """The most parts that stay within a size."""
        within = np.maximum.accumulate(self.sizes) <= size
        return int(np.flatnonzero(within & self.parts.rungs).max(initial=0))

    def _at(self, ranks: Ints, amounts: Floats) -> Floats:
        """By the number of parts taken when each amount falls due; last, those that never do."""
        return total(ranks + 1, amounts, self.parts.never + 2)

    def _take_pages(self) -> Ints:
        """Gives the rank at which each piece first shows something."""
        parts, state, never = self.parts, self.parts.state, self.parts.never
        pages, rows = state.table.pages, state.table.rows
        by_page, in_place = self.page_rank[rows.page], self._in_place[rows.piece]
        shown = np.where(self.staying, ALREADY, np.minimum(by_page, in_place))
        covered = least(parts.line, shown, rows.count, never)
        fresh = covered[parts.line] == by_page
        new = state.share_of_pages(fresh)
        untrimmed = (new > MOSTLY_NEW) | state.scores.intact[pages.piece]
        share = np.maximum(np.where(rows.distinctive, fresh, new[rows.page]), untrimmed[rows.page])
        paid = parts.costs.rows * share * (by_page < in_place)
        self._costs += self._at(by_page, paid) + self._at(in_place, parts.costs.rows - paid)
        self._costs += self._at(self.page_rank, float(GAP_TOKENS) * (new > 0))
        self._values += self._at(covered, parts.line_value)
        return least(pages.piece, np.where(new > 0, self.page_rank, never), len(self.open), never)

    def _take_names(self) -> None:
        """A name is listed only until a page that has it is taken."""
        parts, state, never = self.parts, self.parts.state, self.parts.never
        words, ids = state.table.words, state.table.words.word[state.table.words.names]
        may_list = (self.open & ~state.scores.banned)[words.piece[words.names]]
        self.holder = most(ids[may_list], words.names[may_list], words.count, -1)[parts.names]
        on_page = np.minimum(self.page_rank, self._in_place[state.table.pages.piece])
        self.shown_at = least(ids, on_page[words.page[words.names]], words.count, never)[
            parts.names
        ]
        self.shown_at[state.names_in(self.staying, self.cut)[parts.names]] = ALREADY
        listed = (self.holder >= 0) & (parts.name_rank < self.shown_at)
        self.listed_at = np.where(listed, parts.name_rank, never)
        tokens = parts.name_tokens * listed
        self._costs += self._at(self.listed_at, tokens) - self._at(self.shown_at, tokens)
        self._values += self._at(np.minimum(self.listed_at, self.shown_at), parts.name_value)
