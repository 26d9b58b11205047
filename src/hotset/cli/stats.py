"""hotset stats"""

import json as json_module
from collections.abc import Sequence
from typing import Literal

from hotset.base.jsonio import Json
from hotset.base.settings import load_settings
from hotset.base.wording import counted, dollars, thousands
from hotset.cli._conversations import SIMULATION, described, short_id
from hotset.cli._text import print_table

FIGURES = (">Requests", ">Tokens", ">without", ">Cost", ">without", ">Saved")
NOTES = {
    "unmanaged": "passed through untouched, as when paused or when the provider holds the history",
    "estimated": "estimated: only watched, or the provider gave no usage",
    "unpriced": "to models with no known price: counted in tokens, not in money",
    "thrashing": "made while thrashing: evicted results kept being asked for",
}


def command(
    *,
    by: Literal["day", "project", "model"] | None = None,
    store: str | None = None,
    tenant: str | None = None,
    json: bool = False,
    last: int = 20,
) -> None:
    """Tokens and money with and without hotset, for each conversation and in total.

    Parameters
    ----------
    by
        Add up by this, and not by conversation.
    store
        A path or URL. By default the SQLite file in your data folder.
    tenant
        Whose conversations, in a store that has tenants.
    json
        Every conversation and every column, as JSON.
    last
        How many conversations or groups the table lists. The total covers all.
    """
    from hotset.store import open_store
    from hotset.store.totals import families, grouped, totals

    settings = load_settings(store=store, tenant=tenant)
    opened = open_store(settings.store, existing=True, tenant=settings.tenant)
    ledger = totals(opened)
    rows, total, most = ledger["conversations"], ledger["total"], max(last, 0)
    if by:
        ledger["groups"] = grouped(opened, rows, by)
    if json:
        return print(json_module.dumps(ledger, indent=2))
    if not rows:
        return print("No requests yet. Start a client with `hotset run`.")
    if by:
        lines = [(row["name"] or "unknown", *_cells(row)) for row in ledger["groups"][:most]]
        print_table((by.title(), *FIGURES), [*lines, ("Total", *_cells(total))])
    else:
        listed = (row for family in families(rows)[:most] for row in family)
        lines = [(short_id(row), row["project"], *_cells(row), described(row)) for row in listed]
        headings = ("Conversation", "Project", *FIGURES, "First prompt")
        print_table(headings, [*lines, ("Total", "", *_cells(total), "")])
    print("", *_notes(total, rows), sep="\n")


def _cells(row: Json) -> list[str]:
    tokens = (thousands(row[name]) for name in ("tokens_sent", "tokens_without"))
    money = (dollars(row[name]) for name in ("cost", "cost_without", "saved"))
    return [f"{row['requests']:,}", *tokens, *money]


def _notes(total: Json, rows: Sequence[Json]) -> list[str]:
    notes = [
        f"The cost includes {counted(total['rewrites'], 'cache rewrite')}"
        f" ({dollars(total['rewrite_cost'])})"
        f" and {counted(total['recalls'], 'recall')} ({dollars(total['recall_cost'])})."
        f" Thinking blocks dropped: {total['thinking_dropped']:,}.",
        'Money is at list prices. "Without" is an estimate of what the client would have done'
        " alone:\ncompact its history near its window, and pay for each summary.",
    ]
    for name, note in NOTES.items():
        if total[name]:
            notes.append(f"{counted(total[name], 'request was', 'requests were')} {note}.")
    if total["simulated"]:
        notes.append(SIMULATION)
    elif any(row["simulated"] for row in rows):
        notes.append("The simulated conversations of `hotset demo` are left out of the sums.")
    return notes
