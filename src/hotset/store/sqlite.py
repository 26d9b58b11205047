"""The default store: one SQLite file, which several processes can share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from hotset.base.database import Connection, Database
from hotset.store.sql import FORMAT_VERSION, SCHEMA, Sql, Store

IN_MEMORY = ":memory:"
BUSY_SECONDS = 1.0
LOG_BYTES = 16 * 2**20
_SCHEMA = SCHEMA.format(real="REAL", blob="BLOB")
_DATABASE = Database("store", b"hots", FORMAT_VERSION, _SCHEMA, log_bytes=LOG_BYTES, shrinks=True)


class SqliteStore(Store):
    def __init__(self, path: Path | None):
        """The file is made on first use, and opened again after a failure to open it."""
        super().__init__()
        self.path = path
        self.writer = Connection(_DATABASE, path, BUSY_SECONDS)
        # With a connection of their own, reads do not queue behind a large write.
        self._reader = Connection(_DATABASE, path, BUSY_SECONDS) if path else self.writer

    def __str__(self) -> str:
        return str(self.path or IN_MEMORY)

    def twin(self) -> Store:
        return SqliteStore(self.path).for_tenant(self.tenant) if self.path else self

    def transaction(self, *, write: bool = False) -> AbstractContextManager[Sql]:
        return self.writer.writing() if write else self._reader.transaction(None)

    def at_once(self, query: str, parameters: Sequence[Any]) -> list[Any]:
        # Each write makes the other connection read its pages again, so the writer's is quicker.
        connection = self._reader if self.writer.lock.locked() else self.writer
        with connection.transaction(None) as db:
            return db.execute(query, parameters).fetchall()

    def inserted(self, statement: str, row: Sequence[Any]) -> bool:
        # RETURNING builds a temporary table, which takes a quarter of the insert's time.
        with self.writer.transaction(None) as db:
            return db.execute(statement, row).rowcount > 0

    def close(self) -> None:
        self._reader.close()
        self.writer.close()
