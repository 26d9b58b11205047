"""Spotting, with no language model, that a newer memory corrects an older one.

This is a guess, so it only moves the newer one ahead. Nothing is hidden or deleted on its word.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from hotset.base.words import keywords
from hotset.memory.embedding import Vectors
from hotset.memory.records import Hit
from hotset.memory.text import speaker

_CHANGE = re.compile(
    r"\b(no longer|any ?more|instead|correction|changed|moved|switched|updated|renamed|replaced"
    r"|migrated|rescheduled|relocated|sold|quit|cancell?ed)\b",
    re.IGNORECASE,
)
_HINT = re.compile(r"\b(now|actually|new|these days)\b", re.IGNORECASE)


@dataclass
class Statement:
    hit: Hit
    matched: frozenset[str]
    """The query's keywords that it has."""
    cosine: float
    """To the query."""
    vector: Vectors | None

    @cached_property
    def speaker(self) -> str | None:
        return speaker(self.hit.text)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(keywords(self.hit.text)) - {self.speaker}

    def corrects(self, old: "Statement") -> bool:
        if (self.hit.at, self.hit.position) <= (old.hit.at, old.hit.position):
            return False
        if self.speaker != old.speaker or self.hit.id == old.hit.id or self.hit.replaced:
            return False
        if self.hit.text.rstrip().endswith("?"):
            return False
        overlap = len(self.words & old.words) / max(len(self.words), len(old.words), 1)
        alike, behind = 0.0, 0.0
        if self.vector is not None and old.vector is not None:
            alike, behind = float(self.vector @ old.vector), old.cosine - self.cosine
        lost = old.matched - self.matched
        if not lost:
            hinted = _CHANGE.search(self.hit.text) or _HINT.search(self.hit.text)
            if hinted:
                return (alike >= 0.45 or (bool(old.matched) and overlap >= 0.25)) and behind < 0.3
            return bool(old.matched) and overlap >= 0.5 and behind < 0.15
        # "I moved to Berlin" may drop the word "live", but not a name or number that was asked for.
        names = (name for word in lost for name in (word.title(), word.upper()))
        plain = not any(name in old.hit.text for name in names)
        return plain and alike >= 0.35 and behind < 0.45 and bool(_CHANGE.search(self.hit.text))


def newest_first(statements: list[Statement]) -> list[Hit]:
    """Given best first; each correction moves to just ahead of the best one that it corrects."""
    ordered: list[Statement] = []
    for statement in statements:
        corrected = (n for n, old in enumerate(ordered) if statement.corrects(old))
        ordered.insert(next(corrected, len(ordered)), statement)
    return [statement.hit for statement in ordered]
