"""hotset's own ranking: two small models of whether a page will be wanted again.

One gives the chance that a later call quotes the page. The other gives the chance that someone
who took over the work would need it, quoted or not. benchmarks/policy/train.py fits both.
"""

from collections.abc import Collection, Sequence
from functools import cache
from importlib.resources import files

import numpy as np

from hotset.base import jsonio
from hotset.base.arrays import Floats
from hotset.base.jsonio import Json
from hotset.core.content.plain import Part
from hotset.core.planning.heat import FRESH_DECAY, HEAT_TOKENS, warmed
from hotset.core.planning.relevance import with_relevance
from hotset.core.planning.table import Table
from hotset.core.policy import MECHANISMS, OPTIONAL_MECHANISMS, Entry, Source
from hotset.errors import HotsetError
from hotset.policies.network import Network, matrix
from hotset.policies.signals import Signals

QUOTE_WEIGHTS, NEED_WEIGHTS = (0.4, 1), (1, 0.2)
"""What being quoted and being needed count for: in other work, and in programming.

A patch fails unless it quotes its file exactly. In other work, calls mostly quote the model's own
earlier scripts, which it can write again, and nothing quotes what it has found out.
"""
FINDING_HEAT, SLEEPER_HEAT = 0.22, 0.05

SIGNALS = ("kind", "use", "task", "dependencies", "relevance", "sleepers")
SWITCHES = (*SIGNALS, "need", "names", *MECHANISMS, *OPTIONAL_MECHANISMS)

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
        self, without: Collection[str] = (), also: Collection[str] = (), weights: Json | None = None
    ):
        if unknown := sorted(set(without) - set(SWITCHES)):
            raise HotsetError(f"hotset has no {unknown[0]} to do without: {', '.join(SWITCHES)}.")
        if unknown := sorted(set(also) - set(OPTIONAL_MECHANISMS)):
            raise HotsetError(
                f"hotset has no {unknown[0]} to add: {', '.join(OPTIONAL_MECHANISMS)}."
            )
        self.without, self.also = frozenset(without), frozenset(also)
        weights = weights or shipped_weights()
        self._quoted, self._needed = (
            Network(weights[name], without) for name in ("quoted", "needed")
        )

    def weigh(self, table: Table) -> Floats:
        signals = Signals(table)
        facts = matrix(signals.of_pages(), table.pages.count)
        quoted = self._quoted.chances(facts)
        if "need" in self.without:
            heat = _heat(quoted, table)
        else:
            heat = _with_needs(quoted, self._needed.chances(facts), signals)
        if "sleepers" not in self.without:
            # A decision or a constraint is followed without ever being quoted.
            heat = warmed(heat, SLEEPER_HEAT * table.pages.commits)
        if "relevance" not in self.without:
            heat = with_relevance(heat, table, signals.match)
        if "names" in self.without:
            heat = heat * ~table.pages.are(Part.HEADING)
        return heat


def _heat(chance: Floats, table: Table) -> Floats:
    density = HEAT_TOKENS * chance / table.page_tokens
    heat: Floats = density / (1 + density)
    return heat


def _with_needs(quoted: Floats, needed: Floats, signals: Signals) -> Floats:
    table, programming = signals.table, signals.programming
    quote, need = (np.interp(programming, (0, 1), ends) for ends in (QUOTE_WEIGHTS, NEED_WEIGHTS))
    heat = _heat(quote * quoted + need * needed, table)
    # What has just been found out is about to be used, though not by quoting it.
    fresh = FRESH_DECAY ** (table.now - table.pages.step) * signals.result[table.pages.piece]
    return warmed(heat, FINDING_HEAT * (1 - programming) * fresh)
