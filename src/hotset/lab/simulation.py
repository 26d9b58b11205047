"""Policies and the optimum over one key trace."""

import math
from collections.abc import Iterator, Sequence

from hotset.base.jsonio import Json
from hotset.lab import bounds, locality
from hotset.lab.curves import Curve
from hotset.lab.replay import contender, replay
from hotset.lab.trace import Trace

OPTIMUM = ("opt", "belady")
SIZES_WORTH_A_CURVE = 4


def _row(trace: Trace, policy: str, size: int, misses: int) -> Json:
    return {"policy": policy, "size": size, "hits": len(trace.keys) - misses, "misses": misses}


def simulate(trace: Trace, policy: str, sizes: Sequence[int]) -> Iterator[Json]:
    """With unequal items the optimum is the best schedule found, and `fewest_misses` its bound."""
    if policy in OPTIMUM:
        for size in sizes:
            best = bounds.optimum(trace, size)
            bound = {} if trace.uniform else {"fewest_misses": best.fewest}
            yield _row(trace, policy, size, len(best.misses)) | bound
    elif policy == "lru" and len(sizes) >= SIZES_WORTH_A_CURVE and min(sizes) >= max(trace.sizes):
        for size, hits in zip(sizes, locality.lru_hits(trace, sizes), strict=True):
            yield _row(trace, policy, size, len(trace.keys) - hits)
    else:
        for size in sizes:
            yield _row(trace, policy, size, len(replay(trace, contender(policy), size).misses))


def size_for_floor(trace: Trace, policy: str) -> int | None:
    least = bounds.least_capacity(trace)
    if policy in OPTIMUM:
        return least
    size = Curve(trace, contender(policy)).floor(least, precision=0)
    return None if size == math.inf else int(size)


def final_state(trace: Trace, policy: str, size: int) -> Json:
    """What is left, the most recently used first, and what was evicted, in order."""
    run = replay(trace, contender(policy), size)
    last_use = {key: position for position, key in enumerate(trace.keys)}
    resident = sorted(run.resident, key=last_use.__getitem__, reverse=True)
    names = trace.names
    return {"resident": [names[k] for k in resident], "evicted": [names[k] for k in run.evicted]}
