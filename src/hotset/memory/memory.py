"""Long-term memory: the one class that callers use."""

import heapq
import math
import os
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO, Literal, Self

from hotset.base.paths import data_dir
from hotset.errors import HotsetError
from hotset.memory import transfer
from hotset.memory.dates import When, moment
from hotset.memory.embedding import Embedder, default_embedder
from hotset.memory.files import read_text
from hotset.memory.indexer import Indexer
from hotset.memory.quoting import frame_tokens, quote, quoted_tokens
from hotset.memory.records import TIERS, Hit, MemoryRecord, Shelf, Tier, project_scope
from hotset.memory.search import Query, Searcher, pack
from hotset.memory.sqlite import SqliteStorage
from hotset.memory.storage import Storage
from hotset.memory.text import speaker, storable
from hotset.store import is_postgres

DEFAULT_BUDGET = 2_000
QUERY_CHARS = 4_000

Scopes = str | Sequence[str] | None
Tiers = Tier | Literal["all"]


class Memory:
    """Recall memory, searched by words, meaning and time, over an archive of verbatim text.

    `path` is a SQLite file, a folder to keep one in, `:memory:` for a temporary one, a
    `postgresql://` URL or any `Storage`.
    With none, it is the user's own file, and the scope defaults to the current project.
    `embedder` defaults to MiniLM if the `memory` extra is installed; None means keywords only.
    Safe to share between threads, and several processes may open one file.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | Storage | None = None,
        *,
        scope: str | None = None,
        embedder: Embedder | Literal["auto"] | None = "auto",
    ) -> None:
        if scope is None:
            scope = project_scope() if path is None else "default"
        self.scope = storable(scope)
        if path == ":memory:":
            self._scratch = tempfile.TemporaryDirectory(prefix="hotset-")
            path = self._scratch.name
        if is_postgres(path):
            from hotset.memory.postgres import PostgresStorage
            from hotset.store.postgres import PostgresStore

            path = PostgresStorage(PostgresStore(str(path)))
        if path is None or isinstance(path, str | os.PathLike):
            file = Path(path).expanduser() if path is not None else data_dir() / "memory.db"
            path = SqliteStorage(file / "memory.db" if file.is_dir() else file)
        self._storage: Storage = path
        self._embedder = default_embedder() if embedder == "auto" else embedder
        self._searcher = Searcher(self._storage)
        self._indexer = Indexer(self._storage, self._embedder)
        self._close = weakref.finalize(self, self._indexer.close)

    def add(
        self,
        text: str,
        at: When | None = None,
        source: str | None = None,
        *,
        scope: str | None = None,
        tier: Tier = "recall",
        thread: str | None = None,
        key: str | None = None,
        origin: str | None = None,
    ) -> str:
        """Remember `text` and return its id. From then on it survives even `kill -9`.

        Indexing and embedding follow in the background. A repeat merges with the first.
        A fact with a `key` replaces older ones with that key. Turns of one `thread` are found
        together; so, with no thread, are texts that have a time or start with `Speaker: `.
        """
        if origin is not None and self.get(origin, scope=scope) is None:
            raise HotsetError("The origin of a summary must be a memory in the same scope.")
        if thread is None and key is None and origin is None and (at is not None or speaker(text)):
            thread = ""
        record = MemoryRecord(
            text=storable(text),
            at=datetime.now(UTC) if at is None else moment(at),
            scope=self._scopes(scope)[0],
            tier=tier,
            source=_label(source),
            thread=_label(thread),
            key=_label(key),
            origin=origin,
        )
        self._storage.append([record])
        self._indexer.wake()
        return record.id

    def search(
        self,
        query: str,
        budget: int = DEFAULT_BUDGET,
        *,
        scope: Scopes = None,
        tier: Tiers = "recall",
        since: When | None = None,
        until: When | None = None,
    ) -> list[Hit]:
        """The best hits, best first, whose texts together fit in `budget` tokens.

        The query is plain text: no character in it is syntax.
        """
        within = (
            -math.inf if since is None else moment(since).timestamp(),
            math.inf if until is None else moment(until).timestamp(),
        )
        hits = self._candidates(query, budget, self._shelves(scope, tier), within)
        return pack(hits, budget, attrgetter("tokens"))

    def recall(
        self,
        query: str,
        budget: int = DEFAULT_BUDGET,
        *,
        scope: Scopes = None,
        skip: Callable[[Hit], bool] = lambda _: False,
    ) -> str:
        """A search as quoted text for a prompt, within `budget` with its dates and sources."""
        shelves = self._shelves(scope, "recall")
        hits = self._candidates(query, 2 * budget, shelves, (-math.inf, math.inf))
        wanted = (hit for hit in hits if not skip(hit))
        return quote(pack(wanted, budget - frame_tokens(), quoted_tokens))

    def get(self, id: str, *, scope: Scopes = None) -> MemoryRecord | None:
        """The whole memory, exactly as it was added."""
        self._indexer.index()
        record = self._storage.get(storable(id))
        return record if record and record.scope in self._scopes(scope) else None

    def records(
        self, *, scope: Scopes = None, tier: Tiers = "recall", limit: int | None = None
    ) -> Iterator[MemoryRecord]:
        """Newest first."""
        self._indexer.index()
        each = [self._storage.records(s, newest_first=True) for s in self._shelves(scope, tier)]
        return islice(heapq.merge(*each, key=attrgetter("at"), reverse=True), limit)

    def scopes(self) -> list[str]:
        self._indexer.index()
        return sorted(self._storage.scopes())

    def forget(
        self,
        *ids: str,
        source: str | None = None,
        containing: str | None = None,
        everything: bool = False,
        scope: Scopes = None,
    ) -> int:
        """Erase from both tiers and every index the memories that meet all the conditions given.

        A summary and its original go together. Returns how many went.
        """
        if not (ids or source or (containing and containing.strip()) or everything):
            raise HotsetError("Say what to forget: ids, a source, some text, or everything.")
        records: Iterable[MemoryRecord] = (
            filter(None, (self.get(id, scope=scope) for id in ids))
            if ids
            else self.records(scope=scope, tier="all")
        )
        phrase = (containing or "").casefold()
        return self._storage.forget(
            {r.id for r in records if source in (None, r.source) and phrase in r.text.casefold()}
        )

    def export(self, file: BinaryIO, *, scope: Scopes = None) -> int:
        """Write both tiers as JSON Lines. Returns how many memories."""
        self._indexer.index()
        originals_first = sorted(self._shelves(scope, "all"), key=attrgetter("tier"))
        records = (record for shelf in originals_first for record in self._storage.records(shelf))
        return sum(1 for line in transfer.dump(records) if file.write(line)) - 1

    def import_(self, path: str | os.PathLike[str], *, scope: str | None = None) -> Counter[str]:
        """Read an export, all of it or none. Returns how many memories went into each scope.

        They keep the scopes that the file gives them, unless `scope` is given.
        """
        into = None if scope is None else self._scopes(scope)[0]
        records = transfer.load(read_text(Path(path)), str(path), self.scope, into)
        self._storage.append(records, count_repeats=False)
        self._indexer.wake()
        return Counter(record.scope for record in records)

    def flush(self, progress: Callable[[int], object] = lambda _: None) -> None:
        """Wait until all that was added is indexed and embedded. Safety does not need it."""
        self._indexer.flush(progress)

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _candidates(
        self, text: str, budget: int, shelves: list[Shelf], within: tuple[float, float]
    ) -> list[Hit]:
        if budget < 0:
            raise HotsetError("The budget is a number of tokens, and cannot be negative.")
        if len(text) > QUERY_CHARS:
            text = f"{text[: QUERY_CHARS // 2]}\n{text[-QUERY_CHARS // 2 :]}"
        if not (text := storable(text).strip()):
            return []
        self._indexer.index()
        for shelf in shelves:
            self._indexer.catch_up(shelf)
        query = Query(text, budget, within)
        if self._embedder and (vectors := self._indexer.vectors([text])) is not None:
            query = Query(text, budget, within, self._embedder.name, vectors[0])
        return [hit for shelf in shelves for hit in self._searcher.search(shelf, query)]

    def _scopes(self, scope: Scopes) -> list[str]:
        names = [self.scope] if scope is None else [scope] if isinstance(scope, str) else scope
        return [storable(name) for name in dict.fromkeys(names)]

    def _shelves(self, scope: Scopes, tier: Tiers) -> list[Shelf]:
        if tier != "all" and tier not in TIERS:
            raise HotsetError("The tier must be recall, archive or all.")
        tiers = TIERS if tier == "all" else (tier,)
        return [Shelf(name, each) for name in self._scopes(scope) for each in tiers]


def _label(value: object) -> str | None:
    """Callers also name things with numbers and paths."""
    return None if value is None else storable(str(value))
