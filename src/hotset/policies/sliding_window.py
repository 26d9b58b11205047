"""Truncation: keep the end of the conversation."""

from heapq import heappop, heappush

from hotset.policies.order import Order


class SlidingWindow(Order):
    """Evicts what stands earliest. Unlike FIFO, what is fetched again keeps its old place."""

    def start(self) -> None:
        self.heap: list[int] = []

    def admit(self, key: int) -> None:
        heappush(self.heap, key)

    def evict(self) -> int:
        return heappop(self.heap)
