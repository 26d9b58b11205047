"""What outlives a server: each task's working set and note, and the project's pins."""

import sqlite3
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from msgspec import msgpack

from hotset.workspace.copies import Copy
from hotset.workspace.database import opened

FIRST_TASK = "main"

_SCHEMA = """
CREATE TABLE tasks (name PRIMARY KEY, note, entered);
CREATE TABLE copies (task, path, start, lines, copy, UNIQUE (task, path, start, lines));
CREATE TABLE pins (kind, text, UNIQUE (kind, text))
"""


class Task(NamedTuple):
    name: str
    note: str
    files: int


class Pin(NamedTuple):
    kind: str
    """FILE, whose text is an absolute path with any range, or NOTE."""
    text: str


FILE, NOTE = "file", "note"


class State:
    def __init__(self, path: Path) -> None:
        self.path = path

    def _open(self) -> AbstractContextManager[sqlite3.Connection]:
        return opened(self.path, _SCHEMA)

    def _rows(self, query: str, *parameters: str) -> list[sqlite3.Row]:
        if not self.path.exists():
            return []
        with self._open() as db:
            return db.execute(query, parameters).fetchall()

    def tasks(self) -> list[Task]:
        """The one that was entered last comes first."""
        query = """SELECT name, note, (SELECT COUNT(DISTINCT path) FROM copies WHERE task = name)
            FROM tasks ORDER BY entered DESC"""
        return [Task(*row) for row in self._rows(query)]

    def switch(self, left: str, note: str, entered: str) -> None:
        with self._open() as db:
            if note:
                db.execute("REPLACE INTO tasks VALUES (?, ?, ?)", (left, note, time.time() - 1))
            db.execute(
                """INSERT INTO tasks VALUES (?1, '', ?2)
                ON CONFLICT (name) DO UPDATE SET entered = ?2""",
                (entered, time.time()),
            )

    def copies(self, task: str) -> list[Copy]:
        rows = self._rows("SELECT copy FROM copies WHERE task = ? ORDER BY rowid", task)
        return [msgpack.decode(row[0], type=Copy) for row in rows]

    def revise(self, task: str, dropped: Iterable[Copy], added: Iterable[Copy] = ()) -> None:
        with self._open() as db:
            db.execute("INSERT OR IGNORE INTO tasks VALUES (?, '', 0)", (task,))
            db.executemany(
                "DELETE FROM copies WHERE (task, path, start, lines) = (?, ?, ?, ?)",
                [(task, copy.path, copy.start, len(copy.lines)) for copy in dropped],
            )
            db.executemany(
                "REPLACE INTO copies VALUES (?, ?, ?, ?, ?)",
                [(task, c.path, c.start, len(c.lines), msgpack.encode(c)) for c in added],
            )

    def pins(self) -> list[Pin]:
        return [Pin(*row) for row in self._rows("SELECT kind, text FROM pins ORDER BY rowid")]

    def revise_pins(self, dropped: Iterable[Pin] = (), added: Iterable[Pin] = ()) -> None:
        with self._open() as db:
            db.executemany("DELETE FROM pins WHERE (kind, text) = (?, ?)", dropped)
            db.executemany("INSERT OR IGNORE INTO pins VALUES (?, ?)", added)
