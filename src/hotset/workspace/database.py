"""A SQLite file that the servers and hooks of one project share."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hotset.base.database import Connection, Database

FORMAT = 1
BUSY_SECONDS = 30


@contextmanager
def opened(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """One transaction. Nothing stays open between two, so the file can be erased at any time."""
    remedy = "`hotset mcp purge` starts it afresh."
    database = Database("workspace", b"hsWS", FORMAT, schema, wal=False, remedy=remedy)
    with closing(Connection(database, path, BUSY_SECONDS)) as file, file.writing() as db:
        yield db
