"""Deleting a conversation, in transactions so short that no request waits long for one."""

from collections.abc import Iterator, Sequence
from typing import Any

from hotset.store.sql import Store

ROWS_AT_ONCE = 100
BYTES_AT_ONCE = 2**19

_OWN = "tenant = ? AND conversation = ?"
# In an order that is safe to stop at any point. Decisions go first, newest first, so that none
# that is left claims an original that is gone. The listing goes last, so that it is found again.
_TABLES = (
    ("records", "key", f"SELECT key, LENGTH(data) FROM records WHERE {_OWN} ORDER BY at DESC"),
    ("outcomes", "record", f"SELECT record, LENGTH(data) FROM outcomes WHERE {_OWN}"),
    ("blocks", "ref", f"SELECT ref, LENGTH(data) FROM blocks WHERE {_OWN}"),
    ("steering", "ref", f"SELECT ref, 0 FROM steering WHERE {_OWN}"),
    ("ledger", "at", f"SELECT at, 0 FROM ledger WHERE {_OWN}"),
    ("conversations", "conversation", f"SELECT conversation, 0 FROM conversations WHERE {_OWN}"),
)


def last_active(store: Store) -> dict[str, float]:
    """Every conversation, the stalest first. A request counts from before it is answered."""
    sealed = "SELECT conversation, MAX(at) FROM records WHERE tenant = ? GROUP BY conversation"
    answered = "SELECT conversation, updated FROM conversations WHERE tenant = ?"
    latest = dict(sorted([*store.rows(sealed), *store.rows(answered)]))
    return dict(sorted(latest.items(), key=lambda entry: entry[1]))


def with_kin(store: Store, conversations: Sequence[str]) -> list[str]:
    """With their sub-agents, and their first requests, made before a reply gave them a name."""
    listed = {conversation.id for conversation in store.conversations()}
    family = [name for name in listed if {name, name.rpartition("/")[0]} & set(conversations)]
    query = """SELECT DISTINCT r.conversation FROM ledger l
        JOIN records r ON r.tenant = l.tenant AND r.key = l.record
        WHERE l.tenant = ? AND l.conversation = ?"""
    openings = {opening for name in family for (opening,) in store.rows(query, name)}
    return [*(openings - listed), *family]


def erasing(store: Store, conversation: str, *, idle_since: float | None = None) -> Iterator[None]:
    """Yields between transactions. With `idle_since`, a later request calls the rest off."""
    where = (store.tenant, conversation)
    woke = f"SELECT 1 FROM records WHERE {_OWN} AND at > ? LIMIT 1"
    for table, column, listing in _TABLES:
        for keys in _batches(store.rows(listing, conversation)):
            with store.transaction(write=True) as sql:
                if idle_since is not None and list(sql.execute(woke, (*where, idle_since))):
                    return
                slots = ", ".join("?" * len(keys))
                query = f"DELETE FROM {table} WHERE {_OWN} AND {column} IN ({slots})"
                sql.execute(query, (*where, *keys))
            yield


def _batches(rows: Sequence[tuple[Any, int]]) -> Iterator[list[Any]]:
    keys, weight = [], 0
    for key, length in rows:
        keys.append(key)
        weight += length
        if len(keys) >= ROWS_AT_ONCE or weight >= BYTES_AT_ONCE:
            yield keys
            keys, weight = [], 0
    if keys:
        yield keys
