"""Ranks blocks by how much attention the model's replies have paid them."""

from collections.abc import Collection, Mapping, Sequence

import torch

from hotset.core.policy import Entry
from hotset.local.attention import logits
from hotset.local.cache import Pass
from hotset.local.scorers import SINKS

QUERIES_AT_ONCE = 32
FOCUS = 0.3
"""A lesser weight is a head's background haze, which follows a block's length and nearness."""
ATTENDED = 0.03
"""The mass from which a block counts as used: 3% of heads wholly on it for one token."""


class AttentionMass:
    """Sums attention by token over layers, heads and queries. Set it as a cache's `watcher`.

    Weights are worked out for a few queries of one layer at a time, and dropped at once.
    Queries before the position `since` do not count.
    """

    def __init__(
        self, ids: Sequence[int], control_ids: Collection[int] = (), since: int = 0
    ) -> None:
        self._since = since
        # Delimiters are sinks too.
        self._counted = torch.tensor([token not in control_ids for token in ids])
        self._counted[:SINKS] = False
        self._mass = torch.zeros(len(ids) + 1)
        self._heads: dict[int, int] = {}

    def __call__(self, seen: Pass) -> None:
        if seen.stop <= self._since:
            return
        queries = seen.queries[:, :, self._since - seen.stop :]
        self._heads[seen.layer] = queries.shape[1]
        slots = torch.arange(seen.keys.shape[2], device=seen.keys.device)
        own = torch.split(slots[-queries.shape[2] :], QUERIES_AT_ONCE)
        # Other sinks arise on ordinary words. They are known by values that add next to nothing.
        sizes = seen.values.norm(dim=-1).float()
        carries = sizes > sizes.median(-1, keepdim=True).values / 2
        # The reply's own tokens share one slot past the prompt's.
        targets = seen.positions.clamp(max=len(self._counted)).flatten()
        self._mass = self._mass.to(slots.device)
        for some, at in zip(torch.split(queries, QUERIES_AT_ONCE, 2), own, strict=True):
            scores = torch.unflatten(logits(some, seen.keys, seen.scale), 2, (-1, len(at)))
            weights = scores.masked_fill(slots > at[:, None], -torch.inf).softmax(-1)
            focused = torch.threshold(weights, FOCUS, 0).sum((2, 3))
            self._mass.index_add_(0, targets, (focused * carries).flatten())

    def of(self, spans: Mapping[str, tuple[int, int]]) -> dict[str, float]:
        """The attention on each span: the mean over heads, summed over the queries so far."""
        mass = self._mass[:-1].cpu() * self._counted / max(sum(self._heads.values()), 1)
        return {key: float(mass[start:stop].sum()) for key, (start, stop) in spans.items()}


class AttentionPolicy:
    """A block that has been ignored for `stale_after` turns is stale, and goes first.

    It ranks by what it has been told through `observe`, so it serves one conversation in one
    process.
    """

    def __init__(self, stale_after: int = 3) -> None:
        self.stale_after = stale_after
        self._ignored: dict[str, int] = {}
        self._heat: dict[str, float] = {}

    def observe(self, mass: Mapping[str, float]) -> None:
        """One turn's attention for each block in the window, by ref."""
        for ref, amount in mass.items():
            self._ignored[ref] = 0 if amount >= ATTENDED else self._ignored.get(ref, 0) + 1
            self._heat[ref] = (self._heat.get(ref, 0.5) + amount / (amount + ATTENDED)) / 2

    def is_stale(self, ref: str) -> bool:
        return self._ignored.get(ref, 0) >= self.stale_after

    def rank(self, entries: Sequence[Entry], now: int) -> Sequence[float]:
        return [self._rank(entry.key) for entry in entries]

    def _rank(self, ref: str) -> float:
        heat = self._heat.get(ref, 0.5)
        # A rewrite lets go of whatever is very cold, even when there is room for it.
        return heat / 1000 if self.is_stale(ref) else 0.1 + 0.9 * heat
