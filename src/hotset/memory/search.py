"""From a query to the hits of one shelf, and from hits to those that fit a budget."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hotset.base.words import keywords, query_terms, terms
from hotset.memory.catalog import Catalog, Ids, Mask, Scores
from hotset.memory.dates import Period, periods
from hotset.memory.embedding import Vectors
from hotset.memory.ranking import Evidence, score
from hotset.memory.records import Hit, Shelf
from hotset.memory.revisions import STATEMENT_TOKENS, Statement, newest_first
from hotset.memory.storage import Storage

MAX_KEYWORDS = 48
NEAREST = 2_000
COMPARED = 16
ECHOES = 2
SHELVES_KEPT = 256

_ASKS_WHEN = re.compile(r"\s*(when|how long|what (day|date|time|month|year))\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    budget: int
    now: float
    within: Period = (-math.inf, math.inf)
    tags: Sequence[Sequence[str]] = ()
    """A hit must have one from each list."""
    expired: Sequence[int] = ()
    """The ids of passages that are as good as gone."""
    model: str = ""
    vector: Vectors | None = None


class Searcher:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._catalogs: dict[Shelf, Catalog] = {}

    def search(self, shelf: Shelf, query: Query) -> list[Hit]:
        """Best first, and enough to fill the budget."""
        catalog = self._catalog(shelf).without(np.array(query.expired, np.int64))
        if not len(catalog):
            return []
        evidence, allowed = (
            self._evidence(shelf, catalog, query),
            self._allowed(shelf, catalog, query),
        )
        places, scores = score(catalog, evidence)
        if not evidence.periods:  # Asked about a past date, the fact of that time is the answer.
            places, scores = _with_successors(catalog, places, scores)
        wanted = allowed[places]
        hits = self._hits(catalog, *_best(catalog, places[wanted], scores[wanted], query.budget))
        if evidence.periods or not hits:
            return hits
        hits = self._with_echoes(shelf, hits, catalog, evidence, allowed)
        hits[:COMPARED] = self._updates_first(hits[:COMPARED], catalog, evidence, query)
        return hits

    def _hits(self, catalog: Catalog, places: Ids, scores: Scores) -> list[Hit]:
        ids, replaced = catalog.ids[places].tolist(), (catalog.successor[places] != places).tolist()
        found = self._storage.hits(ids)
        return [
            replace(found[id], score=value, replaced=stale)
            for id, value, stale in zip(ids, scores.tolist(), replaced, strict=True)
            if id in found
        ]

    def _having(self, shelf: Shelf, catalog: Catalog, wanted: Iterable[str]) -> Mask:
        """Which passages have any of the terms."""
        having = np.zeros(len(catalog), bool)
        for term in wanted:
            having[catalog.locate(self._storage.matching(shelf, term))[0]] = True
        return having

    def _allowed(self, shelf: Shelf, catalog: Catalog, query: Query) -> Mask:
        allowed = (catalog.at >= query.within[0]) & (catalog.at <= query.within[1])
        for tags in query.tags:
            allowed &= self._having(shelf, catalog, tags)
        return allowed

    def _catalog(self, shelf: Shelf) -> Catalog:
        catalog = self._catalogs.get(shelf) or Catalog()
        changes = self._storage.changes(shelf, catalog.revision)
        if changes.revision != catalog.revision:
            base = Catalog() if changes.complete else catalog
            catalog = base.updated(changes.revision, changes.outlines)
            if len(self._catalogs) >= SHELVES_KEPT:
                self._catalogs.clear()
            self._catalogs[shelf] = catalog
        return catalog

    def _evidence(self, shelf: Shelf, catalog: Catalog, query: Query) -> Evidence:
        named = periods(query.text, query.now, catalog.at.max())
        words = query_terms(query.text, MAX_KEYWORDS)
        if named.recent:
            rest = set(keywords(named.rest))
            words = [word for word in words if word in rest]
        matches = {word: catalog.locate(self._storage.matching(shelf, word))[0] for word in words}
        cosines = np.zeros(len(catalog), np.float32)
        # A query that names only a time has no meaning to go by.
        if query.vector is not None and (words or not named.recent):
            ids, values = self._storage.nearest(shelf, query.model, query.vector, NEAREST)
            places, known = catalog.locate(ids)
            cosines[places] = values[known]
        return Evidence(matches, cosines, named, _ASKS_WHEN.match(query.text) is not None)

    def _with_echoes(
        self, shelf: Shelf, hits: list[Hit], catalog: Catalog, evidence: Evidence, allowed: Mask
    ) -> list[Hit]:
        """Behind the best hit come later ones of its shape, though they share no keyword with it.

        That is how "I work at Acme" leads to "I started at Spotify".
        """
        best = Statement(hits[0])
        if not (best.is_personal and best.values):
            return hits
        [place] = catalog.locate(np.array([best.hit.position]))[0]
        links = {term for pair in best.values.items() for link in pair for term in terms(link)}
        possible = allowed & self._having(shelf, catalog, links) & (catalog.at >= catalog.at[place])
        possible &= (catalog.speaker == catalog.speaker[place]) & (
            catalog.tokens <= STATEMENT_TOKENS
        )
        places = np.flatnonzero(possible)
        places = places[np.lexsort((-places, -catalog.at[places], -evidence.cosines[places]))]
        places = places[: 2 * COMPARED]
        later = self._hits(catalog, places, np.full(len(places), best.hit.score, np.float32))
        statements = map(Statement, later)
        echoes = [s.hit for s in statements if s.echoes(best) or s.goes_on_from(best)][:ECHOES]
        moved = {hit.position for hit in echoes}
        return [hits[0], *echoes, *(hit for hit in hits[1:] if hit.position not in moved)]

    def _updates_first(
        self, hits: list[Hit], catalog: Catalog, evidence: Evidence, query: Query
    ) -> list[Hit]:
        ids = [hit.position for hit in hits]
        places = catalog.locate(np.array(ids, np.int64))[0]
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


def _with_successors(catalog: Catalog, places: Ids, scores: Scores) -> tuple[Ids, Scores]:
    """Whatever finds a replaced fact finds the one that replaced it, and ranks that higher."""
    successors = catalog.successor[places]
    replaced = successors != places
    if not replaced.any():
        return places, scores
    everything = np.full(len(catalog), -np.inf, np.float32)
    everything[places] = scores - replaced
    np.maximum.at(everything, successors[replaced], scores[replaced])
    places = np.flatnonzero(np.isfinite(everything))
    return places, everything[places]


def _best(catalog: Catalog, places: Ids, scores: Scores, budget: int) -> tuple[Ids, Scores]:
    """The top scores, with some to spare for hits that turn out not to fit."""
    if len(places) > (most := budget + COMPARED):
        top = np.argpartition(-scores, most)[:most]
        places, scores = places[top], scores[top]
    order = np.lexsort((-places, -scores))
    filling = int(np.searchsorted(np.cumsum(catalog.tokens[places[order]]), budget))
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
