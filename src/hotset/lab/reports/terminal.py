"""The report on a terminal."""

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from hotset.base.jsonio import Json
from hotset.lab.reports import conversations
from hotset.lab.reports.findings import every_policy, findings, short_study
from hotset.lab.reports.opening import opening
from hotset.lab.reports.reading import reading
from hotset.lab.reports.section import Section
from hotset.lab.study import Study

CONVERSATIONS_SHOWN = 5
NOTES_SHOWN = 8
CURVE_WIDTH = 8
BARS = "▁▂▃▄▅▆▇█"
_HEADING = "bold underline"
_CAVEAT = "A replay cannot show whether the task would still have been solved."
_MORE = (
    "For more: --full compares every policy, --html FILE writes a page, --json gives every figure."
)


def plain_console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def plain_table(*columns: str, text_columns: int = 1) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    for name in columns[:text_columns]:
        table.add_column(name, overflow="fold")
    for name in columns[text_columns:]:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def _terms(terms: list[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in terms:
        grid.add_row(label, Text(text))
    return grid


def _print(console: Console, section: Section) -> None:
    console.print(section.heading, style=_HEADING)
    if section.lead:
        console.print(section.lead, style="bold")
    for paragraph in section.paragraphs:
        console.print(paragraph)
    if section.command:
        console.print(f"\n    {section.command}", style="bold", soft_wrap=True)
    if found := section.table:
        table = plain_table(*found.columns, text_columns=found.text_columns)
        for row in found.rows:
            table.add_row(*map(Text, row))
        console.print(table)
    if section.terms:
        console.print(_terms(section.terms))
    console.print()


def _with_curves(section: Section, report: Json) -> Section:
    budgets, policies = report["budgets"], report["policies"]
    points = [round(n * (len(budgets) - 1) / (CURVE_WIDTH - 1)) for n in range(CURVE_WIDTH)]
    lowest = min(min(row["curve"]["hit_rate"]) for row in policies.values())
    scale = (len(BARS) - 1) / (report["floor_hit_rate"] - lowest or 1)
    if table := section.table:
        # Headings take two lines, so that the table fits in 80 columns.
        table.columns = [name.replace(" ", "\n", 1) for name in [*table.columns, "Curve"]]
        for row in table.rows:
            rates = policies[row[0]]["curve"]["hit_rate"]
            row.append("".join(BARS[round((rates[n] - lowest) * scale)] for n in points))
    curve = "Curve", f"The hit rate from {budgets[0]:,} to {budgets[-1]:,} tokens."
    section.terms = [*section.terms, curve]
    return section


def _print_conversations(console: Console, report: Json) -> None:
    rows = report["conversations"][:CONVERSATIONS_SHOWN]
    console.print(conversations.heading(len(rows), report["read"]["conversations"]), style=_HEADING)
    for entry in map(conversations.entry, rows):
        console.print(Text.assemble((entry.cost, "bold"), "  ", entry.about))
        if entry.prompt:
            console.print(Padding.indent(Text(f'"{entry.prompt}"'), 2))
        console.print(Padding.indent(_terms(entry.reasons), 2), "", sep="")


def show(report: Json, study: Study, *, full: bool, unit: str, budget_is_set: bool) -> None:
    console = plain_console()
    for section in [*opening(report, budget_is_set=budget_is_set), short_study(report, study)]:
        _print(console, section)
    if full:
        _print(console, _with_curves(every_policy(report, study, [unit]), report))
        _print(console, findings(report))
    _print_conversations(console, report)
    _print(console, reading(report, NOTES_SHOWN))
    console.print(
        " ".join(report["method"].values()) if full else f"{_CAVEAT} {_MORE}", style="dim"
    )
