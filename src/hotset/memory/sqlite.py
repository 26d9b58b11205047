"""Memory in one SQLite file, shared safely by threads and processes."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec import json, msgpack

from hotset.base.database import Connection, Database
from hotset.errors import StoreError
from hotset.memory.catalog import Ids
from hotset.memory.dates import moment
from hotset.memory.embedding import Vectors
from hotset.memory.matrix import Matrix, decode, encode
from hotset.memory.metadata import Metadata
from hotset.memory.passages import Passage, split
from hotset.memory.records import Hit, MemoryRecord, Shelf
from hotset.memory.storage import Changes

FORMAT = 3
BUSY_SECONDS = 60
CHECKPOINT_TRIES = 600
# A passage's id starts with its shelf's, so every index reads one shelf as one range.
SPAN = 1 << 32
BATCH_BYTES = 1 << 20
MATRICES_KEPT = 256

_SCHEMA = f"""
CREATE TABLE inbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, counts, record);
CREATE TABLE shelves (
    id INTEGER PRIMARY KEY AUTOINCREMENT, scope, tier,
    used DEFAULT 0, revision DEFAULT 0, erased DEFAULT 0, UNIQUE (scope, tier));
CREATE TABLE memories (
    first INTEGER PRIMARY KEY, last, id UNIQUE, at, source, thread, key, origin, count);
CREATE INDEX memories_by_origin ON memories (origin) WHERE origin IS NOT NULL;
CREATE TABLE passages (
    id INTEGER PRIMARY KEY, memory INTEGER, revision, wants_vector,
    at, tokens, thread, speaker, key, traits, text);
CREATE INDEX passages_by_revision ON passages (id / {SPAN}, revision);
CREATE INDEX passages_wanting_vectors ON passages (id) WHERE wants_vector;
CREATE VIRTUAL TABLE words USING fts5(
    terms, tokenize = 'porter ascii', detail = none, columnsize = 0);
