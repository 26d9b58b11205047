"""How likely each passage is to help with a query.

A score is a sum of log-odds. The weights are rounded from a softmax regression on the first three
LoCoMo conversations and the first ten of BEAM, except those for recency, for a passage's own words
and for length, which are set by hand on the same data.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hotset.base import bm25
from hotset.memory.catalog import Catalog, Ids, Scores
from hotset.memory.dates import DAY, Periods
from hotset.memory.passages import Trait, label

OWN_WORDS = 0.6
NEARBY_WORDS = 3.7
SITTING_WORDS = 1.5
MEANING = 6.3
SPEAKER = 2.4
DATE = 3.5
RECENT = 4.5
RECENCY = 0.3
PERSONAL = 0.8
TIMED = 0.3
TIMED_WHEN_ASKED = 1.7
OPENING = 0.5

# A long reply goes over the words of its question many times, and adds few facts to it.
LENGTH = 2.4
MOST_PASSAGES = 8
"""A record with more counts as having so many."""
TOKENS = 0.8
"""For each factor of e in a passage's size: two short ones are worth more than one long."""
SHORT_TOKENS = 70
EXEMPT = 2
"""So many of the best matches are not marked down, for an answer that only a long text has."""

# An answer seldom repeats the words of its question, so a match counts for the turns around it.
WORD_REACH = {1: 0.7, 2: 0.5, 3: 0.3, 4: 0.3, -1: 0.5, -2: 0.4}
MEANING_REACH = {2: 0.33, -1: 0.2}
MEANING_OF_QUESTION = 0.6

UNRELATED_COSINE = 0.1
RELATED_COSINE = 0.2
HALF_LIFE = 30 * DAY
ROLES = ("user", "assistant")
"""In "user roles" or "a voice assistant", these name no speaker."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """What the indexes say of a query, by place in the catalog."""

    matches: Mapping[str, Ids]
    cosines: Scores
    """Zero where it is unknown or far from the best."""
    periods: Periods
    asks_when: bool


def score(catalog: Catalog, evidence: Evidence) -> tuple[Ids, Scores]:
    """The places of the passages that bear on the query at all, and their scores."""
    named = np.zeros(len(catalog), bool)
    topics = []
    for term, places in evidence.matches.items():
        if len(places) and term not in ROLES and (catalog.speaker[places] == label(term)).any():
            named |= catalog.speaker == label(term)
        elif len(places):
            topics.append(places)
    # With only names to go by, a mention is as good as a line of theirs.
    topics = topics or [places for places in evidence.matches.values() if len(places)]
    own, nearby, sitting = _words(catalog, topics)
    meaning, related = _meaning(catalog, evidence.cosines)
    dated = _dated(catalog, evidence.periods)

    places = np.flatnonzero((nearby > 0) | related | named | (dated > 0.5))
    match = (OWN_WORDS * own + NEARBY_WORDS * nearby + MEANING * meaning)[places]
    scores = match + DATE * dated[places] + SPEAKER * named[places]
    scores += SITTING_WORDS * sitting[catalog.sitting[places]]
    scores += _prior(catalog, places, evidence.asks_when) - _wordiness(catalog, places, match)
    return places, scores.astype(np.float32)


def _wordiness(catalog: Catalog, places: Ids, match: Scores) -> Scores:
    """What is held against a passage for its own length, and for its record's."""
    passages = np.minimum(catalog.record_passages[places], MOST_PASSAGES)
    size = np.maximum(catalog.tokens[places] / SHORT_TOKENS, 1)
    wordiness = np.asarray(LENGTH * np.log(passages) + TOKENS * np.log(size), np.float32)
    wordiness[np.argpartition(-match, EXEMPT)[:EXEMPT] if len(match) > EXEMPT else ...] = 0
    return wordiness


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
    # The index knows no repeats, so this is BM25 with each term counted once.
    own *= bm25.saturated(1, catalog.tokens / np.maximum(catalog.tokens.mean(), 1.0))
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


def _dated(catalog: Catalog, periods: Periods) -> Scores:
    """One inside a period. After a date it fades slowly, because people tell things afterwards."""
    dated = np.zeros(len(catalog), np.float32)
    for start, end in periods.dated:
        distance = np.maximum((start - catalog.at) / (2 * DAY), (catalog.at - end) / (7 * DAY))
        np.maximum(dated, np.exp(-np.clip(distance, 0, 30)), out=dated)
    for start, end in periods.recent:
        # The user's midnight may not be ours, so the hours around it count a little.
        distance = np.maximum(start - catalog.at, catalog.at - end) / (DAY / 2)
        nearby = np.exp(-np.clip(distance, 0, 30)) / 2
        np.maximum(dated, np.where(distance <= 0, RECENT / DATE, nearby), out=dated)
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
