"""S3-FIFO (Yang, Zhang, Qiu, Yue and Vinayak, SOSP 2023)."""

from hotset.policies.order import Order, Queue

SMALL_SHARE = 0.1
HITS_TO_STAY = 2
MOST_HITS = 3


class S3FIFO(Order):
    """A small queue filters out what is used once; a main queue gives second chances."""

    def start(self) -> None:
        self.small_room = max(1, int(self.capacity * SMALL_SHARE))
        self.main_room = self.capacity - self.small_room
        self.small, self.main, self.ghosts = Queue(), Queue(), Queue()
        self.hits: dict[int, int] = {}
        self.returning = self.has_evicted = False

    def hit(self, key: int) -> None:
        self.hits[key] += 1

    def miss(self, key: int) -> None:
        self.returning = key in self.ghosts
        if self.returning:
            self.ghosts.drop(key)

    def admit(self, key: int) -> None:
        self.hits[key] = 0
        # Until the first eviction, what overflows the small queue fills the main one.
        overflows = not self.has_evicted and self.small.weight >= self.small_room
        (self.main if self.returning or overflows else self.small).push(key, self.sizes[key])

    def evict(self) -> int:
        small, main, hits = self.small, self.main, self.hits
        self.has_evicted = True
        if main.weight <= self.main_room:
            while small:
                key = small.pop_oldest()
                if hits[key] < HITS_TO_STAY:
                    self.ghosts.push(key, self.sizes[key])
                    while self.ghosts.weight > self.main_room:
                        self.ghosts.pop_oldest()
                    return key
                hits[key] = 0
                main.push(key, self.sizes[key])
        while hits[key := next(iter(main))]:
            hits[key] = min(hits[key], MOST_HITS) - 1
            main.move_to_end(key)
        return main.pop_oldest()
