"""Memory in the PostgreSQL database that replicas share, with its vectors in pgvector."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from typing import Any

import numpy as np
from msgspec import json, msgpack

from hotset.memory.catalog import Ids
from hotset.memory.dates import moment
from hotset.memory.embedding import Vectors
from hotset.memory.passages import Passage, split
from hotset.memory.records import Hit, MemoryRecord, Shelf
from hotset.memory.sqlite import BATCH_BYTES
from hotset.memory.storage import Changes
from hotset.store.postgres import PostgresStore, lock
from hotset.store.sql import Sql

FORMAT = 3
RECORDS_AT_ONCE = 100

# Texts and labels are bytes, as PostgreSQL's text cannot hold a NUL. A word is kept as the hash of
# its stem and shelf, so that the index has one short list for each.
_SCHEMA = """
CREATE EXTENSION IF NOT EXISTS vector;
CREATE TEXT SEARCH DICTIONARY memory_stems (TEMPLATE = snowball, LANGUAGE = english);
CREATE SEQUENCE memory_revisions;
CREATE TABLE memory_inbox (
    tenant TEXT, seq BIGSERIAL, counts BOOLEAN, record BYTEA, PRIMARY KEY (tenant, seq));
CREATE TABLE memory_shelves (
    tenant TEXT, shelf BIGINT, scope BYTEA, revision BIGINT, erased BIGINT,
    PRIMARY KEY (tenant, shelf));
CREATE TABLE memory_records (
    seq BIGSERIAL PRIMARY KEY, tenant TEXT, id TEXT, shelf BIGINT, origin TEXT,
    at DOUBLE PRECISION, count BIGINT, labels BYTEA, UNIQUE (tenant, id));
CREATE INDEX ON memory_records (shelf, at);
CREATE INDEX ON memory_records (origin) WHERE origin IS NOT NULL;
CREATE TABLE memory_passages (
    id BIGSERIAL PRIMARY KEY, memory BIGINT REFERENCES memory_records ON DELETE CASCADE,
    tenant TEXT, shelf BIGINT, revision BIGINT, wants_vector BOOLEAN, at DOUBLE PRECISION,
    tokens INTEGER, thread BIGINT, speaker BIGINT, key BIGINT, traits INTEGER, text BYTEA,
    words BIGINT[]);
CREATE INDEX ON memory_passages (memory);
CREATE INDEX ON memory_passages (shelf, revision);
CREATE INDEX ON memory_passages (shelf, id) WHERE wants_vector;
CREATE INDEX ON memory_passages USING gin (words) WITH (fastupdate = off);
CREATE TABLE memory_vectors (
    passage BIGINT REFERENCES memory_passages ON DELETE CASCADE, tenant TEXT, shelf BIGINT,
    model TEXT, vector vector, PRIMARY KEY (passage, model));
