"""Long-term memory: the one class that callers use."""

import asyncio
import heapq
import math
import os
import tempfile
import time
import weakref
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache, wraps
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO, Literal, ParamSpec, Self, TypeVar

from msgspec import structs

from hotset.base.paths import data_dir
from hotset.errors import HotsetError
from hotset.memory import transcripts, transfer
from hotset.memory.dates import Period, When, moment
from hotset.memory.embedding import Embedder, default_embedder
from hotset.memory.files import read_text
from hotset.memory.indexer import Indexer
from hotset.memory.metadata import Value, Where, checked, conditions, meets
from hotset.memory.profile import LINE_CHARS, in_force, oldest_first
from hotset.memory.quoting import frame_tokens, quote, quoted_tokens
from hotset.memory.records import TIERS, Hit, MemoryRecord, Shelf, Tier, project_scope
from hotset.memory.search import Query, Searcher, pack
from hotset.memory.smalltalk import is_small_talk
from hotset.memory.sqlite import SqliteStorage
from hotset.memory.storage import Storage
from hotset.memory.text import speaker, storable
from hotset.store import is_postgres

DEFAULT_BUDGET = 2_000
QUERY_CHARS = 4_000
SHORTEST_STAMP = 10**8
"""Seconds since 1970. A smaller number was meant as a lifetime, and would expire at once."""

Scopes = str | Sequence[str] | None
Tiers = Tier | Literal["all"]


P = ParamSpec("P")
T = TypeVar("T")


