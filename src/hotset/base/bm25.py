"""BM25, the standard ranking of texts by the words of a query (Robertson and Zaragoza, 2009)."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

from hotset.base.words import query_terms, stems, terms, unescaped

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

K1 = 1.2
"""How soon more repeats of a term stop counting."""
B = 0.75
"""How far a text's length is held against it."""
MOST_TERMS = 48

Length = TypeVar("Length", float, "NDArray[np.float64]")


def scores(texts: Sequence[str], query: str, *, identifiers: bool = False) -> list[float]:
    """A score for each text: higher is better, and zero means that it has no word of the query.

    Words match by their stems. `identifiers` also splits camelCase, which suits code and JSON.
    The time is linear in the size of the texts.
    """
    wanted = set(stems(query_terms(query, MOST_TERMS, identifiers=identifiers)))
    counted = [Counter(terms(unescaped(text), identifiers=identifiers)) for text in texts]
    vocabulary = list(set().union(*counted))
    stem_of = {w: s for w, s in zip(vocabulary, stems(vocabulary), strict=True) if s in wanted}

    matches: list[Counter[str]] = [Counter() for _ in texts]
    for found, counts in zip(matches, counted, strict=True):
        for word in counts.keys() & stem_of.keys():
            found[stem_of[word]] += counts[word]
    having = Counter(stem for found in matches for stem in found)
    weights = {stem: rarity(count, len(texts)) for stem, count in having.items()}

    lengths = [counts.total() for counts in counted]
    mean = sum(lengths) / max(len(texts), 1)
    return [
        math.fsum(weights[stem] * saturated(count, length / mean) for stem, count in found.items())
        for found, length in zip(matches, lengths, strict=True)
    ]


def ranked(texts: Sequence[str], query: str, *, identifiers: bool = False) -> list[int]:
    """The indexes of the texts that match, best first. Equals keep their order."""
    scored = scores(texts, query, identifiers=identifiers)
    return sorted((n for n, score in enumerate(scored) if score), key=lambda n: -scored[n])


def rarity(having: int, among: int) -> float:
    """The inverse document frequency of a term that so many texts have."""
    return math.log(1 + (among - having + 0.5) / (having + 0.5))


def saturated(count: int, relative_length: Length) -> Length:
    """The worth of `count` repeats of a term, in a text that is so many times the mean length."""
    return count * (K1 + 1) / (count + K1 * (1 - B + B * relative_length))
