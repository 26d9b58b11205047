"""Adaptive Replacement Cache (Megiddo and Modha, FAST 2003), with lists measured by size."""

from hotset.policies.order import Order, Queue


class ARC(Order):
    """Splits the room between keys seen once and keys seen again, and learns the split."""

    def start(self) -> None:
        self.once, self.again = Queue(), Queue()
        self.once_ghosts, self.again_ghosts = Queue(), Queue()
        self.target = 0.0
        self.incoming = 0
        self.came_from: Queue | None = None

    def hit(self, key: int) -> None:
        if key in self.again:
            self.again.move_to_end(key)
        else:
            self.once.drop(key)
            self.again.push(key, self.sizes[key])

    def miss(self, key: int) -> None:
        size = self.incoming = self.sizes[key]
        once, again = self.once_ghosts, self.again_ghosts
        if key in once:
            step = max(again.weight / once.weight, 1) * size
            self.target = min(self.target + step, self.capacity)
            self.came_from = once
            once.drop(key)
        elif key in again:
            self.target = max(self.target - max(once.weight / again.weight, 1) * size, 0)
            self.came_from = again
            again.drop(key)
        else:
            self.came_from = None

    def admit(self, key: int) -> None:
        (self.once if self.came_from is None else self.again).push(key, self.sizes[key])

    def evict(self) -> int:
        once, again = self.once, self.again
        if self.came_from is None:
            seen_once = once.weight + self.once_ghosts.weight
            if seen_once + self.incoming <= self.capacity:
                room = 2 * self.capacity - seen_once - again.weight
                while self.again_ghosts and self.again_ghosts.weight >= room:
                    self.again_ghosts.pop_oldest()
            elif self.once_ghosts:
                self.once_ghosts.pop_oldest()
            elif once:
                return once.pop_oldest()
        tied = once.weight == self.target and self.came_from is self.again_ghosts
        if once and (once.weight > self.target or tied or not again):
            key, ghosts = once.pop_oldest(), self.once_ghosts
        else:
            key, ghosts = again.pop_oldest(), self.again_ghosts
        ghosts.push(key, self.sizes[key])
        return key
