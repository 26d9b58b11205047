"""Finds texts by meaning that are in no index, such as the pages of a conversation.

Embedding is far slower than a request may be, so one thread of the process does it. A search waits
a little, and uses what is ready. The vectors are kept in memory only.
"""

import atexit
import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Event, Lock, Thread

import numpy as np
from cachetools import LRUCache
from xxhash import xxh3_128_digest

from hotset.memory.embedding import (
    PAGE_CHARS,
    RETRY_SECONDS,
    Embedder,
    EmbedderError,
    Vectors,
    embed,
    is_at_hand,
    nearest,
)

log = logging.getLogger("hotset")

WAIT_SECONDS = 4.0
MOST_TEXTS = 4_000
"""Of one search: about two minutes of one core."""
KEPT_VECTORS, KEPT_SEARCHES = 30_000, 8
BATCH = 4
STOP_SECONDS = 10


@dataclass(eq=False)
class _Search:
    finder: "Finder"
    waiting: deque[tuple[bytes, str]]
    done: Event = field(default_factory=Event)


class _Worker:
    """The newest search is served first, since someone is waiting for it."""

    def __init__(self) -> None:
        self._vectors: LRUCache[bytes, Vectors] = LRUCache(KEPT_VECTORS)
        self._searches: deque[_Search] = deque(maxlen=KEPT_SEARCHES)
        self._thread: Thread | None = None
        self._lock = Lock()
        atexit.register(self._stop)

    def vectors(self, keys: Sequence[bytes]) -> list[Vectors | None]:
        with self._lock:
            return [self._vectors.get(key) for key in keys]

    def take(self, search: _Search) -> None:
        with self._lock:
            self._searches.append(search)
            if not (self._thread and self._thread.is_alive()):
                thread = Thread(target=self._run, name="hotset-meaning", daemon=True)
                with suppress(RuntimeError):  # Python starts no thread while it is exiting.
                    thread.start()
                    self._thread = thread

    def drop(self, finder: "Finder") -> None:
        with self._lock:
            for search in self._searches:
                if search.finder is finder:
                    search.waiting.clear()

    def _stop(self) -> None:
        """The process would abort if it ended while the thread was inside the model."""
        with self._lock:
            self._searches.clear()
            thread = self._thread
        if thread:
            thread.join(STOP_SECONDS)

    def _run(self) -> None:
        while work := self._next():
            finder, batch = work
            try:
                vectors = embed(finder.embedder, list(batch.values())).astype(np.float16)
            except EmbedderError as error:
                finder.rest(error)
                continue
            with self._lock:
                self._vectors.update(zip(batch, vectors, strict=True))

    def _next(self) -> tuple["Finder", dict[bytes, str]] | None:
        with self._lock:
            while self._searches:
                search, batch = self._searches[-1], dict[bytes, str]()
                while search.waiting and len(batch) < BATCH:
                    key, text = search.waiting.popleft()
                    batch |= {} if key in self._vectors else {key: text}
                if batch:
                    return search.finder, batch
                self._searches.pop().done.set()
            self._thread = None
            return None


_WORKER = _Worker()


class Finder:
    def __init__(self, embedder: Embedder, owner: str = "") -> None:
        """Owners share no vectors, or a quick answer would show what another has read."""
        self.embedder, self._salt = embedder, f"{owner}\0{embedder.name}\0"
        self._rests_until = 0.0

    def nearest(self, query: str, texts: Sequence[str], most: int) -> tuple[list[int], int]:
        """The indexes of the nearest texts, best first, and how many have yet to be read.

        Texts are read in the order given, and that goes on after the answer.
        """
        if not texts or time.monotonic() < self._rests_until or not is_at_hand(self.embedder):
            return [], 0
        cut = [text[:PAGE_CHARS] for text in (query, *texts[:MOST_TEXTS])]
        keys = [xxh3_128_digest((self._salt + text).encode(errors="replace")) for text in cut]
        if any(vector is None for vector in _WORKER.vectors(keys)):
            _WORKER.take(search := _Search(self, deque(zip(keys, cut, strict=True))))
            search.done.wait(WAIT_SECONDS)
        asked, *vectors = _WORKER.vectors(keys)
        ready = {at: vector for at, vector in enumerate(vectors) if vector is not None}
        unread = 0 if time.monotonic() < self._rests_until else len(vectors) - len(ready)
        if asked is None or not ready:
            return [], unread
        cosines = np.array(list(ready.values()), np.float32) @ asked.astype(np.float32)
        places = list(ready)
        return [places[n] for n in nearest(cosines, most)], unread

    def rest(self, error: EmbedderError) -> None:
        self._rests_until = time.monotonic() + RETRY_SECONDS
        self.close()
        log.warning("%s. Recall searches by keywords alone for now.", error)

    def close(self) -> None:
        """Gives up the texts that are still to be read."""
        _WORKER.drop(self)
