"""From a query to the hits of one shelf, and from hits to those that fit a budget."""

import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from hotset.memory.dates import Period, periods
from hotset.memory.embedding import Vectors
from hotset.memory.ranking import Evidence, score
from hotset.memory.records import Hit, Shelf
from hotset.memory.revisions import Statement, newest_first
from hotset.memory.storage import Storage
from hotset.memory.text import keywords, terms
from hotset.memory.timeline import Ids, Scores, Timeline

MAX_KEYWORDS = 48
NEAREST = 2_000
COMPARED = 16
SHELVES_KEPT = 256

_ASKS_WHEN = re.compile(r"\s*(when|how long|what (day|date|time|month|year))\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    budget: int
    within: Period
    model: str = ""
    vector: Vectors | None = None


class Searcher:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._timelines: dict[Shelf, Timeline] = {}

    def search(self, shelf: Shelf, query: Query) -> list[Hit]:
        """Best first, and enough to fill the budget."""
        timeline = self._timeline(shelf)
        if not len(timeline):
            return []
        evidence = self._evidence(shelf, timeline, query)
        places, scores = score(timeline, evidence)
        if not evidence.periods:  # Asked about a past date, the fact of that time is the answer.
            places, scores = _with_successors(timeline, places, scores)
        at = timeline.at[places]
        allowed = (at >= query.within[0]) & (at <= query.within[1])
        places, scores = _best(timeline, places[allowed], scores[allowed], query.budget)

        found = self._storage.hits(timeline.ids[places].tolist())
        replaced = (timeline.successor[places] != places).tolist()
        hits = [
            replace(found[id], score=value, replaced=stale)
            for id, value, stale in zip(
                timeline.ids[places].tolist(), scores.tolist(), replaced, strict=True
            )
            if id in found
        ]
        if not evidence.periods:
            hits[:COMPARED] = self._corrections_first(hits[:COMPARED], timeline, evidence, query)
        return hits

    def _timeline(self, shelf: Shelf) -> Timeline:
        timeline = self._timelines.get(shelf) or Timeline()
        changes = self._storage.changes(shelf, timeline.revision)
        if changes.revision != timeline.revision:
            base = Timeline() if changes.complete else timeline
            timeline = base.updated(changes.revision, changes.outlines)
            if len(self._timelines) >= SHELVES_KEPT:
                self._timelines.clear()
            self._timelines[shelf] = timeline
        return timeline

    def _evidence(self, shelf: Shelf, timeline: Timeline, query: Query) -> Evidence:
        words = keywords(query.text) or list(dict.fromkeys(terms(query.text)))
        if len(words) > MAX_KEYWORDS:  # What a long message asks is at one end or the other.
            words = words[: MAX_KEYWORDS // 2] + words[-MAX_KEYWORDS // 2 :]
        matches = {word: timeline.locate(self._storage.matching(shelf, word))[0] for word in words}
        cosines = np.zeros(len(timeline), np.float32)
        if query.vector is not None:
            ids, values = self._storage.nearest(shelf, query.model, query.vector, NEAREST)
            places, known = timeline.locate(ids)
            cosines[places] = values[known]
        named = periods(query.text, time.time(), timeline.at.max())
        return Evidence(matches, cosines, named, _ASKS_WHEN.match(query.text) is not None)

    def _corrections_first(
        self, hits: list[Hit], timeline: Timeline, evidence: Evidence, query: Query
    ) -> list[Hit]:
        ids = [hit.position for hit in hits]
        places = timeline.locate(np.array(ids, np.int64))[0]
        vectors = self._storage.vectors(query.model, ids)
        has = {
            word: np.isin(places, found, kind="table") for word, found in evidence.matches.items()
        }
        statements = [
            Statement(
                hit,
                frozenset(word for word in has if has[word][n]),
                float(evidence.cosines[places[n]]),
                vectors.get(hit.position),
            )
            for n, hit in enumerate(hits)
        ]
        moved = zip(newest_first(statements), hits, strict=True)
        return [replace(hit, score=displaced.score) for hit, displaced in moved]


def _with_successors(timeline: Timeline, places: Ids, scores: Scores) -> tuple[Ids, Scores]:
    """Whatever finds a replaced fact finds the one that replaced it, and ranks that higher."""
    successors = timeline.successor[places]
    replaced = successors != places
    if not replaced.any():
        return places, scores
    everything = np.full(len(timeline), -np.inf, np.float32)
    everything[places] = scores - replaced
    np.maximum.at(everything, successors[replaced], scores[replaced])
    places = np.flatnonzero(np.isfinite(everything))
    return places, everything[places]


def _best(timeline: Timeline, places: Ids, scores: Scores, budget: int) -> tuple[Ids, Scores]:
    """The top scores, with some to spare for hits that turn out not to fit."""
    if len(places) > (most := budget + COMPARED):
        top = np.argpartition(-scores, most)[:most]
        places, scores = places[top], scores[top]
    order = np.lexsort((-places, -scores))
    filling = int(np.searchsorted(np.cumsum(timeline.tokens[places[order]]), budget))
    order = order[: filling + 2 * COMPARED]
    return places[order], scores[order]


def pack(hits: Iterable[Hit], budget: int, cost: Callable[[Hit], int]) -> list[Hit]:
    """Greedily, best first. A sentence that was said in several places is given once."""
    packed, seen = [], set()
    for hit in sorted(hits, key=lambda hit: -hit.score):
        tokens, said = cost(hit), hit.text
        if tokens <= budget and (said not in seen or hit.tokens < 6):
            packed.append(hit)
            seen.add(said)
            budget -= tokens
    return packed
