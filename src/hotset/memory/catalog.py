"""A shelf's passages as columns, without their text: small enough to score them all at once."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]
Scores = NDArray[np.float32]
Mask = NDArray[np.bool_]

Outline = tuple[int, int, float, int, int, int, int, int]
"""A passage's id, a number for its record, that record's time in seconds, and the passage's tokens,
thread, speaker, key and traits."""

SITTING_GAP = 3_600.0

_COLUMNS = {
    "ids": np.int64,
    "record": np.int64,
    "at": np.float64,
    "tokens": np.int32,
    "thread": np.int64,
    "speaker": np.int64,
    "key": np.int64,
    "traits": np.uint8,
}
_ROW = np.dtype(list(_COLUMNS.items()))


class Catalog:
    """Never changed once made, so searches on other threads need no lock."""

    def __init__(self, revision: int = 0, columns: Sequence[NDArray[Any]] = ()) -> None:
        self.revision = revision
        self._columns = columns or [np.empty(0, kind) for kind in _COLUMNS.values()]
        self.ids, self.record, self.at, self.tokens = self._columns[:4]
        self.thread, self.speaker, self.key, self.traits = self._columns[4:]

    def __len__(self) -> int:
        return len(self.ids)

    def updated(self, revision: int, outlines: Sequence[Outline]) -> "Catalog":
        changed = np.array(outlines, _ROW)
        places, known = self.locate(changed["ids"])
        columns = []
        for name, column in zip(_COLUMNS, self._columns, strict=True):
            columns.append(np.concatenate([column, changed[name][~known]]))
            columns[-1][places] = changed[name][known]
        return Catalog(revision, columns)

    def without(self, ids: Ids) -> "Catalog":
        if not len(ids):
            return self
        kept = ~np.isin(self.ids, ids)
        return Catalog(self.revision, [column[kept] for column in self._columns])

    def locate(self, ids: Ids) -> tuple[Ids, NDArray[np.bool_]]:
        """The places of those ids that are here, and which those are."""
        if not len(self):
            return ids[:0], np.zeros(len(ids), bool)
        places = np.minimum(np.searchsorted(self.ids, ids), len(self) - 1)
        known = self.ids[places] == ids
        return places[known], known

    def neighbours(self, places: Ids, step: int) -> tuple[Ids, NDArray[np.bool_]]:
        """The places `step` turns later (or earlier) in the same sitting, and which have one."""
        order, rank = self._by_thread
        moved = rank[places] + step
        others = order[np.clip(moved, 0, len(self) - 1)]
        linked = (moved >= 0) & (moved < len(self)) & (self.sitting[others] == self.sitting[places])
        return others[linked], linked

    @cached_property
    def sitting(self) -> Ids:
        """A number for each unbroken stretch of one thread."""
        order, rank = self._by_thread
        thread, at = self.thread[order], self.at[order]
        starts = (thread[1:] != thread[:-1]) | (np.abs(np.diff(at)) > SITTING_GAP)
        return np.concatenate([[0], np.cumsum(starts | (thread[1:] == 0))])[rank]

    @cached_property
    def turn(self) -> Ids:
        """How far into its sitting each passage is."""
        sizes = np.bincount(self.sitting)
        return np.asarray(self._by_thread[1] - (np.cumsum(sizes) - sizes)[self.sitting])

    @cached_property
    def record_passages(self) -> Ids:
        """How many passages each one's record has."""
        _, which, counts = np.unique(self.record, return_inverse=True, return_counts=True)
        return counts[which]

    @cached_property
    def successor(self) -> Ids:
        """The place of the newest passage with the same key, or else the passage's own."""
        successor = np.arange(len(self))
        keyed = np.flatnonzero(self.key)
        keyed = keyed[np.lexsort((keyed, self.at[keyed], self.key[keyed]))]
        newest = keyed[np.searchsorted(self.key[keyed], self.key[keyed], side="right") - 1]
        # The passages of one long fact share a time, and do not replace each other.
        older = self.at[keyed] < self.at[newest]
        successor[keyed[older]] = newest[older]
        return successor

    @cached_property
    def _by_thread(self) -> tuple[Ids, Ids]:
        order = np.argsort(self.thread, kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order))
        return order, rank
