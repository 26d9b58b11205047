"""A SQLite file that the servers and hooks of one project share."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hotset.errors import ForeignStore, StoreError
from hotset.paths import private_file

FORMAT = 1
BUSY_SECONDS = 30


@contextmanager
def opened(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """One transaction. Nothing stays open between two, so the file can be erased at any time."""
    try:
        db = sqlite3.connect(private_file(path), BUSY_SECONDS, isolation_level=None)
        try:
            with db:
                db.execute("PRAGMA secure_delete = ON")
                db.execute("BEGIN IMMEDIATE")
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version > FORMAT:
                    raise ForeignStore(
                        f"{path} has format {version}, and this hotset reads up to {FORMAT}. "
                        "Upgrade hotset."
                    )
                if not version:
                    for statement in [*schema.split(";"), f"PRAGMA user_version = {FORMAT}"]:
                        db.execute(statement)
                yield db
        finally:
            db.close()
    except (sqlite3.Error, OSError) as error:
        hint = " `hotset mcp purge` starts it afresh." * (type(error) is sqlite3.DatabaseError)
        raise StoreError(f"{path} cannot be used: {error}.{hint}") from error
