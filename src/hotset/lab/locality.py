"""How close together a trace's uses are."""

from collections.abc import Sequence

import numpy as np

from hotset.lab.trace import Ints, Trace


def reuse_distances(trace: Trace) -> Ints:
    """For each reuse, the size of the distinct items touched since the last use, itself included.

    That is all that was touched in between, less the reuses that lie wholly inside.
    """
    starts, ends = trace.reuses
    touched = np.cumsum(trace.weights)
    return touched[ends] - touched[starts] - _earlier_and_greater(starts, trace.weights[ends])


def _earlier_and_greater(values: Ints, weights: Ints) -> Ints:
    """For each value, the weight of the greater ones before it, in one array pass for each bit.

    Two values first differ at one bit. Going down from the top bit, with a stable partition at
    each, those that agree so far stay together and in their first order.
    """
    order = np.arange(len(values))
    sums = np.zeros(len(values), np.int64)
    for bit in reversed(range(int(values.max(initial=0)).bit_length())):
        leading = values >> bit
        high = (leading & 1).astype(bool)
        before = np.cumsum(weights * high) - weights * high
        opens_group = np.diff(leading >> 1, prepend=-1) != 0
        sums += (before - np.maximum.accumulate(before * opens_group)) * ~high
        split = np.concatenate([np.flatnonzero(~high), np.flatnonzero(high)])
        values, weights, sums, order = values[split], weights[split], sums[split], order[split]
    result = np.empty_like(sums)
    result[order] = sums
    return result


def lru_hits(trace: Trace, capacities: Sequence[int]) -> list[int]:
    """LRU hits if the reuse distance fits (Mattson and others, 1970), so one pass gives a curve.

    Exact for every capacity that the largest item fits in.
    """
    hits: list[int] = np.searchsorted(np.sort(reuse_distances(trace)), capacities, "right").tolist()
    return hits


def working_set(trace: Trace) -> tuple[Ints, Ints]:
    """At each step: the size of all that has appeared, and of what is in use or will be again."""
    steps = np.array(trace.steps, np.int64)
    starts, ends = trace.reuses
    new = trace.weights.copy()
    new[ends] = 0
    seen, needed = np.zeros((2, steps.max(initial=-1) + 1), np.int64)
    np.maximum.at(seen, steps, np.cumsum(new))
    np.maximum.at(needed, steps, trace.held(starts, ends) + trace.weights)
    return np.maximum.accumulate(seen), needed
