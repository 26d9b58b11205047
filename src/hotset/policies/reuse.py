"""hotset's own ranking: a small model of whether a page or a name will be used again.

benchmarks/train_reuse.py fits the weights in reuse.json.
"""

from collections.abc import Collection, Sequence
from functools import cache
from importlib.resources import files

import numpy as np

from hotset.base import jsonio
from hotset.base.arrays import Floats
from hotset.base.jsonio import Json
from hotset.core.planning.heat import HEAT_TOKENS, Heats
from hotset.core.planning.table import Table
from hotset.core.policy import MECHANISMS, Entry, Source
from hotset.errors import HotsetError
from hotset.policies.network import Network, matrix
from hotset.policies.signals import Signals

SLEEPER_HEAT = 0.01

SIGNALS = ("kind", "use", "task", "dependencies", "relevance", "sleepers")
SWITCHES = (*SIGNALS, "names", *MECHANISMS)

_WORTH = {Source.READ: 0.3, Source.EDIT: 0.3, Source.REPORT: 0.2, Source.RECALL: 0.3}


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
        weights: Json | None = None,
    ):
        if unknown := sorted(set(without) - set(SWITCHES)):
            raise HotsetError(f"hotset has no {unknown[0]} to do without: {', '.join(SWITCHES)}.")
        self.without = frozenset(without)
        weights = weights or shipped_weights()
        self._pages, self._names = (Network(weights[name], without) for name in ("pages", "names"))

    def weigh(self, table: Table) -> Heats:
        signals, words = Signals(table), table.words
        logits = self._pages.logits(matrix(signals.of_pages(), table.pages.count))
        pages = _heat(logits, table.page_tokens)
        if "sleepers" not in self.without:
            # A decision or a constraint is followed without ever being quoted.
            pages = np.maximum(pages, SLEEPER_HEAT * table.pages.commits)
        if "names" in self.without:
            return Heats(pages)
        logits = self._names.logits(matrix(signals.of_names(), len(words.distinct_names)))
        return Heats(pages, _heat(logits, words.name_tokens))


def _heat(logits: Floats, tokens: Floats) -> Floats:
    density = HEAT_TOKENS / tokens / (1 + np.exp(-logits.clip(-30, 30)))
    return np.asarray(density / (1 + density))
