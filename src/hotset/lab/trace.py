"""A run of accesses to items of known size: all that policies and bounds need of a conversation."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hotset.core.policy import Source

Ints = NDArray[np.int64]


@dataclass
class Trace:
    keys: Sequence[int]
    """One for each access. Items are numbered from 0 in order of first appearance."""
    steps: Sequence[int]
    """When each access happened."""
    sizes: Sequence[int]
    """For each item, as are the rest."""
    names: Sequence[str]
    sources: Sequence[Source] = ()
    anchors: frozenset[int] = frozenset()

    @classmethod
    def of(cls, accesses: Iterable[Hashable]) -> "Trace":
        """Items of one size, and a step for each access."""
        numbers: dict[Hashable, int] = {}
        keys = [numbers.setdefault(name, len(numbers)) for name in accesses]
        return cls(keys, range(len(keys)), [1] * len(numbers), list(map(str, numbers)))

    @property
    def compulsory(self) -> int:
        """The first access to each item misses, whatever the policy and the budget."""
        return len(self.sizes)

    @cached_property
    def total(self) -> int:
        return sum(self.sizes)

    @cached_property
    def uniform(self) -> bool:
        return len(set(self.sizes)) <= 1

    @cached_property
    def weights(self) -> Ints:
        """`access_sizes` as an array."""
        return np.array(self.access_sizes, np.int64)

    @cached_property
    def access_sizes(self) -> list[int]:
        return [self.sizes[key] for key in self.keys]

    @cached_property
    def reuses(self) -> tuple[Ints, Ints]:
        """For each access but an item's first: the position of the one before it, and its own."""
        keys = np.array(self.keys, np.int64)
        order = np.argsort(keys, kind="stable")
        again = keys[order[1:]] == keys[order[:-1]]
        previous = np.full(len(keys), -1)
        previous[order[1:][again]] = order[:-1][again]
        ends = np.flatnonzero(previous >= 0)
        return previous[ends], ends

    def held(self, starts: Ints, ends: Ints) -> Ints:
        """At each access, the size of the other items that are waiting for these reuses."""
        change = np.zeros(len(self.keys) + 1, np.int64)
        change[starts + 1] += self.weights[ends]
        change[ends] -= self.weights[ends]
        return np.cumsum(change[:-1])
