"""A SQLite file that the servers and hooks of one project share."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hotset.database import Database
from hotset.errors import StoreError

FORMAT = 1
BUSY_SECONDS = 30


@contextmanager
def opened(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """One transaction. Nothing stays open between two, so the file can be erased at any time."""
    database = Database("workspace", b"hsWS", FORMAT, schema, wal=False)
    try:
        with closing(database.connect(path, BUSY_SECONDS)) as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db
    except (sqlite3.Error, OSError) as error:
        hint = " `hotset mcp purge` starts it afresh." * (type(error) is sqlite3.DatabaseError)
        raise StoreError(f"{path} cannot be used: {error}.{hint}") from error
