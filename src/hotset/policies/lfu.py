"""Least frequently used."""

from hotset.policies.order import ByPriority


class LFU(ByPriority):
    """Evicts what has been used least since it was admitted."""

    def priority(self, key: int, count: int) -> float:
        return count
