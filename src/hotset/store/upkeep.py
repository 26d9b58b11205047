"""What portable SQL cannot say. Another backend registers its own way of doing each."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import singledispatch

from hotset.store.sql import Store
from hotset.store.sqlite import SqliteStore

PAGES_AT_ONCE = 256
CHECKPOINT_TRIES = 100
REWRITE_WAITS_MS = 5_000


@contextmanager
def apart(store: Store) -> Iterator[Store]:
    """The same data, for long reads that requests must not queue behind."""
    own = store.twin()
    try:
        yield own
    finally:
        if own is not store:
            own.close()


@singledispatch
def size(store: Store) -> int:
    """The bytes in use."""
    return own_size(store)


def own_size(store: Store) -> int:
    """The bytes of this tenant's text and decisions."""
    queries = (
        f"SELECT COALESCE(SUM(LENGTH(data)), 0) FROM {table} WHERE tenant = ?"
        for table in ("blocks", "records", "outcomes")
    )
    return sum(int(store.rows(query)[0][0]) for query in queries)


@size.register
def _(store: SqliteStore) -> int:
    # One tenant's bulk must not cost another its conversations.
    if store.rows("SELECT 1 FROM records WHERE tenant > ? OR tenant < ? LIMIT 1", store.tenant):
        return own_size(store)
    return file_size(store)


def file_size(store: Store) -> int:
    """The bytes in use in a SQLite file, by all its tenants."""
    query = """SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    with store.transaction() as sql:
        return int(next(iter(sql.execute(query)))[0])


@singledispatch
def shrink(store: Store) -> bool:
    """Give a little free space back to the disk. True while there is more."""
    return False


@shrink.register
def _(store: SqliteStore) -> bool:
    with store.transaction(write=True) as sql:
        [(before,)] = sql.execute("PRAGMA freelist_count")
        # Python steps this statement only once, and each step frees one page.
        for _ in range(min(before, PAGES_AT_ONCE)):
            list(sql.execute("PRAGMA incremental_vacuum(1)"))
        [(after,)] = sql.execute("PRAGMA freelist_count")
    return bool(0 < after < before)


@singledispatch
def rewrite(store: Store, stopped: Callable[[], bool] = lambda: False) -> None:
    """Write the database afresh, which holds up other writers. Follow it with `scrub`."""


@rewrite.register
def _(store: SqliteStore, stopped: Callable[[], bool] = lambda: False) -> None:
    """It gives up, with a StoreError, when `store` itself is wanted for a write."""
    if not store.path:
        return
    # The thread that empties the log would be taken for a request that wants to write.
    store.writer.wait_for_log()
    # SQLite zeroes a deleted row, but not the copies left behind when it once moved that row.
    with apart(store) as own, own.transaction() as db:
        assert isinstance(db, sqlite3.Connection)
        db.execute(f"PRAGMA busy_timeout = {REWRITE_WAITS_MS}")
        db.set_progress_handler(lambda: stopped() or store.writer.lock.locked(), 1_000)
        db.execute("VACUUM")


def owe_rewrite(store: Store) -> None:
    """Noted in the file, so that a process which ends too soon leaves the job to the next."""
    if isinstance(store, SqliteStore) and store.path:
        with store.transaction(write=True) as sql:
            sql.execute("CREATE TABLE IF NOT EXISTS erasures (number INTEGER PRIMARY KEY)")
            sql.execute("INSERT INTO erasures DEFAULT VALUES")


def rewrite_owed(store: Store) -> int:
    """The number of the last erasure whose text may have copies in the file, or zero."""
    if not isinstance(store, SqliteStore):
        return 0
    with store.transaction() as sql:
        if not list(sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'erasures'")):
            return 0
        [(last,)] = sql.execute("SELECT COALESCE(MAX(number), 0) FROM erasures")
    return int(last)


def rewrite_if_owed(store: Store, stopped: Callable[[], bool] = lambda: False) -> None:
    if last := rewrite_owed(store):
        rewrite(store, stopped)
        with apart(store) as own:
            if scrub(own):
                with own.transaction(write=True) as sql:
                    sql.execute("DELETE FROM erasures WHERE number <= ?", (last,))


@singledispatch
def scrub(store: Store) -> bool:
    """Empty the log of recent writes. False if another process stood in the way."""
    return True


@scrub.register
def _(store: SqliteStore) -> bool:
    # Deleted rows are overwritten in the file, but the write-ahead log still has them.
    return store.writer.truncate_log(CHECKPOINT_TRIES)
