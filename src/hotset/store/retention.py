"""Keeps the store within its limits of age and size, and never at a live prompt's expense."""

import re
from collections.abc import Collection, Generator, Iterator

from hotset.core.conversation.history import REF
from hotset.store import upkeep
from hotset.store.erase import erasing, last_active
from hotset.store.sql import Store

DAY = 86_400
LIVE_SECONDS = DAY
"""A conversation with a request this recent is live, and neither limit touches it."""
SCANNED_AT_ONCE = 200
_REF = re.compile(REF.pattern.encode())


def sweeping(store: Store, now: float, days: float, megabytes: float) -> Iterator[None]:
    """Whole conversations go, the stalest first. Yields after each short step.

    Follow it with `upkeep.rewrite_if_owed`.
    """
    active, limit = last_active(store), megabytes * 2**20
    live = {name for name, at in active.items() if now - at < LIVE_SECONDS}
    needed: set[str] | None = None
    for name, at in active.items():
        if name in live or (now - at <= days * DAY and upkeep.size(store) <= limit):
            break
        if needed is None:
            needed = yield from _quoted_by(store, live)
        if name not in needed:
            upkeep.owe_rewrite(store)
            yield from erasing(store, name, idle_since=at)
            # Another process may have written the file afresh while that was under way.
            upkeep.owe_rewrite(store)
    if needed is not None:
        while upkeep.shrink(store):
            yield
        upkeep.scrub(store)


def _quoted_by(store: Store, live: Collection[str]) -> Generator[None, None, set[str]]:
    """The conversations whose refs a live one holds, as a fork's summary or a report can."""
    holders: set[str] = set()
    for name in live:
        refs: set[bytes] = set()
        for data in _texts(store, name):
            refs.update(ref for text in data for ref in _REF.findall(text))
            yield
        own = store.rows("SELECT ref FROM blocks WHERE tenant = ? AND conversation = ?", name)
        for ref in {ref.decode() for ref in refs} - {ref for (ref,) in own}:
            found = store.rows("SELECT conversation FROM blocks WHERE tenant = ? AND ref = ?", ref)
            holders.update(holder for (holder,) in found)
    return holders


def _texts(store: Store, conversation: str) -> Iterator[list[bytes]]:
    for table, column in (("blocks", "ref"), ("records", "key")):
        listing = f"SELECT {column} FROM {table} WHERE tenant = ? AND conversation = ?"
        keys = [key for (key,) in store.rows(listing, conversation)]
        for start in range(0, len(keys), SCANNED_AT_ONCE):
            batch = keys[start : start + SCANNED_AT_ONCE]
            query = f"""SELECT data FROM {table} WHERE tenant = ? AND conversation = ?
                AND {column} IN ({", ".join("?" * len(batch))})"""
            yield [data for (data,) in store.rows(query, conversation, *batch)]
