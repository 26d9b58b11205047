"""The fewest misses that any policy could have had, knowing the future.

With equal sizes that is Belady's rule. With unequal sizes the problem is NP-hard, so it is
enclosed (after Berger, Beckmann and Harchol-Balter, 2018): letting an item stay in part gives a
flow problem whose optimum is a lower bound, and rounding that to whole items gives a schedule that
could really be followed, and so an upper bound.
"""

import math
from dataclasses import dataclass
from heapq import heappop, heappush

import highspy
import numpy as np
from numpy.typing import NDArray

from hotset.lab.trace import Ints, Trace

SOLVER_SLACK = 1e-4


@dataclass(frozen=True)
class Optimum:
    fewest: int
    """No schedule has fewer misses."""
    misses: Ints
    """The positions that miss under the best schedule found."""


def optimum(trace: Trace, capacity: int) -> Optimum:
    if trace.uniform and trace.sizes:
        misses = np.array(belady(trace, capacity // trace.sizes[0]), np.int64)
        return Optimum(len(misses), misses)
    return enclose(trace, capacity)


def least_capacity(trace: Trace) -> int:
    """The most that is ever needed at once: with this much, only compulsory misses remain."""
    starts, ends = trace.reuses
    held = trace.held(starts, ends)
    return int(np.max(held + trace.weights, initial=0))


def belady(trace: Trace, slots: int) -> list[int]:
    """Evict what is needed last. The cache is held as the positions at which it will hit."""
    if slots < 1:
        return list(range(len(trace.keys)))
    starts, ends = trace.reuses
    following = np.zeros(len(trace.keys), np.int64)
    following[starts] = ends
    awaited, furthest, misses = set[int](), list[int](), []
    for position, next_use in enumerate(following.tolist()):
        if position in awaited:
            awaited.remove(position)
        else:
            misses.append(position)
            if len(awaited) == slots:
                awaited.remove(-heappop(furthest))
        if next_use:
            awaited.add(next_use)
            heappush(furthest, -next_use)
    return misses


def enclose(trace: Trace, capacity: int) -> Optimum:
    starts, ends = trace.reuses
    fits = trace.weights[ends] <= capacity
    starts, ends = starts[fits], ends[fits]
    room = capacity - np.where(trace.weights <= capacity, trace.weights, 0)
    excess = trace.held(starts, ends) - room
    # Only the moments at which there is too much matter, and only the reuses that span one.
    tight = np.flatnonzero(excess > 0)
    first, last = np.searchsorted(tight, starts + 1), np.searchsorted(tight, ends)
    contested = first < last
    hits, bound = np.ones(len(ends), bool), len(trace.keys) - len(ends)
    if contested.any():
        spans = first[contested], last[contested], trace.weights[ends[contested]]
        dropped = _relaxed(*spans, excess[tight])
        bound += math.ceil(dropped.sum() - SOLVER_SLACK)
        hits[contested] = _rounded(*spans, room[tight], dropped)
    return Optimum(bound, np.setdiff1d(np.arange(len(trace.keys)), ends[hits], assume_unique=True))


def _relaxed(first: Ints, last: Ints, sizes: Ints, excess: Ints) -> NDArray[np.float64]:
    """The share of each span to give up, least in sum, so that each moment sheds its excess.

    Each row is a moment less the one before, which leaves two entries in every column.
    """
    spans, moments = len(sizes), len(excess)
    rows = np.concatenate([np.stack([first, last], 1), np.arange(moments)[:, None] + [0, 1]])
    signs = np.concatenate([np.tile([1.0, -1.0], spans), np.tile([-1.0, 1.0], moments)])
    demand = np.diff(excess, prepend=0, append=0).astype(float)
    problem = highspy.HighsLp()
    problem.num_col_, problem.num_row_ = spans + moments, moments + 1
    # Scaled so that the cheapest cost is 1, well clear of the solver's tolerances.
    problem.col_cost_ = np.concatenate([sizes.max() / sizes, np.zeros(moments)])
    problem.col_lower_ = np.zeros(spans + moments)
    problem.col_upper_ = np.concatenate([sizes, np.full(moments, highspy.kHighsInf)])
    problem.row_lower_ = problem.row_upper_ = demand
    problem.a_matrix_.start_ = list(range(0, rows.size + 1, 2))
    problem.a_matrix_.index_ = rows.ravel().tolist()
    problem.a_matrix_.value_ = signs.tolist()
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("presolve", "off")
    solver.setOptionValue("threads", 1)
    solver.passModel(problem)
    solver.run()
    if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        raise ArithmeticError(f"the flow problem ended as {solver.getModelStatus()}")
    shares: NDArray[np.float64] = np.array(solver.getSolution().col_value[:spans]) / sizes
    return shares


def _rounded(
    first: Ints, last: Ints, sizes: Ints, room: Ints, dropped: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Keep whole what the relaxation kept whole, then whatever else still fits."""
    kept = dropped * sizes < 0.5
    change = np.zeros(len(room) + 1, np.int64)
    np.add.at(change, first[kept], sizes[kept])
    np.add.at(change, last[kept], -sizes[kept])
    free = room - np.cumsum(change[:-1])
    for span in np.lexsort([sizes * (last - first), kept])[: np.count_nonzero(~kept)].tolist():
        over = free[first[span] : last[span]]
        if over.min() >= sizes[span]:
            over -= sizes[span]
            kept[span] = True
    return kept
