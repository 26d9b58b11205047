"""Window TinyLFU (Einziger, Friedman and Manes, 2017), with exact counts in place of a sketch."""

from hotset.policies.order import Order, Queue

WINDOW_SHARE = 0.01
PROTECTED_SHARE = 0.8
SAMPLE_PER_ENTRY = 10


class WTinyLFU(Order):
    """What leaves a small LRU window enters the main cache only if it is used more than the key
    that it would displace."""

    def start(self) -> None:
        self.window_room = max(1, int(self.capacity * WINDOW_SHARE))
        self.main_room = self.capacity - self.window_room
        self.window, self.probation, self.protected = Queue(), Queue(), Queue()
        self.counts: dict[int, int] = {}
        self.sampled = self.incoming = 0

    def hit(self, key: int) -> None:
        self._count(key)
        if key in self.protected:
            self.protected.move_to_end(key)
        elif key in self.window:
            self.window.move_to_end(key)
        else:
            self.probation.drop(key)
            self.protected.push(key, self.sizes[key])
            while self.protected.weight > self.main_room * PROTECTED_SHARE:
                self._to_probation(self.protected)

    def miss(self, key: int) -> None:
        self._count(key)
        self.incoming = self.sizes[key]

    def admit(self, key: int) -> None:
        while self.window and self.window.weight + self.incoming > self.window_room:
            self._to_probation(self.window)
        self.window.push(key, self.incoming)

    def evict(self) -> int:
        window, main = self.window, self.probation or self.protected
        if not main:
            return window.pop_oldest()
        if window and window.weight + self.incoming > self.window_room:
            if self.counts.get(next(iter(window)), 0) <= self.counts.get(next(iter(main)), 0):
                return window.pop_oldest()
            self._to_probation(window)
        return main.pop_oldest()

    def _to_probation(self, queue: Queue) -> None:
        key = queue.pop_oldest()
        self.probation.push(key, self.sizes[key])

    def _count(self, key: int) -> None:
        self.counts[key] = self.counts.get(key, 0) + 1
        self.sampled += self.sizes[key]
        if self.sampled >= SAMPLE_PER_ENTRY * self.capacity:
            self.sampled //= 2
            self.counts = {key: count // 2 for key, count in self.counts.items() if count > 1}
