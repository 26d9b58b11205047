"""Runs a policy over a trace. Whatever is accessed must come in, unless it could never fit."""

from dataclasses import dataclass
from functools import cache

from hotset import policies
from hotset.core.policy import Entry, Policy, Source
from hotset.lab.trace import Trace
from hotset.policies.order import Order

PINNED = "+pin"
RANKED_EVERY_STEP = 256
"""In a cache with more entries a ranking serves for several steps, or the cost is quadratic."""


@dataclass(frozen=True)
class Contender:
    policy: Policy
    pins: bool = False


@cache
def contender(name: str) -> Contender:
    """A policy's name, with `+pin` if its anchors are to leave last."""
    return Contender(policies.load(name.removesuffix(PINNED)), name.endswith(PINNED))


class Ranked(Order):
    """Drives a policy that has only `rank`, showing it nothing of the future."""

    def __init__(self, policy: Policy, trace: Trace) -> None:
        self.policy, self.trace = policy, trace
        self.schedule: list[list[int]] = [[] for _ in trace.sizes]
        for key, step in zip(reversed(trace.keys), reversed(trace.steps), strict=True):
            self.schedule[key].append(step)
        super().__init__()

    def start(self) -> None:
        self.seen: dict[int, tuple[Entry, list[int]]] = {}
        self.resident: dict[int, Entry] = {}
        self.coldest_last: list[int] = []
        self.now = self.ranked_at = 0

    def hit(self, key: int) -> None:
        self.now = self.schedule[key].pop()
        self.seen[key][1].append(self.now)

    def miss(self, key: int) -> None:
        if key in self.seen:
            self.hit(key)
            return
        self.now, trace, uses = self.schedule[key].pop(), self.trace, list[int]()
        source = trace.sources[key] if trace.sources else Source.OTHER
        path = (trace.names[key] or None) if trace.sources else None
        self.seen[key] = Entry(str(key), trace.sizes[key], self.now, uses, source, path), uses

    def admit(self, key: int) -> None:
        self.resident[key] = self.seen[key][0]

    def evict(self) -> int:
        if self.now - self.ranked_at > len(self.resident) // RANKED_EVERY_STEP * 8:
            self.coldest_last = []
        if not self.coldest_last or self.now in self.seen[self.coldest_last[-1]][1][-1:]:
            heats = self.policy.rank(list(self.resident.values()), self.now)
            ranking = sorted(zip(heats, self.resident, strict=True), reverse=True)
            self.coldest_last, self.ranked_at = [key for _, key in ranking], self.now
        key = self.coldest_last.pop()
        del self.resident[key]
        return key


@dataclass
class Run:
    misses: list[int]
    """The positions in the trace of the accesses that missed."""
    evicted: list[int]
    state: list[int]

    @property
    def resident(self) -> list[int]:
        return [key for key, found in enumerate(self.state) if found]


def replay(trace: Trace, entrant: Contender, capacity: int, *, until_refetch: bool = False) -> Run:
    """With `until_refetch` it stops at the first miss that is not compulsory."""
    sizes, policy = trace.sizes, entrant.policy
    anchors = trace.anchors if entrant.pins else frozenset()
    if isinstance(policy, Order):
        order = type(policy)(max(capacity - sum(sizes[key] for key in anchors), 1), sizes)
    else:
        order = Ranked(policy, trace)
    hit, miss, admit, evict = order.hit, order.miss, order.admit, order.evict
    most, drained = order.most_entries or len(sizes), int(capacity * order.drains_to)
    # Anchors never enter the order, and leave only when nothing else is left to give up.
    absent, ordered, pinned = 0, 1, 2
    state, pins = [absent] * len(sizes), list[int]()
    misses, evicted = list[int](), list[int]()
    used = entries = 0
    for position, key in enumerate(trace.keys):
        if found := state[key]:
            if found == ordered:
                hit(key)
            continue
        misses.append(position)
        if until_refetch and key + 1 < len(misses):
            break
        size = sizes[key]
        if size > capacity:
            continue
        if not (is_anchor := key in anchors):
            miss(key)
        used += size
        limit = capacity if used <= capacity else drained
        while (entries and (used > limit or entries - is_anchor >= most)) or used > capacity:
            if entries:
                victim, entries = evict(), entries - 1
            else:
                victim = pins.pop(0)
            state[victim] = absent
            used -= sizes[victim]
            evicted.append(victim)
        if is_anchor:
            state[key] = pinned
            pins.append(key)
        else:
            state[key], entries = ordered, entries + 1
            admit(key)
    return Run(misses, evicted, state)
