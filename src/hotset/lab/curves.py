"""Misses over capacity, and the capacity at which only the compulsory ones remain."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from hotset.lab import bounds
from hotset.lab.replay import Contender, replay
from hotset.lab.trace import Trace

PRECISION = 0.05


class Point(NamedTuple):
    misses: int
    missed_tokens: float


def optimum_curves(trace: Trace, capacities: Sequence[int]) -> list[list[Point]]:
    """The lower bound's curve and the upper bound's."""
    lower, upper, least = [], [], bounds.least_capacity(trace)
    for capacity in capacities:
        fewest, found = trace.compulsory, Point(trace.compulsory, trace.total)
        if capacity < least:
            best = bounds.optimum(trace, capacity)
            fewest = best.fewest
            found = Point(len(best.misses), int(trace.weights[best.misses].sum()))
        lower.append(Point(fewest, found.missed_tokens * fewest / found.misses))
        upper.append(found)
    return [lower, upper]


class Curve:
    """One policy on one trace. Each capacity is replayed once at most."""

    def __init__(self, trace: Trace, entrant: Contender) -> None:
        self.trace, self.entrant = trace, entrant
        self.points = {0: Point(len(trace.keys), sum(trace.access_sizes))}
        if getattr(entrant.policy, "most_entries", None) is None:
            self.points[trace.total] = Point(trace.compulsory, trace.total)

    def at(self, capacity: int) -> Point:
        capacity = max(min(capacity, self.trace.total), 0)
        if capacity not in self.points:
            misses = replay(self.trace, self.entrant, capacity).misses
            tokens = sum(map(self.trace.access_sizes.__getitem__, misses))
            self.points[capacity] = Point(len(misses), tokens)
        return self.points[capacity]

    def floor(self, least: int, overhead: int = 0, precision: float = PRECISION) -> float:
        """By bisection, to within `precision` of the capacity and its overhead.

        Few policies gain steadily with room, so a smaller, lucky capacity may exist.
        """
        trace, too_small, enough = self.trace, least - 1, self.trace.total
        if self.at(enough).misses > trace.compulsory:
            return math.inf
        while enough - too_small > max(2 * precision * (too_small + overhead), 1):
            middle = (too_small + enough) // 2
            misses = replay(trace, self.entrant, middle, until_refetch=True).misses
            # Keys are numbered as they first appear, so only first sights keep this in step.
            if trace.keys[misses[-1]] == len(misses) - 1:
                enough = middle
            else:
                too_small = middle
        return (too_small + enough + 1) // 2
