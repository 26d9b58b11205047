"""The base of the classic policies: an eviction order that is kept up to date, access by access."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Sequence
from heapq import heappop, heappush, heapreplace
from typing import ClassVar

from hotset.core.policy import Entry


class Order(ABC):
    """Keys are numbered from 0 in order of first appearance, and `sizes[key]` is at least 1.

    An access is either `hit`, or `miss`, then `evict` until the key fits, then `admit`.
    """

    most_entries: ClassVar[int | None] = None
    """For a simulator: the policy holds no more than this many, however much room there is."""
    drains_to: ClassVar[float] = 1.0
    """For a simulator: once the cache is full, the policy empties it to this share."""

    def __init__(self, capacity: int = 0, sizes: Sequence[int] = ()) -> None:
        self.capacity = capacity
        self.sizes = sizes
        self.start()

    @abstractmethod
    def start(self) -> None:
        """Set up the state of an empty cache."""

    def hit(self, key: int) -> None:  # noqa: B027
        """A resident key is used."""

    def miss(self, key: int) -> None:  # noqa: B027
        """Room is about to be made for this key."""

    @abstractmethod
    def admit(self, key: int) -> None:
        """The key becomes resident."""

    @abstractmethod
    def evict(self) -> int:
        """Give up one resident key. Never asked of an empty cache."""

    def rank(self, entries: Sequence[Entry], now: int) -> Sequence[float]:
        """Replay the entries' lives in a cache that just holds them all, then empty it.

        Nothing is kept between calls, so a policy's memory of what it evicted starts empty.
        """
        by_age = sorted(range(len(entries)), key=lambda index: entries[index].born)
        sizes = [max(entries[index].tokens, 1) for index in by_age]
        # A step's uses come before its births: a reply uses old blocks, then its results arrive.
        lives = [(entries[index].born, True, key) for key, index in enumerate(by_age)]
        for key, index in enumerate(by_age):
            entry = entries[index]
            lives += [(step, False, key) for step in entry.uses if step > entry.born]
        order = type(self)(sum(sizes), sizes)
        for _, is_birth, key in sorted(lives):
            if is_birth:
                order.miss(key)
                order.admit(key)
            else:
                order.hit(key)
        heat = [0.0] * len(entries)
        for place in range(len(entries)):
            heat[by_age[order.evict()]] = (place + 0.5) / len(entries)
        return heat


class ByPriority(Order):
    """Evicts the lowest priority, and the least recently used among equals.

    A key's priority may not fall while it is resident. So a hit need not touch the heap: an
    entry that is out of date is put right when it reaches the top.
    """

    def start(self) -> None:
        self.heap: list[tuple[float, int, int]] = []
        self.latest: dict[int, tuple[float, int, int]] = {}
        self.counts: dict[int, int] = {}
        self.tick = 0
        self.evicted_at = 0.0

    @abstractmethod
    def priority(self, key: int, count: int) -> float:
        """`count` is the number of accesses since the key was admitted."""

    def hit(self, key: int) -> None:
        self.tick += 1
        count = self.counts[key] = self.counts[key] + 1
        self.latest[key] = (self.priority(key, count), self.tick, key)

    def admit(self, key: int) -> None:
        self.tick += 1
        self.counts[key] = 1
        entry = self.latest[key] = (self.priority(key, 1), self.tick, key)
        heappush(self.heap, entry)

    def evict(self) -> int:
        heap, latest = self.heap, self.latest
        while (entry := latest[heap[0][2]]) is not heap[0]:
            heapreplace(heap, entry)
        self.evicted_at, _, key = heappop(heap)
        return key


class Queue(OrderedDict[int, int]):
    """Keys with their sizes, oldest first, and the sum of those sizes."""

    weight = 0

    def push(self, key: int, size: int) -> None:
        self[key] = size
        self.weight += size

    def drop(self, key: int) -> None:
        self.weight -= self.pop(key)

    def pop_oldest(self) -> int:
        key, size = self.popitem(False)
        self.weight -= size
        return key
