"""The store that replicas share: the schema `hotset` of a PostgreSQL database."""

import selectors
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from threading import BoundedSemaphore
from typing import Any

from hotset.errors import ForeignStore, HotsetError, StoreError, needs_extra
from hotset.store.sql import FORMAT_VERSION, SCHEMA, Sql, Store, newer_format

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.types.numeric import IntLoader

CONNECTIONS = 8
REQUEST_SECONDS = 10.0
"""A server that takes longer over one statement counts as down."""
REPORT_SECONDS = 600.0
_DEFAULTS = {"connect_timeout": "2", "keepalives_idle": "30", "application_name": "hotset"}
# Compiling a query would take longer than running any of ours.
_SESSION = """SELECT set_config('jit', 'off', false),
    set_config('search_path', 'hotset, ' || current_setting('search_path'), false),
    set_config('statement_timeout', ?, false),
    set_config('idle_in_transaction_session_timeout', ?, false)"""


@lru_cache(maxsize=128)
def _numbered(query: str) -> str:
    first, *rest = query.split("?")
    return first + "".join(f"${number}{text}" for number, text in enumerate(rest, 1))


class _Connection(psycopg.Connection[Any]):
    patience = REQUEST_SECONDS

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        # A server that has frozen enforces no timeout of its own, and its kernel still answers.
        try:
            return super().wait(gen, interval, timeout or self.patience + 1)
        except psycopg.OperationalError as error:
            if not error.sqlstate:
                self.close()
            raise

    def was_dropped(self) -> bool:
        """An idle connection has something to read only if the server is hanging up."""
        with selectors.DefaultSelector() as selector:
            selector.register(self.fileno(), selectors.EVENT_READ)
            return bool(selector.select(0))


class _Sql:
    def __init__(self, connection: _Connection):
        self._cursor = psycopg.RawCursor(connection)

    def execute(self, query: str, parameters: Sequence[Any] = (), /) -> list[Any]:
        cursor = self._cursor.execute(_numbered(query), parameters)
        return cursor.fetchall() if cursor.description else []

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> None:
        self._cursor.executemany(_numbered(query), rows)


