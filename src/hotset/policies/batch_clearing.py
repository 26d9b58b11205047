"""Clearing old results in batches, so that the prompt cache is voided rarely."""

from collections.abc import Sequence

from hotset.core.policy import Entry
from hotset.policies.fifo import FIFO


class BatchClearing(FIFO):
    """When the cache is full, clears the oldest until it is half empty."""

    drains_to = 0.5

    def rank(self, entries: Sequence[Entry], now: int) -> Sequence[float]:
        """The older half, by size, is as good as dead, so the planner drops it in one go."""
        heat = list(super().rank(entries, now))
        to_clear = sum(entry.tokens for entry in entries) * (1 - self.drains_to)
        for index in sorted(range(len(entries)), key=heat.__getitem__):
            if to_clear <= 0:
                break
            to_clear -= entries[index].tokens
            heat[index] /= 1000
        return heat
