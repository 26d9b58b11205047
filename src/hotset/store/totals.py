"""The ledger, added up."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import asdict

from hotset.base.jsonio import Json
from hotset.store.sql import Store

MONEY = ("cost", "cost_without", "read_cost", "rewrite_cost", "recall_cost")
COUNTS = (
    *("requests", "tokens_sent", "tokens_without", "cache_read", "cache_write", "output"),
    *("rewrites", "recalls", "rereads", "thinking_dropped", "unmanaged", "estimated", "unpriced"),
    "thrashing",
)


def _added(rows: Collection[dict[str, Any]]) -> Json:
    """Money covers the requests whose model has a price, and is None if none has."""
    total: Json = {name: sum(int(row[name]) for row in rows) for name in COUNTS}
    priced = not rows or total["unpriced"] < total["requests"]
    total |= {name: sum(row[name] or 0.0 for row in rows) if priced else None for name in MONEY}
    return total | {"saved": total["cost_without"] - total["cost"] if priced else None}


def totals(store: Store, only: Collection[str] | None = None) -> Json:
    """`{"total": row, "conversations": [row, ...]}`, the most recently active first."""
    sums = store.sums()
    chosen = [c for c in store.conversations() if c.id in sums and (only is None or c.id in only)]
    rows = [asdict(conversation) | _added([sums[conversation.id]]) for conversation in chosen]
    return {"total": _added(rows), "conversations": rows}
