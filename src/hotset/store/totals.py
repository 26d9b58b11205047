"""The ledger, added up."""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import PurePath, PureWindowsPath
from typing import Any, Literal

from msgspec.structs import asdict

from hotset.base.jsonio import Json
from hotset.ledger.charges import Charge
from hotset.store.sql import BUDGET, PAUSED, PROJECT, Store

Grouping = Literal["day", "project", "model"]

MONEY = ("cost", "cost_without", "read_cost", "rewrite_cost", "recall_cost")
COUNTS = (
    *("requests", "tokens_sent", "tokens_without", "cache_read", "cache_write", "output"),
    *("rewrites", "recalls", "rereads", "thinking_dropped", "unmanaged", "estimated", "unpriced"),
    "thrashing",
)
_DEMO = re.compile(r"demo-(short|tight|long)-[0-9a-f]{4}")
_QUARTER = 900
"""Seconds. Every time zone's days begin on a quarter of an hour."""
_PARTS = {"day": f"ROUND(at / {_QUARTER} - 0.5)", "project": "conversation", "model": "model"}


def is_simulated(conversation: str) -> bool:
    """`hotset demo` marks its conversations by their names, in whichever store they are."""
    return bool(_DEMO.fullmatch(conversation))


def _added(rows: Collection[dict[str, Any]]) -> Json:
    """Money covers the requests whose model has a price, and is None if none has."""
    total: Json = {name: sum(int(row[name]) for row in rows) for name in COUNTS}
    priced = not rows or total["unpriced"] < total["requests"]
    total |= {name: sum(row[name] or 0.0 for row in rows) if priced else None for name in MONEY}
    return total | {"saved": total["cost_without"] - total["cost"] if priced else None}


def _counted(rows: Sequence[Json]) -> Sequence[Json]:
    """Invented money is never added to real money."""
    return [row for row in rows if not row["simulated"]] or rows


def totals(store: Store, only: Collection[str] | None = None) -> Json:
    """`{"total": row, "conversations": [row, ...]}`, the most recently active first."""
    sums, projects, budgets, paused = store.sums(), *map(store.noted, (PROJECT, BUDGET, PAUSED))
    rows = []
    for conversation in store.conversations():
        name, parent = conversation.id, conversation.id.rpartition("/")[0]
        if name in sums and (only is None or name in only):
            folder = projects.get(parent) or projects.get(name, "")
            about = {
                "parent": parent if parent in sums else None,
                "folder": folder,
                "project": PureWindowsPath(folder).name,
                "budget": int(budgets[name]) if name in budgets else None,
                "paused": name in paused or parent in paused,
                "simulated": is_simulated(name),
            }
            rows.append(asdict(conversation) | about | _added([sums[name]]))
    counted = _counted(rows)
    simulated = any(row["simulated"] for row in counted)
    return {"total": _added(counted) | {"simulated": simulated}, "conversations": rows}


def families(rows: Sequence[Json]) -> list[list[Json]]:
    """Each of `totals`' conversations with its sub-agents after it, in the same order."""
    found: dict[str, list[Json]] = defaultdict(list)
    for row in rows:
        found[row["parent"] or row["id"]].append(row)
    return [
        sorted(family, key=lambda row: (bool(row["parent"]), row["started"]))
        for family in found.values()
    ]


def grouped(store: Store, rows: Sequence[Json], by: Grouping) -> list[Json]:
    """What `totals` counts, by the `name` of a local day, a project's folder or a model."""
    folders = {row["id"]: row["folder"] for row in _counted(rows)}
    groups: dict[str, list[Json]] = defaultdict(list)
    for row in store.sums_by(_PARTS[by]):
        if row["conversation"] not in folders:
            continue
        if by == "day":
            name = time.strftime("%Y-%m-%d", time.localtime(float(row["part"]) * _QUARTER))
        else:
            name = folders[row["conversation"]] if by == "project" else row["part"]
        groups[name].append(row)
    added = [{"name": name} | _added(group) for name, group in groups.items()]
    if by == "day":
        return sorted(added, key=lambda row: row["name"], reverse=True)
    return sorted(added, key=lambda row: (-(row["cost"] or 0), -row["tokens_sent"]))


def charges_since(store: Store, since: float, client: str, folder: PurePath) -> list[Charge]:
    """Of that client's conversations in that folder, or in none that is known."""
    projects = store.noted(PROJECT)
    return [
        charge
        for each in store.conversations()
        if each.updated >= since and each.client in (client, "")
        if PurePath(projects.get(each.id, folder)).is_relative_to(folder)
        for charge in store.charges(each.id, since)
    ]
