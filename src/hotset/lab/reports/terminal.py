"""The report on a terminal, verdict first."""

from rich import box
from rich.console import Console
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from hotset.core.jsonio import Json
from hotset.lab.reports.findings import findings, money, reading, title
from hotset.lab.summary import OPT

CONVERSATIONS_SHOWN = 8
NOTES_SHOWN = 8
CURVE_WIDTH = 8
BARS = "▁▂▃▄▅▆▇█"
_AMAT = {"tokens": "{:,.0f}", "seconds": "{:.2f}s", "dollars": "${:.4f}"}


def plain_console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def plain_table(first: str, *others: str, heading: str = "") -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    table.title, table.title_justify, table.title_style = heading, "left", "bold"
    table.add_column(first, overflow="fold")
    for name in others:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def _policies(report: Json, unit: str) -> Table:
    rows, budgets, optimum = report["policies"], report["budgets"], report["policies"][OPT]
    table = plain_table(
        *(
            "Policy",
            "Hit\nrate",
            "Capacity",
            "Conflict",
            f"AMAT\n{unit}",
            "Floor\nat",
            "Times\nOPT",
        ),
        "Curve",
        heading=f"At {report['budget']:,} tokens: {report['accesses']:,} accesses, "
        f"{optimum['compulsory']:,} compulsory misses",
    )
    table.caption_justify = "left"
    bounds = dict.fromkeys(f"{optimum[name]:,}" for name in ("misses", "misses_at_most"))
    table.caption = (
        f"The optimum has {' to '.join(bounds)} misses. "
        f"Curve: hit rate from {budgets[0]:,} to {budgets[-1]:,} tokens."
    )
    columns = [round(n * (len(budgets) - 1) / (CURVE_WIDTH - 1)) for n in range(CURVE_WIDTH)]
    lowest = min(min(row["curve"]["hit_rate"]) for row in rows.values())
    scale = (len(BARS) - 1) / (report["floor_hit_rate"] - lowest or 1)
    for name, row in sorted(rows.items(), key=lambda item: item[1]["misses"]):
        amat = row["amat"][unit]
        rates = [row["curve"]["hit_rate"][column] for column in columns]
        table.add_row(
            name,
            f"{row['hit_rate']:.1%}",
            f"{row['capacity']:,}",
            f"{row['conflict']:,}",
            "-" if amat is None else _AMAT[unit].format(amat),
            f"{row['floor_budget'] / 1000:,.1f}k" if row["floor_budget"] else "never",
            f"{row['floor_ratio']:.2f}" if row["floor_ratio"] else "-",
            "".join(BARS[round((rate - lowest) * scale)] for rate in rates),
            style="bold" if name == OPT else None,
        )
    return table


def _conversations(report: Json) -> Table:
    table = plain_table(
        *("Conversation", "Steps", "Largest", "Cost", "Verdict", "Budget"),
        heading="The largest conversations",
    )
    for row in report["conversations"][:CONVERSATIONS_SHOWN]:
        cost = row["bill"]["cost"]
        table.add_row(
            Text(title(row)),
            f"{row['steps']:,}",
            f"{row['largest_prompt']:,}",
            "-" if cost is None else money(cost),
            row["verdict"]["advice"],
            f"{row['verdict']['budget']:,}",
        )
    return table


def show(report: Json, unit: str) -> None:
    console = plain_console()
    verdict = Text(report["verdict"]["text"])
    verdict.stylize("bold", 0, len(report["verdict"]["advice"]) + 1)
    console.print(Panel(verdict, title="Verdict", title_align="left"))
    notes = Table.grid(padding=(0, 2))
    notes.add_column(style="bold", no_wrap=True)
    notes.add_column(overflow="fold")
    for name, text in findings(report):
        notes.add_row(name, Text(text))
    console.print(notes, "", _policies(report, unit), "")
    if report["read"]["conversations"] > 1:
        console.print(_conversations(report), "")
    for line in reading(report, NOTES_SHOWN):
        console.print(line, soft_wrap=True)
    console.print("", " ".join(report["method"].values()), sep="\n", style="dim")
