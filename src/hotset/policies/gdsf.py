"""Greedy-Dual-Size-Frequency (Cherkasova, 1998)."""

from hotset.policies.order import ByPriority


class GDSF(ByPriority):
    """Keeps what earns the most hits for its size, aged by the priority of the last victim."""

    def priority(self, key: int, count: int) -> float:
        return self.evicted_at + count / self.sizes[key]
