"""hotset stats"""

import json as json_module

from hotset.base.jsonio import Json
from hotset.base.settings import load_settings
from hotset.base.wording import counted, dollars

NOTES = {
    "unmanaged": "passed through untouched, as when the provider holds the history",
    "estimated": "estimated: only watched, or the provider gave no usage",
    "unpriced": "to models with no known price: counted in tokens, not in money",
    "thrashing": "made while thrashing: evicted results kept being asked for, so raise the budget",
}


def command(
    *, store: str | None = None, tenant: str | None = None, json: bool = False, last: int = 20
) -> None:
    """Tokens and money with and without hotset, for each conversation and in total.

    Parameters
    ----------
    store
        A path or URL. By default the SQLite file in your data folder.
    tenant
        Whose conversations, in a store that has tenants.
    json
        Every conversation and every column, as JSON.
    last
        How many of the latest conversations the table lists. The total covers all.
    """
    from hotset.store import open_store
    from hotset.store.totals import totals

    settings = load_settings(store=store, tenant=tenant)
    ledger = totals(open_store(settings.store, existing=True, tenant=settings.tenant))
    if json:
        print(json_module.dumps(ledger, indent=2))
    elif ledger["conversations"]:
        _print(ledger["conversations"][: max(last, 0)], ledger["total"])
    else:
        print("No requests yet. Start `hotset proxy` and point a client at it.")


def _cells(row: Json) -> list[str]:
    counts = (f"{row[name]:,}" for name in ("requests", "tokens_sent", "tokens_without"))
    return [*counts, *(dollars(row[name]) for name in ("cost", "cost_without", "saved"))]


def _print(rows: list[Json], total: Json) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    table.add_column("Conversation", no_wrap=True)
    for heading in ("Requests", "Tokens", "without", "Cost", "without", "Saved"):
        table.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        table.add_row("".join(filter(str.isprintable, row["id"]))[:16], *_cells(row))
    table.add_row("Total", *_cells(total), style="bold")
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(table)
    console.print(
        f"\nThe cost includes {counted(total['rewrites'], 'cache rewrite')}"
        f" ({dollars(total['rewrite_cost'])})"
        f" and {counted(total['recalls'], 'recall')} ({dollars(total['recall_cost'])})."
        f" Thinking blocks dropped: {total['thinking_dropped']:,}."
        '\nMoney is at list prices. "Without" is an estimate of what the client would have done'
        " alone: compact its history near its window, and pay for each summary."
    )
    for name, note in NOTES.items():
        if total[name]:
            console.print(f"{counted(total[name], 'request was', 'requests were')} {note}.")
