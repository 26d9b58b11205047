"""Compares policies with the optimum on one window, in whole blocks."""

from collections import Counter
from itertools import pairwise
from statistics import median

import numpy as np

from hotset.base.prices import prices_of
from hotset.core.conversation.tools import file_key
from hotset.lab import bounds, locality
from hotset.lab.curves import Curve, optimum_curves
from hotset.lab.measures import DISTANCES, FIRST_POLICY, AtBudget, Measures
from hotset.lab.replay import contender, replay
from hotset.lab.study import REFERENCE, Study
from hotset.lab.uses import LoggedWindow

THRASHING_FETCHES = 2
USUAL_ROUND_SECONDS = 5.0


def compare(window: LoggedWindow, study: Study, measures: Measures) -> None:
    trace, overhead, sizes = window.trace, window.overhead, window.prompt_sizes()
    measures.count(
        accesses=len(trace.keys),
        compulsory=trace.compulsory,
        accessed_tokens=int(trace.weights.sum()),
    )
    for budget in study.judged:
        measures.at(budget).study.count(over_budget=sum(size > budget for size in sizes))
        _count_refetches(window, budget - overhead, measures.at(budget))
    if not trace.keys:
        return
    measures.count(windows=1)
    measures.prompts += np.minimum.outer(sizes, study.budgets).mean(axis=0) * len(trace.keys)
    _price_accesses(window, measures)
    bins = np.searchsorted(DISTANCES, locality.reuse_distances(trace))
    measures.distances += np.bincount(bins, minlength=len(DISTANCES) + 1)
    measures.reread.count(**_often(window.rereads))
    # What the provider counted as fitting did fit, whatever the estimates add up to.
    capacities = [
        budget - overhead if budget < max(sizes) else max(budget - overhead, trace.total)
        for budget in study.budgets
    ]
    curves = [Curve(trace, contender(name)) for name in study.policies]
    rows = optimum_curves(trace, capacities) + [list(map(c.at, capacities)) for c in curves]
    misses, missed_tokens = np.moveaxis(np.array(rows, float), 2, 0)
    measures.misses += misses
    measures.missed_tokens += missed_tokens
    if study.full:
        least = bounds.least_capacity(trace)
        floors = [least] * FIRST_POLICY + [curve.floor(least, overhead) for curve in curves]
        measures.floor += [
            floor if np.isinf(floor) else min(floor + overhead, max(sizes)) for floor in floors
        ]


def _price_accesses(window: LoggedWindow, measures: Measures) -> None:
    """The prices and the length of a round, weighted by accesses, for the cost of a miss."""
    accesses, replies = len(window.trace.keys), [step.reply for step, _ in window.prompts()]
    gaps = [b - a for a, b in pairwise(reply.at for reply in replies if reply.at) if b > a]
    measures.count(round_seconds=accesses * (median(gaps) if gaps else USUAL_ROUND_SECONDS))
    if prices := prices_of(Counter(reply.model for reply in replies).most_common(1)[0][0]):
        measures.count(
            priced_accesses=accesses,
            read_price=accesses * prices.cache_read,
            write_price=accesses * prices.cache_write,
            output_price=accesses * prices.output,
        )


def _count_refetches(window: LoggedWindow, capacity: int, found: AtBudget) -> None:
    """The reference policy's misses of what it once held, and how many were foreseeable."""
    trace, fetched, seen = window.trace, Counter[str](), set[int]()
    if capacity >= min(trace.total, max(window.prompt_sizes()) - window.overhead):
        return
    for position in replay(trace, contender(REFERENCE), capacity).misses:
        key, step = trace.keys[position], trace.steps[position]
        if key in seen and (file := trace.names[key]):
            fetched[file] += 1
            if window.steps[step - 1].mentions(file_key(file).rpartition("/")[2]):
                found.study.count(foreseeable=1)
        seen.add(key)
    found.refetched.count(**_often(fetched))


def _often(fetches: Counter[str]) -> dict[str, int]:
    return {file: times for file, times in fetches.items() if times >= THRASHING_FETCHES}