CREATE INDEX ON memory_vectors (shelf, model, passage)
"""
_TO_FORMAT_2 = """
ALTER TABLE memory_records ADD COLUMN expires DOUBLE PRECISION;
CREATE INDEX ON memory_records (tenant, expires) WHERE expires IS NOT NULL
"""
_TO_FORMAT_3 = "CREATE TABLE memory_traces (tenant TEXT, trace BIGINT, PRIMARY KEY (tenant, trace))"
_UPGRADES = (_TO_FORMAT_2, _TO_FORMAT_3)
_WORD = "hashtextextended((ts_lexize('memory_stems', {}))[1], ?)"
_TRACE = "FROM memory_traces WHERE tenant = ? AND trace = ?"
_LABELS = ("scope", "tier", "source", "thread", "key", "metadata")
"""Format 1 had no metadata, so its lists are shorter."""
_RECORD = """SELECT at, count, origin, expires, labels,
    (SELECT string_agg(text, '' ORDER BY id) FROM memory_passages WHERE memory = r.seq)
    FROM memory_records r WHERE tenant = ?"""


class PostgresStorage:
    """The memories of the store's tenant. See `Storage` for what each method promises."""

    def __init__(self, store: PostgresStore) -> None:
        self._store, self._tenant, self._prepared = store, store.tenant, False

    def _ready(self) -> PostgresStore:
        if not self._prepared:
            self._store.prepare("memory", FORMAT, ";".join([_SCHEMA, *_UPGRADES]), _UPGRADES)
            self._prepared = True
        return self._store

    def _rows(self, query: str, *parameters: Any) -> list[Any]:
        return self._ready().rows(query, *parameters)

    @contextmanager
    def _writing(self) -> Iterator[Sql]:
        """One writer at a time, so that ids and revisions become visible in their order."""
        with self._ready().transaction(write=True) as sql:
            lock(sql, f"memory {self._tenant}")
            yield sql

    def _number(self, shelf: Shelf) -> int:
        name = msgpack.encode([self._tenant, *shelf])
        return int.from_bytes(blake2b(name, digest_size=8).digest(), signed=True)

    def append(self, records: Iterable[MemoryRecord], *, count_repeats: bool = True) -> None:
        query = """INSERT INTO memory_inbox (tenant, counts, record)
            SELECT ?, ?, unnest(?::bytea[])"""
        self._rows(query, count_repeats, [msgpack.encode(record) for record in records])

    def index(self, limit: int) -> int:
        query = """SELECT seq, counts, record FROM (
                SELECT *, SUM(LENGTH(record)) OVER (ORDER BY seq) - LENGTH(record) AS ahead
                FROM memory_inbox WHERE tenant = ? ORDER BY seq LIMIT ?) waiting
            WHERE ahead <= ? ORDER BY seq"""
        waiting = self._rows(query, limit, BATCH_BYTES)
        if not waiting:
            return 0
        # The slow part is done before the lock is taken.
        records = [msgpack.decode(row[2], type=MemoryRecord) for row in waiting]
        passages = [split(record) for record in records]
        with self._writing() as sql:
            # Another thread or replica may have got to some first.
            claim = "DELETE FROM memory_inbox WHERE tenant = ? AND seq = ANY(?) RETURNING seq"
            ours = {seq for (seq,) in sql.execute(claim, [self._tenant, [r[0] for r in waiting]])}
            revision, shelves = _next_revision(sql), set()
            for (seq, counts, _), record, parts in zip(waiting, records, passages, strict=True):
                if seq in ours and self._put(sql, record, parts, counts, revision):
                    shelves.add(record.shelf)
            # A new shelf counts as erased, in case it once held other things under this name.
            sql.executemany(
                """INSERT INTO memory_shelves VALUES (?, ?, ?, ?, ?)
                ON CONFLICT (tenant, shelf) DO UPDATE SET revision = excluded.revision""",
                [
                    (self._tenant, self._number(s), s.scope.encode(), revision, revision)
                    for s in shelves
                ],
            )
        return len(waiting)

    def _put(
        self, sql: Sql, record: MemoryRecord, passages: list[Passage], counts: bool, revision: int
    ) -> bool:
        tenant, id, shelf = self._tenant, record.id, self._number(record.shelf)
        exists = "SELECT 1 FROM memory_records WHERE tenant = ? AND id = ?"
        if record.origin and not list(sql.execute(exists, [tenant, record.origin])):
            return False
        if trace := record.trace:
            sql.execute(f"DELETE {_TRACE}", [tenant, trace])
        at, expires = record.at.timestamp(), record.expires and record.expires.timestamp()
        added = sql.execute(
            """INSERT INTO memory_records (tenant, id, shelf, origin, at, count, expires, labels)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING seq""",
            [tenant, id, shelf, record.origin, at, record.count, expires, _labels(record)],
        )
        for (seq,) in added:
            outlines = [
                (p.wants_vector, at, p.tokens, p.thread, p.speaker, p.key, p.traits)
                for p in passages
            ]
            sql.executemany(
                f"""INSERT INTO memory_passages VALUES (DEFAULT, {"?, " * 12}ARRAY(
                SELECT DISTINCT {_WORD.format("term")} FROM unnest(string_to_array(?, ' ')) term
                ))""",
                [
                    (seq, tenant, shelf, revision, *outline, p.text.encode(), shelf, p.terms)
                    for p, outline in zip(passages, outlines, strict=True)
                ],
            )
            return True
        [row] = sql.execute(f"{_RECORD} AND id = ?", [tenant, id])
        known = _record(*row)
        merged = known.repeated(record)
        count = merged.count if counts else known.count
        expires = merged.expires and merged.expires.timestamp()
        sql.execute(
            """WITH r AS (UPDATE memory_records SET at = ?, count = ?, expires = ?, labels = ?
                WHERE tenant = ? AND id = ? RETURNING seq, at)
            UPDATE memory_passages SET at = r.at, revision = ? FROM r WHERE memory = r.seq""",
            [merged.at.timestamp(), count, expires, _labels(merged), tenant, id, revision],
        )
        return True

    def unembedded(self, model: str, limit: int, shelf: Shelf | None) -> list[tuple[int, str]]:
        # Vectors are made in order, so the last one of a shelf marks how far the work has got.
        query = f"""WITH s AS (SELECT shelf FROM memory_shelves WHERE tenant = ?
                {"AND shelf = ?" if shelf else ""})
            SELECT p.* FROM s, LATERAL (
                SELECT id, text FROM memory_passages WHERE shelf = s.shelf AND wants_vector
                AND id > (SELECT COALESCE(MAX(passage), 0) FROM memory_vectors
                          WHERE shelf = s.shelf AND model = ?)
                ORDER BY id LIMIT ?) p
            ORDER BY id LIMIT ?"""
        only = [self._number(shelf)] if shelf else []
        return [(id, text.decode()) for id, text in self._rows(query, *only, model, limit, limit)]

    def save_vectors(self, model: str, ids: Sequence[int], vectors: Vectors) -> None:
        with self._writing() as sql:
            sql.executemany(
                """INSERT INTO memory_vectors SELECT id, tenant, shelf, ?, ?::vector
                FROM memory_passages WHERE tenant = ? AND id = ? ON CONFLICT DO NOTHING""",
                [(model, _spelt(v), self._tenant, id) for id, v in zip(ids, vectors, strict=True)],
            )

    def changes(self, shelf: Shelf, since: int) -> Changes:
        number, where = self._number(shelf), "WHERE tenant = ? AND shelf = ?"
        state = self._rows(f"SELECT revision, erased FROM memory_shelves {where}", number)
        revision, erased = state[0] if state else (0, 0)
        if revision == since:
            return Changes(revision, [], False)
        complete = not erased <= since <= revision
        query = f"""SELECT id, memory, at, tokens, thread, speaker, key, traits
            FROM memory_passages {where} AND revision > ? ORDER BY id"""
        return Changes(revision, self._rows(query, number, 0 if complete else since), complete)

    def matching(self, shelf: Shelf, term: str) -> Ids:
        # Left to choose, a planner with no statistics yet would scan the shelf for each word.
        query = f"""SELECT string_agg(int8send(id), '' ORDER BY id) FROM memory_passages
            WHERE tenant = ? AND words @> ARRAY[{_WORD.format("?")}] AND shelf + 0 = ?"""
        [(joined,)] = self._rows(query, term, *[self._number(shelf)] * 2)
        return np.frombuffer(joined or b"", ">i8").astype(np.int64)

    def nearest(self, shelf: Shelf, model: str, vector: Vectors, count: int) -> tuple[Ids, Vectors]:
        # Exact, over one shelf. pgvector's indexes span all shelves, and give at most 1,000 rows.
        query = """WITH shelved AS NOT MATERIALIZED (
                SELECT * FROM memory_vectors WHERE tenant = ? AND shelf = ? AND model = ?)
            SELECT passage, vector <#> (SELECT ?::vector) FROM shelved ORDER BY 2 LIMIT ?"""
        rows = self._rows(query, self._number(shelf), model, _spelt(vector), count)
        found = np.array(rows, [("id", np.int64), ("negated", np.float32)])
        return found["id"], -found["negated"]

    def vectors(self, model: str, ids: Sequence[int]) -> dict[int, Vectors]:
        query = """SELECT passage, vector FROM memory_vectors
            WHERE tenant = ? AND model = ? AND passage = ANY(?)"""
        rows = self._rows(query, model, list(ids))
        return {id: np.array(json.decode(spelt), np.float32) for id, spelt in rows}

    def hits(self, ids: Sequence[int]) -> dict[int, Hit]:
        query = """SELECT p.id, text, tokens, r.id, r.at, origin, labels
            FROM memory_passages p JOIN memory_records r ON r.seq = p.memory
            WHERE p.tenant = ? AND p.id = ANY(?)"""
        hits = {}
        for position, text, tokens, id, at, origin, labels in self._rows(query, list(ids)):
            scope, tier, source, _, _, *metadata = msgpack.decode(labels)
            when = moment(at)
            hits[position] = Hit(
                text.decode(), source, when, id, scope, tier, tokens, position, origin, *metadata
            )
        return hits

    def get(self, id: str) -> MemoryRecord | None:
        found = self._rows(f"{_RECORD} AND id = ?", id) if id.isalnum() else []
        return _record(*found[0]) if found else None

    def records(
        self, shelf: Shelf, *, newest_first: bool = False, source: str | None = None
    ) -> Iterator[MemoryRecord]:
        order = "ORDER BY at DESC, seq DESC" if newest_first else "ORDER BY seq"
        listing = f"""SELECT seq FROM memory_records WHERE tenant = ? AND shelf = ?
            AND position(?::bytea IN labels) > 0 {order}"""
        places = [s for (s,) in self._rows(listing, self._number(shelf), (source or "").encode())]
        for start in range(0, len(places), RECORDS_AT_ONCE):
            batch = places[start : start + RECORDS_AT_ONCE]
            for row in self._rows(f"{_RECORD} AND seq = ANY(?) {order}", batch):
                # The listing also has those with the source in another label.
                if source in (None, (record := _record(*row)).source):
                    yield record

    def set_expiry(self, id: str, expires: float | None) -> None:
        query = "UPDATE memory_records SET expires = ? WHERE tenant = ? AND id = ?"
        with self._writing() as sql:
            sql.execute(query, [expires, self._tenant, id])

    def expired(self, now: float) -> list[tuple[str, int]]:
        query = """SELECT r.id, p.id FROM memory_records r JOIN memory_passages p ON memory = r.seq
            WHERE r.tenant = ? AND expires <= ?"""
        return self._rows(query, now)

    def scopes(self) -> list[str]:
        rows = self._rows("SELECT DISTINCT scope FROM memory_shelves WHERE tenant = ?")
        return [scope.decode() for (scope,) in rows]

    def forget(self, ids: Collection[str], *, scrub: bool = True) -> int:
        query = """WITH roots AS (SELECT ARRAY(SELECT COALESCE(origin, id) FROM memory_records
                WHERE tenant = ? AND id = ANY(?)) AS ids)
            SELECT seq FROM memory_records, roots
            WHERE tenant = ? AND (id = ANY(roots.ids) OR origin = ANY(roots.ids))"""
        tenant, gone = self._tenant, list[int]()
        with self._writing() as sql:
            places = [seq for (seq,) in sql.execute(query, [tenant, list(ids), tenant])]
            for start in range(0, len(places), RECORDS_AT_ONCE):
                batch = [tenant, places[start : start + RECORDS_AT_ONCE]]
                rows = sql.execute(f"{_RECORD} AND seq = ANY(?)", batch)
                traces = [(tenant, trace) for row in rows if (trace := _record(*row).trace)]
                sql.executemany(
                    "INSERT INTO memory_traces VALUES (?, ?) ON CONFLICT DO NOTHING", traces
                )
                erase = "DELETE FROM memory_records WHERE tenant = ? AND seq = ANY(?)"
                gone += [shelf for (shelf,) in sql.execute(f"{erase} RETURNING shelf", batch)]
            revision, touched = _next_revision(sql), (self._tenant, list(set(gone)))
            where = "WHERE tenant = ? AND shelf = ANY(?)"
            sql.execute(
                f"UPDATE memory_shelves SET revision = ?, erased = ? {where}",
                (revision, revision, *touched),
            )
            # A scope's name may be a person's.
            sql.execute(
                f"""DELETE FROM memory_shelves s {where}
                AND NOT EXISTS (SELECT FROM memory_records WHERE shelf = s.shelf)""",
                touched,
            )
        return len(gone)

    def has_trace(self, trace: int) -> bool:
        return bool(self._rows(f"SELECT 1 {_TRACE}", trace))

    def close(self) -> None:
        self._store.close()


def _next_revision(sql: Sql) -> int:
    [(revision,)] = sql.execute("SELECT nextval('memory_revisions')")
    return int(revision)


def _spelt(vector: Vectors) -> str:
    """pgvector reads and writes a vector as JSON does."""
    return json.encode(vector.tolist()).decode()


def _labels(record: MemoryRecord) -> bytes:
    return msgpack.encode([getattr(record, name) for name in _LABELS])


def _record(
    at: float, count: int, origin: str | None, expires: float | None, labels: bytes, text: bytes
) -> MemoryRecord:
    return MemoryRecord(
        text=text.decode(),
        at=moment(at),
        count=count,
        origin=origin,
        expires=None if expires is None else moment(expires),
        **dict(zip(_LABELS, msgpack.decode(labels), strict=False)),
    )
