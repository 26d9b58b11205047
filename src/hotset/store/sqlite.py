"""The default store: one SQLite file, which several processes can share."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

from hotset.errors import ForeignStore, StoreError
from hotset.paths import private_file
from hotset.store.sql import FORMAT_VERSION, SCHEMA, Sql, Store, newer_format

IN_MEMORY = ":memory:"
APPLICATION_ID = int.from_bytes(b"hots")
BUSY_SECONDS = 1.0


@dataclass
class _Connection:
    lock: Lock = field(default_factory=Lock)
    db: sqlite3.Connection | None = None


class SqliteStore(Store):
    def __init__(self, path: Path | None):
        """The file is made on first use, and opened again after a failure to open it."""
        self.path = path
        self._writer = _Connection()
        # With a connection of their own, reads do not queue behind a large write.
        self._reader = _Connection() if path else self._writer

    def __str__(self) -> str:
        return str(self.path or IN_MEMORY)

    def twin(self) -> Store:
        return SqliteStore(self.path).for_tenant(self.tenant) if self.path else self

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Sql]:
        connection = self._writer if write else self._reader
        with connection.lock:
            try:
                db = connection.db = connection.db or self._connect()
                with db:
                    if write:
                        db.execute("BEGIN IMMEDIATE")
                    yield db
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error

    def at_once(self, query: str, parameters: Sequence[Any], *, write: bool = False) -> list[Any]:
        # Each write makes the other connection read its pages again, so the writer's is quicker.
        connection = self._writer
        if not connection.lock.acquire(blocking=write):
            connection = self._reader
            connection.lock.acquire()
        try:
            db = connection.db = connection.db or self._connect()
            return db.execute(query, parameters).fetchall()
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from error
        finally:
            connection.lock.release()

    def _failure(self, error: Exception) -> StoreError:
        return StoreError(f"the store {self} failed: {error}")

    def _connect(self) -> sqlite3.Connection:
        location = private_file(self.path) if self.path else IN_MEMORY
        db = sqlite3.connect(location, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            if self._is_new(db):
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")
                db.execute("PRAGMA journal_mode = WAL")
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    if self._is_new(db):
                        for statement in SCHEMA.format(real="REAL", blob="BLOB").split(";"):
                            db.execute(statement)
                        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            # In WAL mode this survives the death of the process, with no fsync on each request.
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA secure_delete = ON")
            db.execute(f"PRAGMA journal_size_limit = {8 * 2**20}")
        except BaseException:
            db.close()
            raise
        return db

    def _is_new(self, db: sqlite3.Connection) -> bool:
        query = """SELECT application_id, user_version, (SELECT COUNT(*) FROM sqlite_master)
            FROM pragma_application_id, pragma_user_version"""
        application, version, tables = db.execute(query).fetchone()
        if version > FORMAT_VERSION:
            raise newer_format(f"the store {self}", version, FORMAT_VERSION)
        if tables and application != APPLICATION_ID:
            raise ForeignStore(f"{self} is another program's database. Name another with --store.")
        return not tables

    def close(self) -> None:
        for connection in (self._reader, self._writer):
            with connection.lock:
                if connection.db:
                    connection.db.close()
                    connection.db = None
