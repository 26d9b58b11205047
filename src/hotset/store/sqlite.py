"""The default store: one SQLite file, which several processes can share."""

import os
import sqlite3
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock, Thread
from typing import Any

from hotset.database import Database
from hotset.errors import HotsetError, StoreError
from hotset.store.sql import FORMAT_VERSION, SCHEMA, Sql, Store

IN_MEMORY = ":memory:"
BUSY_SECONDS = 1.0
LOG_ROWS, LOG_BYTES = 1500, 24 * 2**20
"""After so many rows a thread empties the log, and a file that has grown larger is cut back."""
MOST_LOG_PAGES = 12_000
"""A writer that finds more empties it itself, and holds up its caller while the disk works."""
_LOG_THREAD = "hotset-log"
_DATABASE = Database(
    "store", b"hots", FORMAT_VERSION, SCHEMA.format(real="REAL", blob="BLOB"), shrinks=True
)


def _wait_for_logs() -> None:
    """A forked child would inherit the lock that such a thread holds, and not the thread."""
    for thread in threading.enumerate():
        if thread.name == _LOG_THREAD and thread.is_alive():
            thread.join()


if sys.platform != "win32":
    os.register_at_fork(before=_wait_for_logs)


@dataclass
class _Connection:
    lock: Lock = field(default_factory=Lock)
    db: sqlite3.Connection | None = None
    emptied_at: int = 0
    """Its count of changed rows when the log was last emptied."""
    emptying: Thread | None = None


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
                db = self._opened(connection)
                with db:
                    if write:
                        db.execute("BEGIN IMMEDIATE")
                    yield db
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error
            if write and self.path and db.total_changes >= connection.emptied_at + LOG_ROWS:
                self._start_emptying(db.total_changes)

    def _start_emptying(self, changes: int) -> None:
        writer = self._writer
        if not (writer.emptying and writer.emptying.is_alive()):
            # Python starts no thread while it exits.
            with suppress(RuntimeError):
                (thread := Thread(target=self._empty_log, name=_LOG_THREAD)).start()
                writer.emptied_at, writer.emptying = changes, thread

    def _empty_log(self) -> None:
        """The log starts over only once all of it is copied, so writers wait for the last pages."""
        for connection in (self._reader, self._writer):
            # The next write meets the same fault, and reports it.
            with suppress(sqlite3.Error, OSError, HotsetError), connection.lock:
                self._opened(connection).execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def at_once(self, query: str, parameters: Sequence[Any]) -> list[Any]:
        # Each write makes the other connection read its pages again, so the writer's is quicker.
        connection = self._writer
        if not connection.lock.acquire(blocking=False):
            connection = self._reader
            connection.lock.acquire()
        try:
            db = self._opened(connection)
            return db.execute(query, parameters).fetchall()
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from error
        finally:
            connection.lock.release()

    def inserted(self, statement: str, row: Sequence[Any]) -> bool:
        # RETURNING builds a temporary table, which takes a quarter of the insert's time.
        with self._writer.lock:
            try:
                db = self._opened(self._writer)
                return db.execute(statement, row).rowcount > 0
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error

    def _failure(self, error: Exception) -> StoreError:
        return StoreError(f"the store {self} failed: {error}")

    def _opened(self, connection: _Connection) -> sqlite3.Connection:
        if connection.db is None:
            db = _DATABASE.connect(self.path, BUSY_SECONDS)
            db.execute(f"PRAGMA journal_size_limit = {LOG_BYTES}")
            db.execute(f"PRAGMA wal_autocheckpoint = {MOST_LOG_PAGES}")
            connection.db = db
        return connection.db

    def wait_for_log(self) -> None:
        if self._writer.emptying:
            self._writer.emptying.join()

    def close(self) -> None:
        self.wait_for_log()
        for connection in (self._reader, self._writer):
            with connection.lock:
                if connection.db:
                    connection.db.close()
                    connection.db, connection.emptied_at = None, 0
