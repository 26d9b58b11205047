"""The work that `add` leaves for later: indexing, embedding and expiry, on a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from hotset.errors import StoreError
from hotset.memory.embedding import (
    RETRY_SECONDS,
    Embedder,
    EmbedderError,
    Vectors,
    embed,
    is_at_hand,
)
from hotset.memory.records import Shelf
from hotset.memory.storage import Storage

log = logging.getLogger("hotset.memory")

INDEX_BATCH = 256
EMBED_BATCH = 32
AWAITED_BACKLOG = 256
# Starting at once would fight the caller for the interpreter while it finishes its reply.
DELAY = 0.2
# Erasing writes the whole file afresh. Until then, reads leave out what has expired.
ERASE_EVERY = 3_600.0


class Indexer:
    """All its work is found in storage, so whatever one process leaves undone another finishes."""

    def __init__(self, storage: Storage, embedder: Embedder | None) -> None:
        self._storage = storage
        self._embedder = embedder
        self.waits_for_download = True
        self._embedder_rests_until = 0.0
        self._erasing_rests_until = 0.0
        self._embedding = threading.Lock()
        self._state = threading.Lock()
        self._thread: threading.Thread | None = None
        self._wanted = False
        self._stopping = threading.Event()

    def wake(self) -> None:
        with self._state:
            self._wanted = True
            if not (self._thread and self._thread.is_alive()) and not self._stopping.is_set():
                thread = threading.Thread(target=self._run, name="hotset-memory", daemon=True)
                with suppress(RuntimeError):  # Python starts no thread while it is exiting.
                    thread.start()
                    self._thread = thread

    def index(self) -> None:
        while self._storage.index(INDEX_BATCH):
            pass

    def catch_up(self, shelf: Shelf) -> None:
        """Recent writes are embedded now. A long backlog is found by keywords in the meantime."""
        if self._embedder is None or not self._may_embed(self._embedder):
            return
        backlog = len(self._storage.unembedded(self._embedder.name, AWAITED_BACKLOG + 1, shelf))
        if backlog > AWAITED_BACKLOG:
            self.wake()
        else:
            while backlog > 0 and (done := self._embed_batch(shelf)):
                backlog -= done

    def _embed_batch(self, shelf: Shelf | None = None) -> int:
        if self._embedder is None:
            return 0
        with self._embedding:
            waiting = self._storage.unembedded(self._embedder.name, EMBED_BATCH, shelf)
            if not waiting or (vectors := self.vectors([text for _, text in waiting])) is None:
                return 0
            self._storage.save_vectors(self._embedder.name, [id for id, _ in waiting], vectors)
        return len(waiting)

    def flush(self, progress: Callable[[int], object]) -> None:
        self.index()
        self._erase_expired()
        while done := self._embed_batch():
            progress(done)

    def _erase_expired(self) -> None:
        if expired := {id for id, _ in self._storage.expired(time.time())}:
            self._erasing_rests_until = time.monotonic() + ERASE_EVERY
            self._storage.forget(expired)

    def vectors(self, texts: list[str]) -> Vectors | None:
        """None while there is no working embedder, as when offline before the first download."""
        if self._embedder is None or not self._may_embed(self._embedder):
            return None
        try:
            return embed(self._embedder, texts)
        except EmbedderError as error:
            self._embedder_rests_until = time.monotonic() + RETRY_SECONDS
            log.warning("%s. Memory is searched by keywords alone for now.", error)
            return None

    def _may_embed(self, embedder: Embedder) -> bool:
        is_rested = time.monotonic() >= self._embedder_rests_until
        return is_rested and (self.waits_for_download or is_at_hand(embedder))

    def close(self) -> None:
        self._stopping.set()
        thread = self._thread
        if thread and thread is not threading.current_thread():
            thread.join()
        self._storage.close()

    def _run(self) -> None:
        while not self._stopping.wait(DELAY):
            with self._state:
                if not self._wanted:
                    self._thread = None
                    return
                self._wanted = False
            try:
                while not self._stopping.is_set() and (
                    self._storage.index(INDEX_BATCH) or self._embed_batch()
                ):
                    pass
                if time.monotonic() >= self._erasing_rests_until:
                    self._erase_expired()
            except StoreError as error:
                log.warning("%s. What was added is safe, and will be indexed later.", error)
