"""How likely each passage is to help with a query.

A score is a sum of log-odds. The weights are rounded from a softmax regression on the first three
LoCoMo conversations, except those for recency and for a passage's own words, which are set by hand.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hotset.base import bm25
from hotset.memory.catalog import Catalog, Ids, Scores
from hotset.memory.dates import DAY, Period
from hotset.memory.passages import Trait, label

OWN_WORDS = 0.6
NEARBY_WORDS = 3.6
SITTING_WORDS = 1.0
MEANING = 6.3
SPEAKER = 2.2
DATE = 3.5
RECENCY = 0.3
PERSONAL = 0.6
TIMED = 0.5
TIMED_WHEN_ASKED = 1.7
OPENING = 0.9

# An answer seldom repeats the words of its question, so a match counts for the turns around it.
WORD_REACH = {1: 0.7, 2: 0.5, 3: 0.3, 4: 0.3, -1: 0.5, -2: 0.4}
MEANING_REACH = {2: 0.33, -1: 0.2}
MEANING_OF_QUESTION = 0.6

UNRELATED_COSINE = 0.1
RELATED_COSINE = 0.2
HALF_LIFE = 30 * DAY


@dataclass(frozen=True, slots=True)
class Evidence:
    """What the indexes say of a query, by place in the catalog."""

    matches: Mapping[str, Ids]
    cosines: Scores
    """Zero where it is unknown or far from the best."""
    periods: Sequence[Period]
    asks_when: bool


def score(catalog: Catalog, evidence: Evidence) -> tuple[Ids, Scores]:
    """The places of the passages that bear on the query at all, and their scores."""
    named = np.zeros(len(catalog), bool)
    topics = []
    for term, places in evidence.matches.items():
        if len(places) and (catalog.speaker[places] == label(term)).any():
            named |= catalog.speaker == label(term)
        elif len(places):
            topics.append(places)
    # With only names to go by, a mention is as good as a line of theirs.
    topics = topics or [places for places in evidence.matches.values() if len(places)]
    own, nearby, sitting = _words(catalog, topics)
    meaning, related = _meaning(catalog, evidence.cosines)
    dated = _dated(catalog, evidence.periods)

    places = np.flatnonzero((nearby > 0) | related | named | (dated > 0.5))
    scores = OWN_WORDS * own + NEARBY_WORDS * nearby + MEANING * meaning + DATE * dated
    scores = scores[places] + SPEAKER * named[places] + _prior(catalog, places, evidence.asks_when)
    return places, (scores + SITTING_WORDS * sitting[catalog.sitting[places]]).astype(np.float32)


def _words(catalog: Catalog, topics: Sequence[Ids]) -> tuple[Scores, Scores, Scores]:
    """The rarity of the query's words in each passage, around it, and in each sitting."""
    own, nearby = np.zeros((2, len(catalog)), np.float32)
    sitting = np.zeros(catalog.sitting.max() + 1, np.float32)
    for places in topics:
        rarity = bm25.rarity(len(places), len(catalog))
        own[places] += rarity
        reach = np.zeros(len(catalog), np.float32)
        for step, share in sorted(WORD_REACH.items(), key=lambda item: item[1]):
            reach[catalog.neighbours(places, step)[0]] = share
        reach[places] = 1
        nearby += rarity * reach
        mentioned = np.bincount(catalog.sitting[places], minlength=len(sitting)) > 0
        sitting[mentioned] += bm25.rarity(int(mentioned.sum()), len(sitting))
    for part in (own, nearby, sitting):
        part /= max(part.max(), 1e-9)
    return own, nearby, sitting


def _meaning(catalog: Catalog, cosines: Scores) -> tuple[Scores, NDArray[np.bool_]]:
    close = np.flatnonzero(cosines > UNRELATED_COSINE)
    meaning = np.maximum(cosines - UNRELATED_COSINE, 0)
    related = cosines > RELATED_COSINE
    questions = close[catalog.traits[close] & Trait.ASKS > 0]
    spreads = [(close, step, share) for step, share in MEANING_REACH.items()]
    for places, step, share in [*spreads, (questions, 1, MEANING_OF_QUESTION)]:
        others, linked = catalog.neighbours(places, step)
        meaning[others] += share * (cosines[places[linked]] - UNRELATED_COSINE)
        related[others] |= cosines[places[linked]] > RELATED_COSINE
    return meaning, related


def _dated(catalog: Catalog, periods: Sequence[Period]) -> Scores:
    """One inside a period. It fades slowly after it, because people tell things afterwards."""
    dated = np.zeros(len(catalog), np.float32)
    for start, end in periods:
        distance = np.maximum((start - catalog.at) / (2 * DAY), (catalog.at - end) / (7 * DAY))
        np.maximum(dated, np.exp(-np.clip(distance, 0, 30)), out=dated)
    return dated


def _prior(catalog: Catalog, places: Ids, asks_when: bool) -> Scores:
    """In dialogue, facts come where people speak of themselves, name a time, or open a sitting."""
    traits = catalog.traits[places]
    telling = (
        PERSONAL * (traits & Trait.PERSONAL > 0)
        + (TIMED + TIMED_WHEN_ASKED * asks_when) * (traits & Trait.TIMED > 0)
        + OPENING / (1 + catalog.turn[places] / 2)
    )
    # Age counts back from the newest memory, so a scope left idle for a year keeps its order.
    fresh = np.exp2((catalog.at[places] - catalog.at.max()) / HALF_LIFE)
    return np.asarray(telling * (catalog.speaker[places] != 0) + RECENCY * fresh, np.float32)
