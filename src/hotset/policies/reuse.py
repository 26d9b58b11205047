"""hotset's own ranking: a small additive model of whether a page or a name will be used again.

benchmarks/train_reuse.py fits the weights in reuse.json.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from importlib.resources import files
from math import exp

from hotset.core import jsonio
from hotset.core.history import Piece, Voice
from hotset.core.jsonio import Json
from hotset.core.policy import MECHANISMS, Entry, Source
from hotset.core.survey import Part, Survey
from hotset.errors import HotsetError
from hotset.policies.signals import (
    MEANING_FACTS,
    NAME_FACTS,
    PAGE_FACTS,
    PIECE_FACTS,
    Facts,
    Signals,
)

PAGE_TOKENS = 150
"""Heat is a chance for this many tokens, so that pages and names compete fairly."""
SLEEPER_HEAT = 0.006

SIGNALS = ("kind", "use", "task", "dependencies", "relevance", "sleepers")
SWITCHES = (*SIGNALS, "names", *MECHANISMS)

_WORTH = {Source.READ: 0.3, Source.EDIT: 0.3, Source.REPORT: 0.2, Source.RECALL: 0.3}
_COMMITS = re.compile(
    r"\b(?:must|never|always|do not|don't|decided?|decision|constraint|instead of|agreed)\b", re.I
)


@cache
def shipped_weights() -> Json:
    weights: Json = jsonio.loads(files(__package__).joinpath("reuse.json").read_bytes())
    return weights


class Rules:
    """Whole blocks, by kind and by when the block or its file was last used."""

    def rank(self, entries: Sequence[Entry], now: int) -> Sequence[float]:
        return [
            _WORTH.get(entry.source, 0.24) / (1 + (now - max([entry.born, *entry.uses])) / 3)
            for entry in entries
        ]


class Reuse(Rules):
    """Where blocks cannot be opened, as in a key trace, it falls back on the rules."""

    def __init__(
        self,
        without: Collection[str] = (),
        *,
        embeddings: bool = False,
        weights: Json | None = None,
    ):
        if unknown := sorted(set(without) - set(SWITCHES)):
            raise HotsetError(f"hotset has no {unknown[0]} to do without: {', '.join(SWITCHES)}.")
        self.without, self._embeddings = frozenset(without), embeddings
        weights = weights or shipped_weights()
        pages, names = weights["pages"], weights["names"]
        self._page_bias, self._name_bias = pages["bias"], names["bias"]
        self._piece, self._page = self._tables(pages, PIECE_FACTS), self._tables(pages, PAGE_FACTS)
        self._name = self._tables(names, NAME_FACTS)
        if embeddings:
            from hotset.policies import meaning

            meaning.load()
            self._page += self._tables(weights["meaning"], MEANING_FACTS)

    def _tables(self, model: Json, facts: Mapping[str, str]) -> list[dict[str, float]]:
        """Each fact's weights average zero, so leaving it out moves no average."""
        return [{} if signal in self.without else model[fact] for fact, signal in facts.items()]

    def weigh(self, survey: Survey) -> list[Part]:
        signals, parts = Signals(survey, embeddings=self._embeddings), []
        for piece in survey.in_question():
            base = self._page_bias + _sum(self._piece, signals.of_piece(piece))
            may_sleep = "sleepers" not in self.without and _is_prose(piece)
            for page, facts in signals.of_pages(piece):
                heat = _heat(base + _sum(self._page, facts), page.tokens)
                # A decision or a constraint is followed without ever being quoted.
                if may_sleep and heat < SLEEPER_HEAT and _COMMITS.search(page.text):
                    heat = SLEEPER_HEAT
                parts.append(survey.page_part(piece, page, heat))
        names = [] if survey.wanted or "names" in self.without else survey.name_parts()
        logit = cache(lambda facts: self._name_bias + _sum(self._name, facts))
        for part, facts in zip(names, signals.of_names(names), strict=True):
            part.heat = _heat(logit(facts), part.tokens)
        return parts + names


def with_embeddings() -> Reuse:
    return Reuse(embeddings=True)


def _is_prose(piece: Piece) -> bool:
    reported = piece.voice is Voice.RESULT and piece.action.source is Source.REPORT
    return reported or piece.voice is Voice.REPLY


def _sum(weights: Sequence[dict[str, float]], facts: Facts) -> float:
    return sum([table.get(str(fact), 0.0) for table, fact in zip(weights, facts, strict=True)])


def _heat(logit: float, tokens: int) -> float:
    density = PAGE_TOKENS / max(tokens, 1) / (1 + exp(-logit))
    return density / (1 + density)
