"""The window as it stands: which rows are in it, which could leave, and how hot each page is."""

from collections.abc import Mapping, Sequence

import numpy as np

from hotset.base.arrays import Floats, Mask, marked, total
from hotset.core.conversation.history import Piece, Voice, last_edits
from hotset.core.conversation.pins import EVICT, pinned, users_words
from hotset.core.planning.columns import word_code
from hotset.core.planning.dialogue import is_in_memory
from hotset.core.planning.heat import PartPolicy, adjusted, weighed
from hotset.core.planning.limits import Limits
from hotset.core.planning.memo import Memo
from hotset.core.planning.table import Table
from hotset.core.policy import Source
from hotset.core.prompt import stubs
from hotset.core.prompt.render import View

EXACT_STEPS = 5
"""A result that stays complete keeps its line numbers for this long."""
INTACT_STEPS = 3


class Scores:
    """What depends on the history alone, and so holds for every plan of one request."""

    def __init__(
        self, views: Sequence[View], limits: Limits, promoted: Mapping[Piece, int], memo: Memo
    ):
        self.table = table = Table([view.step for view in views], memo)
        self.paged = isinstance(limits.policy, PartPolicy)
        self.pins = pinned(table.steps, limits.pins)
        pieces, heats = table.pieces, weighed(table, limits.policy)
        self.chance = heats.pages
        """The policy's own word."""
        self.heat = adjusted(table, heats.pages, promoted, limits)
        self.name_heat = heats.names
        age = table.now - pieces.step
        reads = pieces.said_by(Voice.RESULT) & pieces.made_by(Source.READ)
        self.intact = (reads & (age < INTACT_STEPS)) | marked(
            table.pages.piece[self.heat > 1], pieces.count
        )
        """Not even what repeats other text is cut out of these."""
        self.exact = self.intact | (age < EXACT_STEPS) | (not self.paged)
        self.edits = last_edits(pieces.all)
        read = (pieces.all[n] for n in np.flatnonzero(reads).tolist())
        self.stale = {piece for piece in read if piece.edited_at(self.edits)}
        """Reads of files that were edited later."""
        refs = limits.pins.refs
        self.banned = pieces.among(
            [p for p in pieces.all if refs.get(p.ref) == EVICT] if refs else []
        )


class WindowState:
    def __init__(self, views: Sequence[View], scores: Scores, limits: Limits):
        self.views, self.scores, self.table = views, scores, scores.table
        table, pins, floor = self.table, scores.pins, limits.floor
        pieces, rows = table.pieces, table.rows
        self.folded = np.array([view.folded for view in views])
        self.settled = np.array([is_in_memory(view) for view in views])
        """Steps that no rewrite changes."""
        self.settled[:floor] = self.settled[[0, -1]] = True
        held = {p.step for p in pins if p.voice not in (Voice.USER, Voice.SYSTEM)}
        held.update(view.step.number for view in views if limits.keep_thinking and view.thoughts)
        self.may_fold = ~self.settled & [
            step.can_fold and step.number not in held and not any(map(users_words, step.results))
            for step in table.steps
        ]
        self.may_fold &= limits.may_fold
        brief = np.array([stubs.is_brief(piece) for piece in pieces.all], bool)
        self.may_stub = (
            pieces.said_by(Voice.RESULT) & ~brief & ~pieces.among(pins) & ~self.settled[pieces.step]
        )
        self.movable = self.may_stub | (
            self.may_fold[pieces.step] & ~pieces.said_by(Voice.USER, Voice.SYSTEM)
        )
        self.bound = self.movable & ~self.may_stub
        """Calls, replies and brief results: there whole, until their step folds."""
        self.present: Mask = rows.step >= floor
        self.listed_names: list[tuple[int, int]] = []
        """The step and the code of each name in an outline."""
        self._look()

    def _look(self) -> None:
        pieces, rows = self.table.pieces, self.table.rows
        edited, spans = [], []
        for view in self.views:
            for piece in view.step.pieces if view.plan.edits else ():
                if edit := view.edit_of(piece):
                    edited.append(index := pieces.index[piece])
                    spans += [(index << 32 | start, index << 32 | end) for start, end in edit.shown]
                    self.listed_names += [(piece.step, word_code(name)) for name in edit.names]
        starts, ends = np.array([(-1, -1), *sorted(spans)]).T
        within = np.searchsorted(starts, rows.piece << 32 | rows.start, "right") - 1
        shown = (rows.piece << 32 | rows.end) <= ends[within]
        self.present &= shown | ~marked(np.array(edited, int), pieces.count)[rows.piece]

    def lines_in(self, chosen: Mask) -> Mask:
        """For each row, whether one of the chosen rows has its line."""
        rows = self.table.rows
        return marked(rows.line[chosen], rows.count)[rows.line]

    def names_in(self, chosen: Mask, before: int) -> Mask:
        """For each word's id: on a page that the rows cover, or outlined before that step."""
        words = self.table.words
        pages = self.share_of_pages(self.lines_in(chosen)) > 0.95
        found = marked(words.word[words.names[pages[words.page[words.names]]]], words.count)
        listed = [code for step, code in self.listed_names if step < before]
        found[words.distinct_names[np.isin(words.code[words.distinct_names], listed)]] = True
        return found

    def share_of_pages(self, chosen: Mask) -> Floats:
        """Of each page's rows that say something, or of all where none does."""
        rows, size = self.table.rows, self.table.pages.count
        return total(rows.page, chosen * rows.weight, size)
