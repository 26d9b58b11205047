"""Scorers rank the tokens in a KV cache. The cache owns the budget, the pins and the eviction."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize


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

    def mark(self, arrivals: Arrivals) -> Tensor | None:
        """A number to keep beside each new token, for scorers that need more than its key."""
        return None

    def score(self, keys: Tensor, positions: Tensor, marks: Tensor) -> Tensor:
        return marks


class KeyDiff(Scorer):
    """Keep the keys least like the mean key, by cosine (arXiv 2504.15364)."""

    def score(self, keys: Tensor, positions: Tensor, marks: Tensor) -> Tensor:
        directions = normalize(keys.float(), dim=-1)
        # The mean's length scales every score alike, so it need not be normalised.
        return -(directions @ directions.mean(dim=2).unsqueeze(-1)).squeeze(-1)


@dataclass(frozen=True)
class SinkWindow(Scorer):
    """Keep the first tokens, where spare attention collects, and the latest (arXiv 2309.17453)."""

    sinks: int = 4

    def score(self, keys: Tensor, positions: Tensor, marks: Tensor) -> Tensor:
        return positions.float().masked_fill(positions < self.sinks, torch.finfo(torch.float).max)
