"""LFU with dynamic ageing (Arlitt, Cherkasova, Dilley, Friedrich and Jin, 2000)."""

from hotset.policies.order import ByPriority


class AgedLFU(ByPriority):
    """Counts start from the priority of the last victim, so that old fame fades."""

    def priority(self, key: int, count: int) -> float:
        return self.evicted_at + count
