"""What is indexed for a record, whichever database holds it."""

import re
from dataclasses import dataclass
from enum import IntFlag

from xxhash import xxh3_64_intdigest

from hotset.base.tokens import count_tokens
from hotset.base.words import terms
from hotset.memory.metadata import tags
from hotset.memory.records import MemoryRecord
from hotset.memory.text import cut, speaker

# Embedding all of a 20 MB text would take a core for half an hour. The rest is found by keywords.
# The archive gets every evicted result, so less of each.
EMBEDDED_PASSAGES = {"recall": 200, "archive": 50, "profile": 0}

_PERSONAL = frozenset({"i", "me", "my", "we", "our"})
_TIME_WORD = re.compile(
    r"\b(?:ago|last|next|recently|lately|tomorrow|tonight|week|weekend|month|years?|[a-z]+day)\b"
)


class Trait(IntFlag):
    ASKS = 1
    PERSONAL = 2
    TIMED = 4


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    terms: str
    """Joined by spaces."""
    wants_vector: bool
    tokens: int
    thread: int
    speaker: int
    key: int
    traits: int


def split(record: MemoryRecord) -> list[Passage]:
    """The texts of the passages join to give the record's text exactly."""
    thread, who, key = label(record.thread), label(speaker(record.text)), label(record.key)
    tagged, passages = tags(record.metadata), []
    for number, text in enumerate(cut(record.text)):
        words = terms(text)
        traits = (
            Trait.ASKS.value * ("?" in text)
            + Trait.PERSONAL.value * (not _PERSONAL.isdisjoint(words))
            + Trait.TIMED.value * (who != 0 and _TIME_WORD.search(text.lower()) is not None)
        )
        wants_vector = number < EMBEDDED_PASSAGES[record.tier]
        tokens = count_tokens(text)
        passages.append(
            Passage(text, " ".join(words + tagged), wants_vector, tokens, thread, who, key, traits)
        )
    return passages


def label(name: str | None) -> int:
    """Ranking only asks whether two names are equal, which numbers answer faster. None is 0."""
    return 0 if name is None else xxh3_64_intdigest(name.encode()) >> 1 | 1
