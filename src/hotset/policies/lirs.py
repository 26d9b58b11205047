"""Low Inter-reference Recency Set (Jiang and Zhang, SIGMETRICS 2002)."""

from collections import OrderedDict

from hotset.policies.order import Order, Queue

TRIAL_SHARE = 0.01


class LIRS(Order):
    """Keeps the keys whose last two uses were closest together. The rest are held on trial."""

    def start(self) -> None:
        self.kept_room = self.capacity - max(1, int(self.capacity * TRIAL_SHARE))
        self.kept = Queue()
        self.on_trial: OrderedDict[int, None] = OrderedDict()
        # The paper's stack is implied by times: a key is on it if it was used after the least
        # recent kept key. That needs no pruning.
        self.used_at: dict[int, int] = {}
        self.tick = 0

    def hit(self, key: int) -> None:
        if key in self.kept:
            self.kept.move_to_end(key)
            self.used_at[key] = self.tick = self.tick + 1
        else:
            del self.on_trial[key]
            self.admit(key)

    def admit(self, key: int) -> None:
        kept, used_at, size = self.kept, self.used_at, self.sizes[key]
        if kept.weight + size <= self.kept_room:
            kept.push(key, size)
        elif kept and used_at.get(key, 0) > used_at[next(iter(kept))]:
            kept.push(key, size)
            while kept.weight > self.kept_room:
                self.on_trial[kept.pop_oldest()] = None
        else:
            self.on_trial[key] = None
        used_at[key] = self.tick = self.tick + 1

    def evict(self) -> int:
        return self.on_trial.popitem(False)[0] if self.on_trial else self.kept.pop_oldest()
