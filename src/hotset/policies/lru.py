"""Least recently used."""

from collections import OrderedDict

from hotset.policies.order import Order


class LRU(Order):
    """Evicts what has gone unused longest."""

    def start(self) -> None:
        self.recency: OrderedDict[int, None] = OrderedDict()

    def hit(self, key: int) -> None:
        self.recency.move_to_end(key)

    def admit(self, key: int) -> None:
        self.recency[key] = None

    def evict(self) -> int:
        return self.recency.popitem(False)[0]
