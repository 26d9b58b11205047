"""Opens hotset's SQLite files: private, versioned, and made once however many race to do it."""

import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path

from hotset.errors import ForeignStore, HotsetError
from hotset.paths import private_file

OLDEST_SQLITE = (3, 35)
"""The first with RETURNING. Python itself takes far older ones."""
OPENING_SECONDS = 30
"""Making a file waits for the disk several times, and so does whoever else is opening it."""


@dataclass(frozen=True)
class Database:
    """One kind of file."""

    name: str
    tag: bytes
    """Four bytes in the file's header, which tell it from any other database."""
    version: int
    schema: str
    wal: bool = True
    """Without a log beside it, a file that no one has open can simply be deleted."""
    shrinks: bool = False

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
            if self.wal:
                # A commit then outlives the process, with no wait for the disk.
                db.execute("PRAGMA synchronous = NORMAL")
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
