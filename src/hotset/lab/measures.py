"""What is counted in one conversation. Measures add up, so totals need no conversation kept."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray

from hotset.core.prices import Usage, cost, prices_of
from hotset.core.tools import file_key
from hotset.lab import bounds, locality
from hotset.lab.curves import Curve, optimum_curves
from hotset.lab.replay import contender, replay
from hotset.lab.shadow import Shadow
from hotset.lab.study import REFERENCE, Study
from hotset.lab.uses import LoggedWindow
from hotset.lab.words import printable
from hotset.logs.events import Conversation, EventKind

Floats = NDArray[np.float64]

LOWER, UPPER, FIRST_POLICY = 0, 1, 2
"""Rows: the two bounds on the optimum, then the policies."""
DISTANCES = [2**power for power in range(10, 19)]
THRASHING_FETCHES = 2
FILES_KEPT = 100
USUAL_ROUND_SECONDS = 5.0
SERIES_POINTS = 150


@dataclass
class Measures:
    misses: Floats
    """By row and budget, as is the next."""
    missed_tokens: Floats
    floor: Floats
    """By row: the budgets at which only compulsory misses remain, summed over windows."""
    prompts: Floats
    """By budget: the size of the prompt at each access, summed."""
    distances: Floats
    sums: dict[str, float] = field(default_factory=dict)
    peaks: dict[str, float] = field(default_factory=dict)
    unpriced: set[str] = field(default_factory=set)
    refetched: Counter[str] = field(default_factory=Counter)
    reread: Counter[str] = field(default_factory=Counter)

    @classmethod
    def empty(cls, study: Study) -> "Measures":
        rows, budgets = FIRST_POLICY + len(study.policies), len(study.budgets)
        misses, distances = np.zeros((rows, budgets)), np.zeros(len(DISTANCES) + 1)
        return cls(misses, misses.copy(), np.zeros(rows), np.zeros(budgets), distances)

    def __getitem__(self, name: str) -> float:
        return self.sums.get(name) or self.peaks.get(name, 0)

    def count(self, **amounts: float) -> None:
        for name, amount in amounts.items():
            self.sums[name] = self.sums.get(name, 0) + amount

    def reach(self, **heights: float) -> None:
        for name, height in heights.items():
            self.peaks[name] = max(self.peaks.get(name, 0), height)

    def add(self, other: "Measures") -> None:
        self.misses += other.misses
        self.missed_tokens += other.missed_tokens
        self.floor += other.floor
        self.prompts += other.prompts
        self.distances += other.distances
        self.count(**other.sums)
        self.reach(**other.peaks)
        self.unpriced |= other.unpriced
        self.refetched = Counter(dict((self.refetched + other.refetched).most_common(FILES_KEPT)))
        self.reread = Counter(dict((self.reread + other.reread).most_common(FILES_KEPT)))


@dataclass
class Measured:
    name: str
    measures: Measures
    series: dict[str, list[int]]
    """The working set over time: steps, and at each the tokens held and the tokens needed."""


def measure(conversation: Conversation, study: Study, *, bill: bool) -> Measured:
    measures = Measures.empty(study)
    _count_usage(conversation, measures)
    managed = any(event.unmanaged for event in conversation.events)
    held: list[int] = []
    needed: list[int] = []
    for events in conversation.windows():
        window = LoggedWindow(events, conversation.tools, midway=conversation.midway and not held)
        _measure_window(window, study, measures)
        if bill and not managed:
            _bill(window, study, measures)
        seen, live = locality.working_set(window.trace)
        held += (seen + window.overhead).tolist()
        needed += (live + window.overhead).tolist()
    measures.count(conversations=1, replayed=bill and not managed, managed=managed)
    measures.reach(needed=max(needed, default=0))
    steps = list(range(0, len(held), -(-len(held) // SERIES_POINTS) or 1))
    # The most of each stretch, so that thinning loses no peak.
    series = {"held": held, "needed": needed}
    series = {
        name: np.maximum.reduceat(v, steps).tolist() if v else [] for name, v in series.items()
    }
    return Measured(conversation.name, measures, {"steps": steps} | series)


def _count_usage(conversation: Conversation, measures: Measures) -> None:
    for event in conversation.events:
        if event.copied:
            continue
        if event.kind is EventKind.RESULT:
            measures.count(results=1)
        elif usage := event.usage:
            dollars = cost(event.model, usage) if event.paid is None else event.paid
            if dollars is None:
                measures.unpriced.add(printable(event.model) or "(not logged)")
            measures.count(
                calls=1,
                input=usage.input,
                cache_read=usage.cache_read,
                cache_write=usage.cache_write + usage.cache_write_1h,
                output=usage.output,
                cost=dollars or 0,
                priced_calls=dollars is not None,
                bus_tokens=usage.prompt * usage.output,
            )


def _measure_window(window: LoggedWindow, study: Study, measures: Measures) -> None:
    trace, overhead = window.trace, window.overhead
    sizes = [
        step.reply.prompt or round(overhead + ours * window.scale)
        for step, ours in window.prompts()
    ]
    measures.count(
        steps=len(sizes),
        over_budget=sum(size > study.budget for size in sizes),
        accesses=len(trace.keys),
        compulsory=trace.compulsory,
        accessed_tokens=int(trace.weights.sum()),
    )
    measures.reach(prompt=max(sizes))
    measures.prompts += np.minimum.outer(sizes, study.budgets).mean(axis=0) * len(trace.keys)
    _price_accesses(window, measures)
    if not trace.keys:
        return
    bins = np.searchsorted(DISTANCES, locality.reuse_distances(trace))
    measures.distances += np.bincount(bins, minlength=len(DISTANCES) + 1)
    measures.reread.update(_often(window.rereads))
    capacities = [budget - overhead for budget in study.budgets]
    coarse = [budget - overhead for budget in study.coarse_budgets]
    curves = [Curve(trace, contender(name)) for name in study.policies]
    rows = optimum_curves(trace, capacities) + [list(map(c.at, capacities)) for c in curves]
    misses, missed_tokens = np.moveaxis(np.array(rows, float), 2, 0)
    measures.misses += misses
    measures.missed_tokens += missed_tokens
    least = bounds.least_capacity(trace)
    floors = [least] * FIRST_POLICY + [curve.floor(least, coarse, overhead) for curve in curves]
    measures.floor += np.add(floors, overhead)
    measures.count(windows=1)
    _refetches(window, study.budget - overhead, measures)


def _price_accesses(window: LoggedWindow, measures: Measures) -> None:
    """The prices and the length of a round, weighted by accesses, for the cost of a miss."""
    accesses, replies = len(window.trace.keys), [step.reply for step, _ in window.prompts()]
    gaps = [b - a for a, b in pairwise(reply.at for reply in replies if reply.at) if b > a]
    measures.count(round_seconds=accesses * (median(gaps) if gaps else USUAL_ROUND_SECONDS))
    if prices := prices_of(Counter(reply.model for reply in replies).most_common(1)[0][0]):
        measures.reach(window=prices.window or 0)
        measures.count(
            priced_accesses=accesses,
            read_price=accesses * prices.cache_read,
            write_price=accesses * prices.cache_write,
            output_price=accesses * prices.output,
        )


def _refetches(window: LoggedWindow, capacity: int, measures: Measures) -> None:
    """The reference policy's misses of what it once held, and how many were foreseeable."""
    trace, fetched, seen = window.trace, Counter[str](), set[int]()
    if capacity >= trace.total:
        return
    for position in replay(trace, contender(REFERENCE), capacity).misses:
        key, step = trace.keys[position], trace.steps[position]
        if key in seen and (file := trace.names[key]):
            fetched[file] += 1
            if window.steps[step - 1].mentions(file_key(file).rpartition("/")[2]):
                measures.count(foreseeable=1)
        seen.add(key)
    measures.refetched.update(_often(fetched))


def _often(fetches: Counter[str]) -> dict[str, int]:
    return {file: times for file, times in fetches.items() if times >= THRASHING_FETCHES}


def _bill(window: LoggedWindow, study: Study, measures: Measures) -> None:
    for sent in Shadow(window, study.settings).requests():
        model, rounds = sent.step.reply.model, [sent.usage, *filter(None, [sent.recall])]
        measures.count(
            replayed_steps=1,
            logged_tokens=sent.logged.prompt,
            engine_tokens=sum(rounds, Usage()).prompt,
            rewrites=bool(sent.turn.placed.layout.record.cause),
            recalls=len(rounds) - 1,
        )
        if sent.step.reply.usage and (logged := cost(model, sent.logged)) is not None:
            engine = sum(cost(model, usage) or 0 for usage in rounds)
            measures.count(priced_steps=1, logged_cost=logged, engine_cost=engine)
