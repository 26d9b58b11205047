"""Nearest neighbours among vectors that are kept at one byte a dimension.

A small shelf is searched exactly. A large one is first narrowed by comparing signs alone, 64
dimensions to an instruction, which reads a thirtieth of what a product with every vector would.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotset.memory.catalog import Ids
from hotset.memory.embedding import Vectors

SHORTLIST = 4_096

Codes = NDArray[np.int8]


def encode(vectors: Vectors) -> Codes:
    peaks = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-9)
    return np.asarray(np.rint(vectors * (127 / peaks)), np.int8)


def decode(codes: Codes) -> Vectors:
    vectors = codes.astype(np.float32)
    vectors /= np.maximum(np.sqrt(np.einsum("...i,...i", vectors, vectors)), 1e-9)[..., None]
    return vectors


class Matrix:
    """Not thread-safe."""

    def __init__(self, width: int, revision: int) -> None:
        self.revision = revision
        self.last = 0
        self._size = 0
        self._ids = np.empty(0, np.int64)
        self._codes = np.empty((0, width), np.int8)
        self._centre: Vectors | None = None
        self._signs = np.empty((-(-width // 64), 0), np.uint64)

    def extend(self, ids: Sequence[int], codes: Codes) -> None:
        size = self._size + len(ids)
        if size > len(self._ids):
            self._ids, self._codes = (_grown(a, 2 * size) for a in (self._ids, self._codes))
        self._ids[self._size : size] = ids
        self._codes[self._size : size] = codes
        self._size, self.last = size, ids[-1]

    def nearest(self, vector: Vectors, count: int) -> tuple[Ids, Vectors]:
        rows = self._shortlist(vector) if self._size > SHORTLIST else np.arange(self._size)
        # In parts, the decoded vectors stay in the processor's cache.
        parts = np.array_split(rows, 1 + len(rows) // 256)
        cosines = np.concatenate([decode(self._codes[part]) @ vector for part in parts])
        top = np.argpartition(-cosines, count)[:count] if len(rows) > count else slice(None)
        return self._ids[rows[top]], cosines[top]

    def _shortlist(self, vector: Vectors) -> Ids:
        if self._centre is None:
            # Some models put every text on one side of an axis; signs are taken around the mean.
            self._centre = decode(self._codes[: self._size : self._size // SHORTLIST]).mean(axis=0)
        starts = range(self._signs.shape[1], self._size, SHORTLIST)
        if starts:
            parts = (self._codes[n : min(n + SHORTLIST, self._size)] for n in starts)
            fresh = [_signs(decode(part) - self._centre) for part in parts]
            self._signs = np.ascontiguousarray(np.concatenate([self._signs, *fresh], axis=1))
        differing = np.bitwise_count(self._signs ^ _signs(vector[None] - self._centre))
        distances = differing.sum(axis=0, dtype=np.int32)
        return np.sort(np.argpartition(distances, SHORTLIST)[:SHORTLIST])


def _signs(vectors: Vectors) -> NDArray[np.uint64]:
    """A column for each vector."""
    bits = np.pad(vectors > 0, ((0, 0), (0, -vectors.shape[1] % 64)))
    return np.packbits(bits, axis=1).view(np.uint64).T


def _grown(array: NDArray[Any], rows: int) -> NDArray[Any]:
    grown = np.empty((rows, *array.shape[1:]), array.dtype)  # Unwritten room takes no memory.
    grown[: len(array)] = array
    return grown
