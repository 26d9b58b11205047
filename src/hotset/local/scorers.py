"""Scorers rank the tokens in a KV cache. The cache owns the budget, the pins and the eviction."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, normalize

SINKS = 4
"""Heads with nothing to look for park their attention on this many first tokens."""


@dataclass(frozen=True, slots=True)
class Arrivals:
    """One layer's view of the tokens in a pass, each tensor [batch, heads, tokens, width]."""

    layer: int
    start: int
    queries: Tensor
    keys: Tensor
    values: Tensor


class Scorer:
    """Scores are [batch, key heads, tokens], and the lowest leave first."""

    question = 0
    """How many of a prompt's last tokens `hear` wants."""

    def mark(self, arrivals: Arrivals) -> Tensor | None:
        """A number to keep beside each new token, for scorers that need more than its key."""
        return None

    def hear(self, queries: Tensor, keys: Tensor, scale: float, marks: Tensor) -> Tensor:
        """New marks for all the keys, given the queries of the question, which are the last."""
        return marks

    def score(self, keys: Tensor, positions: Tensor, marks: Tensor) -> Tensor:
        return marks


class KeyDiff(Scorer):
    """Keep the keys least like the mean key, by cosine (arXiv 2504.15364)."""

    def score(self, keys: Tensor, positions: Tensor, marks: Tensor) -> Tensor:
        return _unlikeness(keys.float())


class DistinctSpans(Scorer):
    """KeyDiff, shared with neighbours: a name or a number is of no use unless all of it stays."""

    def score(self, keys: Tensor, positions: Tensor, marks: Tensor) -> Tensor:
        own = _unlikeness(keys).float()
        return own / 2 + avg_pool1d(own, 7, stride=1, padding=3, count_include_pad=False)


@dataclass(frozen=True)
class SinkWindow(Scorer):
    """Keep the first tokens, where spare attention collects, and the latest (arXiv 2309.17453)."""

    sinks: int = SINKS

    def score(self, keys: Tensor, positions: Tensor, marks: Tensor) -> Tensor:
        return positions.float().masked_fill(positions < self.sinks, torch.finfo(torch.float).max)


def _unlikeness(keys: Tensor) -> Tensor:
    directions = normalize(keys, dim=-1)
    # The mean's length scales every score alike, so it need not be normalised.
    return -(directions @ directions.mean(dim=2).unsqueeze(-1)).squeeze(-1)
