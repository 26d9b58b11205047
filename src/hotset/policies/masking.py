"""Observation masking (arXiv 2508.21433)."""

from collections.abc import Sequence

from hotset.core.policy import Entry
from hotset.policies.fifo import FIFO


class ObservationMasking(FIFO):
    """Keeps the ten newest results, however much room there is."""

    most_entries = 10

    def rank(self, entries: Sequence[Entry], now: int) -> Sequence[float]:
        """All but the newest are as good as dead, so the planner drops them when it pays."""
        masked = 1 - self.most_entries / max(len(entries), 1)
        return [heat if heat > masked else heat / 1000 for heat in super().rank(entries, now)]
