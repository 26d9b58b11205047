"""Finds a project's pages by what they mean, with the embedder that memory uses.

Embedding takes far longer than indexing words, so a thread does it. A search uses what is ready.
"""

import atexit
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from threading import Lock, Thread
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from hotset.base.text import Span, paginate
from hotset.errors import HotsetError
from hotset.memory.embedding import PAGE_CHARS, Embedder, Vectors, embed, nearest
from hotset.workspace.database import opened
from hotset.workspace.index import LARGEST_INDEXED
from hotset.workspace.roots import UNSETTLED, Roots, Unavailable, is_same

log = logging.getLogger("hotset")

MOST_PAGES = 20_000
"""Some minutes of one core. The files nearest the root come first."""
PAGES_A_FILE, BATCH = 200, 16
FIRST_WAIT_SECONDS, WAIT_SECONDS = 5.0, 0.3
STOP_SECONDS = 10

_SCHEMA = "CREATE TABLE vectors (key PRIMARY KEY, vector)"


class _Stopped(Exception):
    pass


class _File(NamedTuple):
    stamp: int
    spans: Sequence[Span]
    keys: Sequence[bytes]
    vectors: Vectors


class Meaning:
    def __init__(self, path: Path, roots: Roots, embedder: Embedder) -> None:
        self._path, self._roots, self._embedder = path, roots, embedder
        self._files: dict[str, _File] = {}
        self._seen: Mapping[str, int] = {}
        self._worker: Thread | None = None
        self._lock = Lock()
        self._failed = self._stopping = False
        atexit.register(self._stop)

    def _stop(self) -> None:
        """The process would abort if it ended while the thread was inside the model."""
        self._stopping = True
        if self._worker:
            self._worker.join(STOP_SECONDS)

    def search(
        self, query: str, files: Mapping[str, int], limit: int
    ) -> tuple[list[tuple[str, Span]], bool]:
        """The nearest pages, best first, and whether files are still being read."""
        is_busy = self._catch_up(files)
        known = dict(self._files).items()
        ready = [
            (path, file) for path, file in known if files.get(path) == file.stamp and file.keys
        ]
        if self._failed or not ready:
            return [], is_busy
        try:
            asked = embed(self._embedder, [query])[0]
        except HotsetError as error:
            self._give_up(error)
            return [], False
        cosines = np.concatenate([file.vectors @ asked for _, file in ready])
        pages = [(path, span) for path, file in ready for span in file.spans]
        return [pages[n] for n in nearest(cosines, limit)], is_busy

    def _catch_up(self, files: Mapping[str, int]) -> bool:
        """A small project is ready within the first wait, and a few edits within a later one."""
        with self._lock:
            worker, wait = self._worker, WAIT_SECONDS if self._worker else FIRST_WAIT_SECONDS
            if self._failed or (worker and worker.is_alive()):
                return not self._failed
            if files == self._seen and UNSETTLED not in files.values():
                return False
            self._seen = dict(files)
            worker = self._worker = Thread(target=self._update, args=[self._seen], daemon=True)
            worker.start()
        worker.join(wait)
        return worker.is_alive()

    def _update(self, files: Mapping[str, int]) -> None:
        room, current, changed = MOST_PAGES, {}, False
        try:
            for path in sorted(files, key=lambda path: (path.count("/") + path.count("\\"), path)):
                file = self._files.get(path)
                if not (file and is_same(file.stamp, files[path])):
                    file, changed = self._read(path, files[path]), True
                current[path] = self._files[path] = file
                if (room := room - len(file.keys)) <= 0:
                    break
            if changed or len(current) < len(self._files):
                self._files = current
                self._keep_only({key for file in current.values() for key in file.keys})
        except _Stopped:
            pass
        except (HotsetError, OSError) as error:
            self._give_up(error)

    def _read(self, path: str, stamp: int) -> _File:
        """Vectors are stored by their page's text, so an edit costs only the pages it changes."""
        try:
            lines = [line + "\n" for line in self._roots.lines(path, LARGEST_INDEXED)[0]]
        except Unavailable:
            lines = []
        pages = ((span, "".join(lines[slice(*span)])) for span in paginate(lines, (0, len(lines))))
        texts = {span: text[:PAGE_CHARS] for span, text in pages if text.strip()}
        spans, name = list(texts)[:PAGES_A_FILE], self._roots.show(path)
        named = [f"{name}\n{texts[span]}" for span in spans]
        keys = [
            xxh3_128_digest(f"{self._embedder.name}\0{t}".encode(errors="replace")) for t in named
        ]
        return _File(stamp, spans, keys, self._vectors(keys, named))

    def _vectors(self, keys: Sequence[bytes], texts: Sequence[str]) -> Vectors:
        if not keys:
            return np.zeros(0, np.float32)
        with opened(self._path, _SCHEMA) as db:
            query = f"SELECT key, vector FROM vectors WHERE key IN ({','.join('?' * len(keys))})"
            stored: dict[bytes, bytes] = dict(db.execute(query, keys))
        missing = [pair for pair in zip(keys, texts, strict=True) if pair[0] not in stored]
        for start in range(0, len(missing), BATCH):
            if self._stopping:
                raise _Stopped
            batch = dict(missing[start : start + BATCH])
            vectors = embed(self._embedder, list(batch.values())).astype(np.float16)
            new = dict(zip(batch, map(bytes, vectors), strict=True))
            with opened(self._path, _SCHEMA) as db:
                db.executemany("REPLACE INTO vectors VALUES (?, ?)", new.items())
            stored |= new
        return np.array([np.frombuffer(stored[key], np.float16) for key in keys], np.float32)

    def _keep_only(self, keys: set[bytes]) -> None:
        with opened(self._path, _SCHEMA) as db:
            unused = [row for row in db.execute("SELECT key FROM vectors") if row[0] not in keys]
            db.executemany("DELETE FROM vectors WHERE key = ?", unused)

    def _give_up(self, error: Exception) -> None:
        self._failed = True
        log.warning("Search goes by keywords alone until the server is started again. %s", error)
