"""Reads a prompt into a KV cache on a thread of its own, so that no turn has to."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress, count
from operator import ne

import torch
from torch import Tensor

from hotset.local.cache import BoundedCache

CPU_STRIDE = 64
"""Tokens between checks for a stop. A turn that begins shares the CPU for this long at most."""
LULL = 0.05
"""Seconds before a run begins. A turn that follows at once then has the device to itself."""


@dataclass(frozen=True)
class Snapshot:
    """A cache and the tokens that it has seen. It never changes, so threads can share it."""

    cache: BoundedCache
    ids: Sequence[int] = ()

    def towards(self, ids: Sequence[int]) -> "Snapshot":
        """As much of this as is a start on `ids`."""
        differences = compress(count(), map(ne, self.ids, ids))
        shared = next(differences, min(len(self.ids), len(ids)))
        cache = self.cache.fork(shared)
        return Snapshot(cache, ids[: cache.seen])

    def extended(self, ids: Sequence[int], ending: Tensor | None = None) -> "Snapshot":
        """`ids` must begin with what this has seen."""
        cache = self.cache.fork()
        cache.prefill(torch.tensor([ids[cache.seen :]], dtype=torch.long), ending)
        return Snapshot(cache, ids)


class Rebuilder:
    """`latest` is as far as it has got. A run that is stopped is taken up again by the next."""

    def __init__(self, empty: Snapshot) -> None:
        self.latest = empty
        self._stride = CPU_STRIDE if empty.cache.model.device.type == "cpu" else empty.cache.chunk
        self._thread = ThreadPoolExecutor(1, "hotset-rebuild")
        self._stop, self._wake = threading.Event(), threading.Event()
        self._run: Future[None] | None = None

    def start(self, ids: Sequence[int], live: Snapshot) -> None:
        self.stop()
        self._stop, self._wake = threading.Event(), threading.Event()
        self._thread.submit(self._wake.wait, LULL)
        self._run = self._thread.submit(self._read, ids, live, self._stop)

    def stop(self) -> None:
        """Returns at once. The thread rests when its stride is done."""
        self._stop.set()
        self._wake.set()

    def wait(self) -> None:
        self._wake.set()
        if self._run:
            self._run.result()

    def close(self) -> None:
        self.stop()
        self._thread.shutdown()

    def _read(self, ids: Sequence[int], live: Snapshot, stop: threading.Event) -> None:
        self.latest = max(self.latest.towards(ids), live.towards(ids), key=lambda s: len(s.ids))
        while len(self.latest.ids) < len(ids) and not stop.is_set():
            self.latest = self.latest.extended(ids[: len(self.latest.ids) + self._stride])