class PostgresStore(Store):
    """Connections are made on demand and never in the background.

    So a failure is reported at once with its cause, and the first use after a restart succeeds.
    psycopg_pool connects on its own threads: its caller waits out the whole timeout, and is told
    only that, whether the server is down or the password is wrong.
    """

    remote = True

    def __init__(self, url: str, *, patience: float = REQUEST_SECONDS, create: bool = True):
        super().__init__()
        try:
            self._options: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(url)}
        except psycopg.Error:
            # libpq's own message quotes the URL, password and all.
            raise HotsetError(
                "the store's URL cannot be read. Write postgresql://user:password@host:port/name, "
                "with any @ / ? % or space in the password percent-encoded."
            ) from None
        # Half of such a password would be taken for the host or the name, and so be shown.
        if "@" in self._options.get("host", "")[1:] + self._options.get("dbname", ""):
            raise HotsetError("the store's URL has a stray @ or /. Write them as %40 and %2F.")
        self._url, self._patience, self._create = url, patience, create
        self._idle: list[_Connection] = []
        self._slots = BoundedSemaphore(CONNECTIONS)

    def __str__(self) -> str:
        host, port, name = (self._options.get(key, "") for key in ("host", "port", "dbname"))
        return f"postgresql://{host}{':' * bool(port)}{port}/{name}"

    def twin(self) -> Store:
        return PostgresStore(self._url, patience=REPORT_SECONDS).for_tenant(self.tenant)

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Sql]:
        with self._borrowed() as connection, connection.transaction() if write else nullcontext():
            yield _Sql(connection)

    @contextmanager
    def alone(self, task: str) -> Iterator[bool]:
        with self._borrowed(pooled=False) as connection:
            # The lock goes with the connection, so a replica that dies leaves none behind.
            query = "SELECT pg_try_advisory_lock(hashtextextended(?, 0))"
            yield _Sql(connection).execute(query, [f"hotset {task}"])[0][0]

    @contextmanager
    def _borrowed(self, *, pooled: bool = True) -> Iterator[_Connection]:
        if not self._slots.acquire(timeout=self._patience):
            raise StoreError(f"the store {self} failed: every connection is busy")
        connection = None
        try:
            connection = (self._reused() if pooled else None) or self._connect()
            yield connection
        except psycopg.Error as error:
            if connection and connection.closed:
                self.close()
            raise StoreError(f"the store {self} failed: {_cause(error)}") from None
        finally:
            if connection and pooled and not connection.pgconn.transaction_status:
                self._idle.append(connection)
            elif connection:
                connection.close()
            self._slots.release()

    def _reused(self) -> _Connection | None:
        while connection := self._taken():
            if not connection.was_dropped():
                return connection
            connection.close()
        return None

    def _taken(self) -> _Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _connect(self) -> _Connection:
        options: dict[str, Any] = self._options | {"client_encoding": "UTF8"}
        connection = _Connection.connect(autocommit=True, **options)
        try:
            connection.patience = self._patience
            # Only sums of whole numbers are of this type.
            connection.adapters.register_loader("numeric", IntLoader)
            _Sql(connection).execute(_SESSION, [f"{self._patience * 1000:.0f}"] * 2)
            # Bytewise order, as in SQLite: a ref is looked up by a range on its start.
            schema = SCHEMA.replace(" TEXT", ' TEXT COLLATE "C"')
            schema = schema.format(real="DOUBLE PRECISION", blob="BYTEA")
            self._prepare(connection, "store", FORMAT_VERSION, schema)
        except BaseException:
            connection.close()
            raise
        return connection

    def prepare(self, part: str, version: int, schema: str, upgrades: Sequence[str] = ()) -> None:
        """Make the tables of another part of hotset, unless they are there.

        `upgrades` take older tables from format 1 to 2, from 2 to 3, and so on.
        """
        with self._borrowed() as connection:
            self._prepare(connection, part, version, schema)
            sql, query = _Sql(connection), "SELECT version FROM hotset.formats WHERE part = ?"
            if sql.execute(query, [part]) == [(version,)]:
                return
            with connection.transaction():
                lock(sql, "schema")
                [(found,)] = sql.execute(query, [part])
                for upgrade in upgrades[found - 1 :]:
                    for statement in upgrade.split(";"):
                        sql.execute(statement)
                sql.execute("UPDATE hotset.formats SET version = ? WHERE part = ?", [version, part])

    def _prepare(self, connection: _Connection, part: str, version: int, schema: str) -> None:
        sql = _Sql(connection)
        if self._has(sql, part, version):
            return
        if not self._create:
            raise StoreError(f"there is no {part} at {self}.")
        if sql.execute("SHOW server_encoding") != [("UTF8",)]:
            raise ForeignStore(f"{self} cannot hold all text. Create it with ENCODING 'UTF8'.")
        with connection.transaction():
            # Replicas start together.
            lock(sql, "schema")
            if self._has(sql, part, version):
                return
            if not sql.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'hotset'"):
                sql.execute("CREATE SCHEMA hotset")
            sql.execute("CREATE TABLE IF NOT EXISTS hotset.formats (part TEXT, version INTEGER)")
            for statement in schema.split(";"):
                sql.execute(statement)
            sql.execute("INSERT INTO hotset.formats VALUES (?, ?)", (part, version))

    def _has(self, sql: _Sql, part: str, version: int) -> bool:
        tables = sql.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'hotset'")
        if not tables:
            return False
        if ("formats",) not in tables:
            raise ForeignStore(f"the schema hotset in {self} is another program's.")
        found = sql.execute("SELECT version FROM hotset.formats WHERE part = ?", [part])
        if found and found[0][0] > version:
            raise newer_format(f"the {part} {self}", found[0][0], version)
        return bool(found)

    def close(self) -> None:
        while connection := self._taken():
            connection.close()


def lock(sql: Sql, name: str) -> None:
    """Held until the transaction ends."""
    sql.execute("SELECT pg_advisory_xact_lock(hashtextextended(?, 0))", [f"hotset {name}"])


def _cause(error: psycopg.Error) -> str:
    """Details, and any complaint about a value, can quote a conversation."""
    if isinstance(error, psycopg.DataError | psycopg.IntegrityError):
        return type(error).__name__
    return error.diag.message_primary or str(error).partition("\n")[0]
