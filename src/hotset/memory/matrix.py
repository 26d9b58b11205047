"""Exact nearest neighbours. At 100,000 vectors this takes milliseconds, and misses nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotset.memory.embedding import Vectors
from hotset.memory.timeline import Ids


class Matrix:
    """One thread may extend it while others search."""

    def __init__(self, width: int, revision: int) -> None:
        self.revision = revision
        self.last = 0
        self._size = 0
        self._ids = np.empty(0, np.int64)
        self._vectors = np.empty((0, width), np.float32)

    def extend(self, ids: Sequence[int], vectors: NDArray[Any]) -> None:
        size = self._size + len(ids)
        if size > len(self._ids):
            # Room that is never written takes no memory.
            grown = np.empty((2 * size, self._vectors.shape[1]), np.float32)
            grown[: self._size] = self._vectors[: self._size]
            self._ids, self._vectors = np.resize(self._ids, 2 * size), grown
        self._ids[self._size : size] = ids
        self._vectors[self._size : size] = vectors
        self._size, self.last = size, ids[-1]

    def nearest(self, vector: Vectors, count: int) -> tuple[Ids, Vectors]:
        size = self._size
        cosines = self._vectors[:size] @ vector
        top = np.argpartition(-cosines, count)[:count] if size > count else np.arange(size)
        return self._ids[top], cosines[top]
