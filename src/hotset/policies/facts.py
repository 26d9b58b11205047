"""The measures that signals are made with."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotset.base.arrays import Floats, Ints, Mask, most, total
from hotset.core.conversation.history import Voice
from hotset.core.planning.table import Table
from hotset.core.policy import Source

Fact = tuple[str, str, NDArray[Any]]
"""Its signal, its name and its values."""

NEVER = -1


class Facts:
    def __init__(self, table: Table):
        self.table, pieces = table, table.pieces
        self.call, self.result = pieces.said_by(Voice.CALL), pieces.said_by(Voice.RESULT)
        self.prose = pieces.said_by(Voice.USER, Voice.REPLY)
        self.read, self.edit = (
            pieces.made_by(Source.READ, Source.RECALL),
            pieces.made_by(Source.EDIT),
        )
        # The last entry is for NEVER.
        self._recency = np.append(1 / np.sqrt(table.now + 1 - np.arange(table.now + 1)), 0)

    def _latest(self, ids: Ints, steps: Ints, chosen: Mask, size: int | None = None) -> Floats:
        """For each id, 1 if it was chosen in the newest step, falling to 0 if it never was."""
        return np.take(self._recency, most(ids[chosen], steps[chosen], size or len(ids), NEVER))

    def _nearby(self, values: Floats) -> Floats:
        """The most that the two pages on either side have, in the same piece."""
        piece, found = self.table.pages.piece, np.zeros(len(values))
        for shift, weight in ((1, 1), (2, 0.7)):
            joined = (piece[shift:] == piece[:-shift]) * weight
            found[shift:] = np.maximum(found[shift:], values[:-shift] * joined)
            found[:-shift] = np.maximum(found[:-shift], values[shift:] * joined)
        return found

    def _over_piece(self, values: Floats) -> Floats:
        """The mean over the pages of each page's piece."""
        pieces, piece = self.table.pieces, self.table.pages.piece
        return np.take(total(piece, values, pieces.count) / pieces.pages, piece)

    @cached_property
    def _spread(self) -> Floats:
        """For each word's id, the pages that have it."""
        words = self.table.words
        return np.bincount(words.word, minlength=words.count).astype(float)
