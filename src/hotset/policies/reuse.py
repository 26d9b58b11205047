"""hotset's own ranking: a small additive model of whether a page or a name will be used again."""

from collections.abc import Collection, Sequence
from functools import cache
from importlib.resources import files
from math import exp

from hotset.core import jsonio
from hotset.core.jsonio import Json
from hotset.core.policy import Entry, Source
from hotset.core.survey import Part, Survey
from hotset.policies.signals import PIECE_FACTS, Facts, Signals

PAGE_TOKENS = 150
"""Heat is a chance for this many tokens, so that pages and names compete fairly."""

_WORTH = {Source.READ: 0.3, Source.EDIT: 0.3, Source.REPORT: 0.2, Source.RECALL: 0.3}


@cache
def shipped_weights() -> Json:
    weights: Json = jsonio.loads(files(__package__).joinpath("reuse.json").read_bytes())
    return weights


class Reuse:
    def __init__(self, weights: Json | None = None, without: Collection[str] = ()):
        weights = weights or shipped_weights()
        pages, names = weights["pages"], weights["names"]
        self._page_bias, self._name_bias = pages["bias"], names["bias"]
        self._piece = pages["weights"][: len(PIECE_FACTS)]
        self._page = pages["weights"][len(PIECE_FACTS) :]
        self._name = names["weights"]

    def rank(self, entries: Sequence[Entry], now: int) -> Sequence[float]:
        """Whole blocks, by kind and by when the block or its file was last used."""
        return [
            _WORTH.get(entry.source, 0.08) / (1 + (now - max([entry.born, *entry.uses])) / 3)
            for entry in entries
        ]

    def weigh(self, survey: Survey) -> list[Part]:
        signals, parts = Signals(survey), []
        for piece in survey.in_question():
            base = self._page_bias + _sum(self._piece, signals.of_piece(piece))
            for page, facts in signals.of_pages(piece):
                heat = _heat(base + _sum(self._page, facts), page.tokens)
                parts.append(survey.page_part(piece, page, heat))
        names = [] if survey.wanted else survey.name_parts()
        logit = cache(lambda facts: self._name_bias + _sum(self._name, facts))
        for part, facts in zip(names, signals.of_names(names), strict=True):
            part.heat = _heat(logit(facts), part.tokens)
        return parts + names


def _sum(weights: Sequence[dict[str, float]], facts: Facts) -> float:
    return sum([table.get(str(fact), 0.0) for table, fact in zip(weights, facts, strict=True)])


def _heat(logit: float, tokens: int) -> float:
    density = PAGE_TOKENS / max(tokens, 1) / (1 + exp(-logit))
    return density / (1 + density)
