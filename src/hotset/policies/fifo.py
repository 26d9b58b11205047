"""First in, first out."""

from collections import deque

from hotset.policies.order import Order


class FIFO(Order):
    """Evicts what has been resident longest. What is fetched again joins the back."""

    def start(self) -> None:
        self.queue: deque[int] = deque()

    def admit(self, key: int) -> None:
        self.queue.append(key)

    def evict(self) -> int:
        return self.queue.popleft()