CREATE TABLE vectors (passage INTEGER, model, vector, UNIQUE (passage, model))
"""
_TO_FORMAT_2 = """
ALTER TABLE memories ADD COLUMN metadata;
ALTER TABLE memories ADD COLUMN expires;
CREATE INDEX memories_by_expiry ON memories (expires) WHERE expires IS NOT NULL
"""
_TO_FORMAT_3 = "CREATE TABLE traces (trace INTEGER PRIMARY KEY)"
_UPGRADES = (_TO_FORMAT_2, _TO_FORMAT_3)
_DATABASE = Database("memory", b"hsMM", FORMAT, ";".join([_SCHEMA, *_UPGRADES]), _UPGRADES)
_AMONG = "IN (SELECT value FROM json_each(?))"
_MEMORY = f"memories m JOIN shelves s ON s.id = m.first / {SPAN}"


class SqliteStorage:
    """See `Storage` for what each method promises."""

    def __init__(self, path: Path) -> None:
        self._db = Connection(_DATABASE, path, BUSY_SECONDS)
        # With a connection of its own, `add` waits for no search and pays for no checkpoint.
        self._inbox = Connection(_DATABASE, path, BUSY_SECONDS, tends_log=False)
        for connection in (self._db, self._inbox):
            with connection.transaction(None):
                pass  # A file that will not do is refused now, and not at the first use.
        self._matrices: dict[tuple[int, str], Matrix] = {}

    def append(self, records: Iterable[MemoryRecord], *, count_repeats: bool = True) -> None:
        rows = [(count_repeats, msgpack.encode(record)) for record in records]
        with self._inbox.writing() as db:
            db.executemany("INSERT INTO inbox (counts, record) VALUES (?, ?)", rows)

    def index(self, limit: int) -> int:
        waiting, size = [], 0
        with self._db.transaction() as db:
            for row in db.execute("SELECT * FROM inbox ORDER BY seq LIMIT ?", [limit]):
                waiting.append(row)
                if (size := size + len(row[2])) > BATCH_BYTES:
                    break
        if not waiting:
            return 0
        # The slow part is done before the write lock is taken.
        records = [msgpack.decode(row[2], type=MemoryRecord) for row in waiting]
        prepared = [(record, record.id, split(record)) for record in records]
        with self._db.writing() as db:
            for (seq, counts, _), (record, id, passages) in zip(waiting, prepared, strict=True):
                # Another thread or process may have got there first.
                if db.execute("DELETE FROM inbox WHERE seq = ?", [seq]).rowcount:
                    _put(db, record, id, passages, counts)
        return len(waiting)

    def unembedded(self, model: str, limit: int, shelf: Shelf | None) -> list[tuple[int, str]]:
        # Vectors are made in order, so the last one of a shelf marks how far the work has got.
        with self._db.transaction() as db:
            low, high = (0, SPAN) if shelf is None else (_number(db, shelf),) * 2
            return db.execute(
                f"""SELECT p.id, p.text FROM shelves s
                CROSS JOIN passages p INDEXED BY passages_wanting_vectors
                WHERE s.id BETWEEN ? AND ? AND wants_vector AND p.id < (s.id + 1) * {SPAN}
                AND p.id > coalesce(
                    (SELECT passage FROM vectors WHERE model = ?
                     AND passage BETWEEN s.id * {SPAN} AND (s.id + 1) * {SPAN}
                     ORDER BY passage DESC LIMIT 1), s.id * {SPAN})
                ORDER BY s.id, p.id LIMIT ?""",
                [low, high, model, limit],
            ).fetchall()

    def save_vectors(self, model: str, ids: Sequence[int], vectors: Vectors) -> None:
        codes = encode(vectors)
        with self._db.writing() as db:
            db.executemany(
                "INSERT OR IGNORE INTO vectors SELECT id, ?, ? FROM passages WHERE id = ?",
                [(model, code.tobytes(), id) for id, code in zip(ids, codes, strict=True)],
            )

    def changes(self, shelf: Shelf, since: int) -> Changes:
        with self._db.transaction() as db:
            number = _number(db, shelf)
            state = db.execute("SELECT revision, erased FROM shelves WHERE id = ?", [number])
            revision, erased = state.fetchone() or (0, 0)
            complete = not erased <= since <= revision
            outlines = db.execute(
                "SELECT id, memory, at, tokens, thread, speaker, key, traits FROM passages"
                f" WHERE id / {SPAN} = ? AND revision > ?",
                [number, 0 if complete else since],
            )
            return Changes(revision, sorted(outlines), complete)

    def matching(self, shelf: Shelf, term: str) -> Ids:
        phrase = '"' + term.replace('"', '""') + '"'
        with self._db.transaction() as db:
            # One string parsed by NumPy is several times quicker than a row for each match.
            (joined,) = db.execute(
                "SELECT group_concat(rowid) FROM words WHERE words MATCH ?"
                " AND rowid BETWEEN ? AND ?",
                [phrase, *_range(_number(db, shelf))],
            ).fetchone()
        return np.fromstring(joined or "", np.int64, sep=",")

    def nearest(self, shelf: Shelf, model: str, vector: Vectors, count: int) -> tuple[Ids, Vectors]:
        with self._db.transaction() as db:
            number = _number(db, shelf)
            state = db.execute("SELECT erased FROM shelves WHERE id = ?", [number])
            (erased,) = state.fetchone() or (0,)
            matrix = self._matrices.get((number, model))
            if matrix is None or matrix.revision != erased:
                if len(self._matrices) >= MATRICES_KEPT:
                    self._matrices.clear()
                matrix = self._matrices[number, model] = Matrix(len(vector), erased)
            low, high = _range(number)
            fresh = db.execute(
                "SELECT passage, vector FROM vectors WHERE passage > ? AND passage <= ?"
                " AND model = ? ORDER BY passage",
                [max(low, matrix.last), high, model],
            )
            while rows := fresh.fetchmany(8_192):
                ids, codes = zip(*rows, strict=True)
                matrix.extend(ids, np.frombuffer(b"".join(codes), np.int8).reshape(len(ids), -1))
            return matrix.nearest(vector, count)

    def vectors(self, model: str, ids: Sequence[int]) -> dict[int, Vectors]:
        with self._db.transaction() as db:
            rows = db.execute(
                f"SELECT passage, vector FROM vectors WHERE model = ? AND passage {_AMONG}",
                [model, _listed(ids)],
            )
            return {id: decode(np.frombuffer(code, np.int8)) for id, code in rows}

    def hits(self, ids: Sequence[int]) -> dict[int, Hit]:
        with self._db.transaction() as db:
            rows = db.execute(
                "SELECT text, source, m.at, m.id, scope, tier, tokens, p.id, origin, metadata"
                f" FROM passages p CROSS JOIN {_MEMORY} WHERE m.first = p.memory AND p.id {_AMONG}",
                [_listed(ids)],
            ).fetchall()
        hits = {}
        for text, source, at, id, scope, tier, tokens, position, origin, metadata in rows:
            when, pairs = moment(at), _metadata(metadata)
            hits[position] = Hit(
                text, source, when, id, scope, tier, tokens, position, origin, pairs
            )
        return hits

    def get(self, id: str) -> MemoryRecord | None:
        with self._db.transaction() as db:
            return _get(db, id)

    def records(
        self, shelf: Shelf, *, newest_first: bool = False, source: str | None = None
    ) -> Iterator[MemoryRecord]:
        order = "at DESC, first DESC" if newest_first else "first"
        with self._db.transaction() as db:
            ids = db.execute(
                "SELECT id FROM memories WHERE first BETWEEN ? AND ? AND (? OR source = ?)"
                f" ORDER BY {order}",
                [*_range(_number(db, shelf)), source is None, source],
            ).fetchall()
        return filter(None, (self.get(id) for (id,) in ids))

    def set_expiry(self, id: str, expires: float | None) -> None:
        with self._db.writing() as db:
            db.execute("UPDATE memories SET expires = ? WHERE id = ?", [expires, id])

    def expired(self, now: float) -> list[tuple[str, int]]:
        with self._db.transaction() as db:
            query = """SELECT m.id, p.id FROM memories m CROSS JOIN passages p
                WHERE expires <= ? AND p.id BETWEEN first AND last"""
            return db.execute(query, [now]).fetchall()

    def scopes(self) -> list[str]:
        with self._db.transaction() as db:
            return [scope for (scope,) in db.execute("SELECT DISTINCT scope FROM shelves")]

    def forget(self, ids: Collection[str], *, scrub: bool = True) -> int:
        with self._db.writing() as db:
            found = db.execute(
                f"""WITH roots AS (SELECT coalesce(origin, id) FROM memories WHERE id {_AMONG})
                SELECT id, first, last FROM memories WHERE id IN roots OR origin IN roots""",
                [_listed(ids)],
            ).fetchall()
            if not found:
                return 0
            records = filter(None, (_get(db, id) for id, _, _ in found))
            traces = [[trace] for record in records if (trace := record.trace)]
            db.executemany("INSERT OR IGNORE INTO traces VALUES (?)", traces)
            spans = [(first, last) for _, first, last in found]
            for rows in _ERASED:
                db.executemany(f"DELETE FROM {rows} BETWEEN ? AND ?", spans)
            for number in {first // SPAN for first, _ in spans}:
                _note_erasure(db, number)
            if not scrub:
                return len(spans)
            # Until its segments are merged, FTS5 keeps the words of deleted rows.
            db.execute("INSERT INTO words (words) VALUES ('optimize')")
            self._matrices.clear()
        # SQLite zeroes a deleted row, but not the copies left behind when it once moved that row.
        with self._db.transaction(None) as db:
            db.execute("VACUUM")
        # The write-ahead log still has the pages as they were.
        if not self._db.truncate_log(CHECKPOINT_TRIES):
            raise StoreError(
                "The memories are forgotten, but their text may still be on disk: "
                "another program is reading the file. It goes once that closes it."
            )
        return len(spans)

    def has_trace(self, trace: int) -> bool:
        with self._db.transaction() as db:
            return bool(db.execute("SELECT 1 FROM traces WHERE trace = ?", [trace]).fetchone())

    def close(self) -> None:
        self._inbox.close()
        self._db.close()


_ERASED = (
    "memories WHERE first",
    "passages WHERE id",
    "words WHERE rowid",
    "vectors WHERE passage",
)


def _number(db: sqlite3.Connection, shelf: Shelf) -> int:
    """Zero, whose range is empty, for a shelf that holds nothing."""
    row = db.execute("SELECT id FROM shelves WHERE scope = ? AND tier = ?", shelf).fetchone()
    return int(row[0]) if row else 0


def _range(number: int) -> tuple[int, int]:
    return number * SPAN, (number + 1) * SPAN - 1


def _listed(values: Iterable[int | str]) -> str:
    return json.encode(list(values)).decode()


def _exists(db: sqlite3.Connection, id: str) -> bool:
    return db.execute("SELECT 1 FROM memories WHERE id = ?", [id]).fetchone() is not None


def _metadata(stored: bytes | None) -> Metadata:
    return msgpack.decode(stored, type=Metadata) if stored else {}


def _get(db: sqlite3.Connection, id: str) -> MemoryRecord | None:
    names = ("scope", "tier", "source", "thread", "key", "origin", "count")
    found = db.execute(
        f"""SELECT first, last, at, metadata, expires, {", ".join(names)}
        FROM {_MEMORY} WHERE m.id = ?""",
        [id],
    ).fetchone()
    if found is None:
        return None
    first, last, at, metadata, expires, *values = found
    texts = db.execute("SELECT text FROM passages WHERE id BETWEEN ? AND ?", [first, last])
    return MemoryRecord(
        text="".join(text for (text,) in texts),
        at=moment(at),
        metadata=_metadata(metadata),
        expires=None if expires is None else moment(expires),
        **dict(zip(names, values, strict=True)),
    )


def _put(
    db: sqlite3.Connection, record: MemoryRecord, id: str, passages: list[Passage], counts: bool
) -> None:
    if record.origin and not _exists(db, record.origin):
        return  # The original was forgotten while its summary was being written.
    if trace := record.trace:
        db.execute("DELETE FROM traces WHERE trace = ?", [trace])
    known = _get(db, id)
    merged = known.repeated(record) if known else record
    expires = merged.expires and merged.expires.timestamp()
    if not _number(db, record.shelf):
        db.execute("INSERT INTO shelves (scope, tier) VALUES (?, ?)", record.shelf)
        # Its revisions start past those of any shelf that had this name and was forgotten.
        db.execute(
            f"UPDATE shelves SET revision = id * {SPAN}, erased = id * {SPAN}"
            " WHERE scope = ? AND tier = ?",
            record.shelf,
        )
    number, used, revision = db.execute(
        "UPDATE shelves SET used = used + ?, revision = revision + 1 WHERE scope = ? AND tier = ?"
        " RETURNING id, used, revision",
        [0 if known else len(passages), *record.shelf],
    ).fetchall()[0]
    if known:
        at, count = merged.at.timestamp(), merged.count if counts else known.count
        (span,) = db.execute(
            "UPDATE memories SET at = ?, source = ?, count = ?, expires = ? WHERE id = ?"
            " RETURNING first, last",
            [at, merged.source, count, expires, id],
        ).fetchall()
        db.execute(
            "UPDATE passages SET at = ?, revision = ? WHERE id BETWEEN ? AND ?",
            [at, revision, *span],
        )
        return
    last, at = number * SPAN + used, record.at.timestamp()
    first = last - len(passages) + 1
    labels = (record.source, record.thread, record.key, record.origin)
    metadata = msgpack.encode(record.metadata) if record.metadata else None
    db.execute(
        "INSERT INTO memories VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [first, last, id, at, *labels, record.count, metadata, expires],
    )
    for n, p in enumerate(passages, first):
        outline = (at, p.tokens, p.thread, p.speaker, p.key, p.traits)
        db.execute(
            "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [n, first, revision, p.wants_vector, *outline, p.text],
        )
        db.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", [n, p.terms])


def _note_erasure(db: sqlite3.Connection, number: int) -> None:
    if db.execute("SELECT 1 FROM memories WHERE first BETWEEN ? AND ?", _range(number)).fetchone():
        db.execute(
            "UPDATE shelves SET revision = revision + 1, erased = revision + 1 WHERE id = ?",
            [number],
        )
    else:  # A scope's name may be a person's.
        db.execute("DELETE FROM shelves WHERE id = ?", [number])
