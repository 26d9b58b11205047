"""hotset's SQLite files: private, versioned, and made once however many race to do it.

Before 3.51.3 (3.50.7, 3.44.6), SQLite can lose commits if one connection starts the write-ahead
log over just as another begins a checkpoint. So automatic checkpoints are off, and each of ours
runs while a second connection holds a transaction open. If that reader uses the log, no process
can start it over. If it does not, no checkpoint can copy anything. The checkpoint that SQLite
makes when the last connection closes has the file to itself.
"""

import os
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hotset.base.paths import private_file
from hotset.errors import ForeignStore, HotsetError, StoreError

OLDEST_SQLITE = (3, 35)
"""The first with RETURNING. Python itself takes far older ones."""
OPENING_SECONDS = 30
"""Making a file waits for the disk several times, and so does whoever else is opening it."""
_LOG_THREAD = "hotset-log"


def _wait_for_logs() -> None:
    """A forked child would inherit the lock that such a thread holds, and not the thread."""
    for thread in threading.enumerate():
        if thread.name == _LOG_THREAD and thread.is_alive():
            thread.join()


if sys.platform != "win32":
    os.register_at_fork(before=_wait_for_logs)


@dataclass(frozen=True)
class Database:
    """One kind of file."""

    name: str
    tag: bytes
    """Four bytes in the file's header, which tell it from any other database."""
    version: int
    schema: str
    upgrades: tuple[str, ...] = ()
    """The statements that take a file from format 1 to 2, those from 2 to 3, and so on."""
    wal: bool = True
    """Without a log beside it, a file that no one has open can simply be deleted."""
    log_bytes: int = 4 * 2**20
    """A log that outgrows this is emptied, and its file is cut back to this size."""
    shrinks: bool = False
    remedy: str = ""
    """What the user can do about a damaged file."""

    def connect(self, path: Path | None, busy_seconds: float) -> sqlite3.Connection:
        """In autocommit mode, for any one thread at a time. With no path, in memory."""
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise HotsetError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and hotset needs "
                f"{'.'.join(map(str, OLDEST_SQLITE))} or later. Use a newer Python build."
            )
        location = private_file(path) if path else ":memory:"
        db = sqlite3.connect(
            location, OPENING_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            if self._is_new(db, path):
                self._make(db, path)
            elif self._upgrades_due(db):
                self._upgrade(db)
            if self.wal:
                # A commit then outlives the process, with no wait for the disk.
                db.execute("PRAGMA synchronous = NORMAL")
                db.execute("PRAGMA wal_autocheckpoint = 0")
                db.execute(f"PRAGMA journal_size_limit = {self.log_bytes}")
            db.execute("PRAGMA secure_delete = ON")
            db.execute(f"PRAGMA busy_timeout = {busy_seconds * 1000:.0f}")
        except BaseException:
            db.close()
            raise
        return db

    def _is_new(self, db: sqlite3.Connection, path: Path | None) -> bool:
        query = """SELECT application_id, user_version, (SELECT COUNT(*) FROM sqlite_master)
            FROM pragma_application_id, pragma_user_version"""
        tag, version, tables = db.execute(query).fetchone()
        if tables and tag != int.from_bytes(self.tag):
            raise ForeignStore(f"{path} is a database, but not hotset's {self.name}. Name another.")
        if version > self.version:
            raise ForeignStore(
                f"the {self.name} {path} has format {version}, and this hotset reads up to "
                f"{self.version}. Upgrade hotset."
            )
        return not tables

    def _upgrades_due(self, db: sqlite3.Connection) -> tuple[str, ...]:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        return self.upgrades[version - 1 :]

    def _upgrade(self, db: sqlite3.Connection) -> None:
        with db:
            db.execute("BEGIN IMMEDIATE")
            # Another process may have got there first.
            for upgrade in self._upgrades_due(db):
                for statement in upgrade.split(";"):
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {self.version}")

    def _make(self, db: sqlite3.Connection, path: Path | None) -> None:
        if path and path.is_file():
            path.chmod(0o600)  # The user may have made the empty file.
        if self.shrinks:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        if self.wal:
            _start_log(db)
        with db:
            db.execute("BEGIN IMMEDIATE")
            if self._is_new(db, path):
                for statement in self.schema.split(";"):
                    db.execute(statement)
                db.execute(f"PRAGMA application_id = {int.from_bytes(self.tag)}")
                db.execute(f"PRAGMA user_version = {self.version}")


class Connection:
    """Threads take turns at it. It opens on first use, and again after a failure to open."""

    def __init__(
        self, database: Database, path: Path | None, busy_seconds: float, *, tends_log: bool = True
    ):
        """Without `tends_log`, it leaves the emptying of the log to another connection."""
        self.lock = threading.Lock()
        self._database, self._path, self._busy_seconds = database, path, busy_seconds
        self._db: sqlite3.Connection | None = None
        self._log = Path(f"{path.resolve()}-wal") if path and database.wal and tends_log else None
        self._emptying: threading.Thread | None = None
        self._emptied_at = 0
        """The size of the log's file when that last began, until the file is cut back."""

    @contextmanager
    def transaction(self, begin: str | None = "BEGIN") -> Iterator[sqlite3.Connection]:
        """With no `begin`, each statement commits by itself. Failures become StoreError."""
        with self.lock:
            try:
                if self._db is None:
                    self._db = self._database.connect(self._path, self._busy_seconds)
                changes = self._db.total_changes
                with self._db as db:
                    if begin:
                        db.execute(begin)
                    yield db
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error
            if db.total_changes != changes:
                self._tend_log()

    def writing(self) -> AbstractContextManager[sqlite3.Connection]:
        return self.transaction("BEGIN IMMEDIATE")

    def _failure(self, error: Exception) -> StoreError:
        name, remedy = self._database.name, self._database.remedy
        message = f"the {name} {self._path or ':memory:'} failed: {error}"
        damaged = type(error) is sqlite3.DatabaseError
        return StoreError(f"{message}. {remedy}" if damaged and remedy else message)

    def _tend_log(self) -> None:
        if not self._log or (self._emptying and self._emptying.is_alive()):
            return
        # The file may have been deleted, and Python starts no thread while it exits.
        with suppress(OSError, RuntimeError):
            size, limit = self._log.stat().st_size, self._database.log_bytes
            if size <= limit:
                self._emptied_at = 0
            # A long read can keep the log from starting over. Not every write should try again.
            elif size > self._emptied_at + limit // 8:
                thread = threading.Thread(target=self._empty_log, name=_LOG_THREAD)
                thread.start()
                self._emptying, self._emptied_at = thread, size

    def _empty_log(self) -> None:
        # The next write meets the same fault, and reports it.
        with suppress(sqlite3.Error, OSError, HotsetError), self._spare() as db:
            self._checkpoint(db, "PASSIVE")
            # The log starts over only once all of it is copied, so writers wait for the last pages.
            with self.writing():
                db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def truncate_log(self, tries: int) -> bool:
        """Leave no old page in the log's file. False if other connections stood in the way."""
        if not self._path:
            return True
        try:
            with self._spare() as db:
                for _ in range(tries):
                    # Beside a reader, a log can be truncated only if all of it was copied before.
                    self._checkpoint(db, "PASSIVE")
                    if self._checkpoint(db, "TRUNCATE"):
                        return True
                    time.sleep(0.05)
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from error
        return False

    def _checkpoint(self, db: sqlite3.Connection, mode: str) -> bool:
        """Even TRUNCATE needs the reader: if it cannot keep writers out, it goes on beside them."""
        with self._spare(self._busy_seconds) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT COUNT(*) FROM sqlite_master").fetchall()
            [(busy, _, _)] = db.execute(f"PRAGMA wal_checkpoint({mode})")
        return not busy

    def _spare(self, busy_seconds: float = 0) -> AbstractContextManager[sqlite3.Connection]:
        """By default it waits for nobody, since a checkpoint that waits holds writers up."""
        return closing(self._database.connect(self._path, busy_seconds))

    def wait_for_log(self) -> None:
        if self._emptying:
            self._emptying.join()

    def close(self) -> None:
        self.wait_for_log()
        with self.lock:
            if self._db:
                self._db.close()
                self._db = None


def _start_log(db: sqlite3.Connection) -> None:
    """This turns a read into a write, and SQLite refuses that at once if another is writing."""
    deadline = time.monotonic() + OPENING_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(0.005)