def _on_a_thread(method: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The method as a coroutine, which leaves the event loop free while it works."""

    @wraps(method)
    async def run(*args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(method, *args, **kwargs)

    return run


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

    @property
    def embedder(self) -> Embedder | None:
        return self._embedder

    def serve_requests(self) -> None:
        """From now on no call waits for the model's download. Until then, it goes by keywords."""
        self._indexer.waits_for_download = False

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
        metadata: Mapping[str, Value] | None = None,
        expires: When | timedelta | Literal["never"] | None = None,
    ) -> str:
        """Remember `text` and return its id. From then on it survives even `kill -9`.

        Indexing and embedding follow in the background. A repeat merges with the first.
        A fact with a `key` replaces older ones with that key. Turns of one `thread` are found
        together; so, with no thread, are texts that have a time or start with `Speaker: `.
        `expires` is a time, or a span from now.
        """
        _string(text, "A memory's text")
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
            metadata=checked(metadata),
            expires=_expiry(expires),
        )
        self._storage.append([record])
        self._indexer.wake()
        return record.id

    def update(
        self,
        id: str,
        text: str | None = None,
        *,
        scope: Scopes = None,
        metadata: Mapping[str, Value] | None = None,
        expires: When | timedelta | Literal["never"] | None = None,
    ) -> str:
        """Change what is given of a memory, and erase what it was. Returns its new id.

        A new text counts as said now.
        """
        if (old := self.get(id, scope=scope)) is None:
            raise HotsetError(f"No memory in {', '.join(self._scopes(scope))} has that id.")
        if old.origin:
            raise HotsetError("A summary follows its original. Update that, or forget both.")
        changes: dict[str, Any] = {}
        if text is not None and text != old.text:
            changes |= {"text": storable(_string(text, "A memory's text")), "at": datetime.now(UTC)}
        if metadata is not None:
            changes["metadata"] = checked(metadata)
        if expires is not None:
            changes["expires"] = _expiry(expires)
        new = MemoryRecord(**structs.asdict(old) | changes)
        if new.id == old.id and new.text != old.text:
            self._erase([old])  # A repeat would keep the first wording.
        # The new one is safe before the old one goes.
        self._storage.append([new], count_repeats=False)
        self._indexer.index()
        if expires is not None:  # A repeat would keep the later one.
            self._storage.set_expiry(new.id, new.expires.timestamp() if new.expires else None)
        if new.id != old.id:
            self._erase([old])
        self._indexer.wake()
        return new.id

    def search(
        self,
        query: str,
        budget: int = DEFAULT_BUDGET,
        *,
        scope: Scopes = None,
        tier: Tiers = "recall",
        since: When | None = None,
        until: When | None = None,
        where: Where | None = None,
    ) -> list[Hit]:
        """The best hits, best first, whose texts together fit in `budget` tokens.

        The query is plain text: no character in it is syntax.
        """
        within = (
            -math.inf if since is None else moment(since).timestamp(),
            math.inf if until is None else moment(until).timestamp(),
        )
        hits = self._candidates(query, budget, self._shelves(scope, tier), within, where)
        return pack(hits, budget, attrgetter("tokens"))

    def recall(
        self,
        query: str,
        budget: int = DEFAULT_BUDGET,
        *,
        scope: Scopes = None,
        tier: Tiers = "recall",
        skip: Callable[[Hit], bool] = lambda _: False,
        where: Where | None = None,
    ) -> str:
        """A search as quoted text for a prompt, within `budget` with its dates and sources.

        Small talk, such as "thanks", recalls nothing.
        """
        if is_small_talk(_string(query, "A query")):
            return ""
        shelves = self._shelves(scope, tier)
        hits = self._candidates(query, 2 * budget, shelves, (-math.inf, math.inf), where)
        wanted = (hit for hit in hits if not skip(hit))
        return quote(pack(wanted, budget - frame_tokens(), quoted_tokens))

    def get(self, id: str, *, scope: Scopes = None) -> MemoryRecord | None:
        """The whole memory, exactly as it was added."""
        self._indexer.index()
        record = self._storage.get(storable(_string(id, "Each id")))
        if record and record.scope in self._scopes(scope) and not record.has_expired(time.time()):
            return record
        return None

    def records(
        self,
        *,
        scope: Scopes = None,
        tier: Tiers = "recall",
        limit: int | None = None,
        source: str | None = None,
        where: Where | None = None,
    ) -> Iterator[MemoryRecord]:
        """Newest first."""
        now, wanted = time.time(), conditions(where)
        stored = self._stored(scope, tier, _label(source))
        current = (r for r in stored if not r.has_expired(now) and meets(r.metadata, wanted))
        return islice(current, limit)

    def _stored(
        self, scope: Scopes, tier: Tiers, source: str | None = None
    ) -> Iterator[MemoryRecord]:
        """With those that have expired, and are not yet erased."""
        self._indexer.index()
        shelves = self._shelves(scope, tier)
        each = [self._storage.records(s, newest_first=True, source=source) for s in shelves]
        return heapq.merge(*each, key=attrgetter("at"), reverse=True)

    def profile(self, *, scope: str | None = None) -> list[str]:
        """The user's standing instructions and lasting facts, oldest first."""
        return oldest_first(in_force(self.records(scope=scope, tier="profile")))

    def set_profile(self, lines: str | Iterable[str], *, scope: str | None = None) -> None:
        """Make the profile just these lines, given as a list or as one text."""
        given = lines.splitlines() if isinstance(lines, str) else lines
        wanted = dict.fromkeys(storable(line.strip()) for line in given if line.strip())
        if any(len(line) > LINE_CHARS for line in wanted):
            raise HotsetError(f"A line of a profile has at most {LINE_CHARS} characters.")
        stored = list(self._stored(scope, "profile"))
        kept = {r.text: r.id for r in in_force(stored) if r.text in wanted}
        self._storage.forget({record.id for record in stored} - set(kept.values()))
        for line in wanted:
            if line not in kept:
                self.add(line, scope=scope, tier="profile")

    def scopes(self) -> list[str]:
        self._indexer.index()
        return sorted(self._storage.scopes())

    def forget(
        self,
        *ids: str,
        source: str | None = None,
        containing: str | None = None,
        everything: bool = False,
        where: Where | None = None,
        scope: Scopes = None,
    ) -> int:
        """Erase from every tier and every index the memories that meet all the conditions given.

        A summary and its original go together. Returns how many went.
        """
        if not (ids or source or where or (containing and containing.strip()) or everything):
            raise HotsetError(
                "Say what to forget: ids, a source, some text, a filter, or everything."
            )
        records: Iterable[MemoryRecord] = (
            filter(None, (self.get(id, scope=scope) for id in ids))
            if ids
            else self._stored(scope, "all")
        )
        phrase, wanted = (containing or "").casefold(), conditions(where)
        return self._erase(
            record
            for record in records
            if source in (None, record.source)
            and phrase in record.text.casefold()
            and meets(record.metadata, wanted)
        )

    def _erase(self, records: Iterable[MemoryRecord]) -> int:
        """A message takes its lines of the profile with it, and the transcripts that have it."""
        ids: set[str] = set()
        messages: dict[str, set[str]] = {}
        profiles = cache(lambda scope: list(self._stored(scope, "profile")))
        for record in records:
            ids.add(record.id)
            if record.source and record.tier == "recall":
                ids.update(
                    line.id for line in profiles(record.scope) if line.source == record.source
                )
                if opening := transcripts.opening(record.text):
                    messages.setdefault(record.scope, set()).add(opening)
        for scope, openings in messages.items():
            archived = self._stored(scope, "archive")
            ids.update(record.id for record in archived if transcripts.has_any(record, openings))
        return self._storage.forget(ids)

    def discard(self, ids: Iterable[str]) -> None:
        """Drop memories whose text another now holds. Unlike `forget`, it rewrites no file."""
        self._storage.forget(set(ids), scrub=False)

    def fate(
        self,
        text: str,
        source: str,
        *,
        scope: str | None = None,
        tier: Tier = "recall",
        thread: str | None = None,
        key: str | None = None,
    ) -> Literal["kept", "forgotten"] | None:
        """What became of a part of a conversation, if it was ever added with these arguments."""
        record = MemoryRecord(
            text=storable(text),
            at=datetime.now(UTC),
            scope=self._scopes(scope)[0],
            tier=tier,
            source=_label(source),
            thread=_label(thread),
            key=_label(key),
        )
        self._indexer.index()
        if known := self._storage.get(record.id):
            return "forgotten" if known.has_expired(time.time()) else "kept"
        return "forgotten" if (trace := record.trace) and self._storage.has_trace(trace) else None

    def export(self, file: BinaryIO, *, scope: Scopes = None) -> int:
        """Write every tier as JSON Lines. Returns how many memories."""
        self._indexer.index()
        originals_first = sorted(self._shelves(scope, "all"), key=attrgetter("tier"))
        records = (record for shelf in originals_first for record in self._storage.records(shelf))
        now = time.time()
        current = (record for record in records if not record.has_expired(now))
        return sum(1 for line in transfer.dump(current) if file.write(line)) - 1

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
        """Wait until all that was added is indexed and embedded, and what has expired is erased."""
        self._indexer.flush(progress)

    aadd = _on_a_thread(add)
    aupdate = _on_a_thread(update)
    asearch = _on_a_thread(search)
    arecall = _on_a_thread(recall)
    aget = _on_a_thread(get)
    aforget = _on_a_thread(forget)
    aprofile = _on_a_thread(profile)

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def _candidates(
        self, text: str, budget: int, shelves: list[Shelf], within: Period, where: Where | None
    ) -> list[Hit]:
        if budget < 0:
            raise HotsetError("The budget is a number of tokens, and cannot be negative.")
        tags = conditions(where)
        if len(_string(text, "A query")) > QUERY_CHARS:
            text = f"{text[: QUERY_CHARS // 2]}\n{text[-QUERY_CHARS // 2 :]}"
        if not (text := storable(text).strip()):
            return []
        self._indexer.index()
        for shelf in shelves:
            self._indexer.catch_up(shelf)
        now = time.time()
        expired = [passage for _, passage in self._storage.expired(now)]
        if expired:
            self._indexer.wake()
        query = Query(text, budget, now, within, tags, expired)
        # Small talk means about as much as any other, so only its own words are looked for.
        if self._embedder and not is_small_talk(text):
            vectors = self._indexer.vectors([text])
            if vectors is not None:
                query = replace(query, model=self._embedder.name, vector=vectors[0])
        return [hit for shelf in shelves for hit in self._searcher.search(shelf, query)]

    def _scopes(self, scope: Scopes) -> list[str]:
        names = [self.scope] if scope is None else [scope] if isinstance(scope, str) else scope
        return [storable(name) for name in dict.fromkeys(names)]

    def _shelves(self, scope: Scopes, tier: Tiers) -> list[Shelf]:
        if tier != "all" and tier not in TIERS:
            raise HotsetError("The tier must be recall, archive, profile or all.")
        tiers = TIERS if tier == "all" else (tier,)
        return [Shelf(name, each) for name in self._scopes(scope) for each in tiers]


def _expiry(expires: When | timedelta | None) -> datetime | None:
    if isinstance(expires, timedelta):
        return moment(time.time() + expires.total_seconds())
    if isinstance(expires, int | float) and expires < SHORTEST_STAMP:
        raise HotsetError(f"expires is a time. For a span, give timedelta(seconds={expires}).")
    return None if expires is None or expires == "never" else moment(expires)


def _string(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise HotsetError(f"{what} must be a string, and is a {type(value).__name__}.")
    return value


def _label(value: object) -> str | None:
    """Callers also name things with numbers and paths."""
    return None if value is None else storable(str(value))
