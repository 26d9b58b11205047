"""Outcomes, summed up for each task and arm."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from rich import box
from rich.console import Console
from rich.table import Table

from hotset.evaluation.runner import CONTROL, POSITION, PROBES, Outcome, bill
from hotset.evaluation.stats import wilson
from hotset.evaluation.strategies import BASELINES

ABLE = 0.5
"""A model that passes fewer of the controls than this cannot do the task."""
BAR = 20


@dataclass(frozen=True)
class Row:
    task: str
    arm: str
    passed: int
    trials: int
    interval: tuple[float, float]
    in_prompt: int
    unfinished: int
    ungraded: int
    empty_summaries: int
    recalls: int
    tokens: int
    """Mean prompt tokens of a trial, over its question and recalls."""
    cost: float | None
    """With summaries and grades."""


def summarise(model: str, outcomes: Sequence[Outcome]) -> list[Row]:
    """A row for each task and arm. Probes have one in all, then one for each kind."""
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.task, outcome.arm].append(outcome)
    for outcome in sorted(outcomes, key=lambda each: each.kind):
        if outcome.kind:
            groups[outcome.kind, outcome.arm].append(outcome)
    return [
        Row(
            task,
            arm,
            passed := sum(each.passed for each in group),
            len(group),
            wilson(passed, len(group)),
            in_prompt=sum(each.in_prompt for each in group),
            unfinished=sum(each.unfinished for each in group),
            ungraded=sum(each.ungraded for each in group),
            empty_summaries=sum(each.empty_summaries for each in group),
            recalls=sum(len(each.usages) - 1 for each in group),
            tokens=round(fmean(sum(usage.prompt for usage in each.usages) for each in group)),
            cost=bill(model, [usage for each in group for usage in each.usages + each.side_usages]),
        )
        for (task, arm), group in groups.items()
    ]


def beyond_the_model(rows: Sequence[Row]) -> list[str]:
    return [row.task for row in rows if row.arm == CONTROL and row.passed < ABLE * row.trials]


def show(rows: Sequence[Row], console: Console) -> None:
    curve = _table("Accuracy by the position of the fact, in full context", "fact at")
    curve.add_column("")
    success = _table("Task success", "task", "strategy")
    success.columns[0].no_wrap = True
    for name in ("in prompt", "recalls", "tokens"):
        success.add_column(name, justify="right")
    for row in rows:
        score = f"{row.passed}/{row.trials}", "{:.0%}-{:.0%}".format(*row.interval)
        if row.task == POSITION:
            curve.add_row(row.arm, *score, "#" * round(BAR * row.passed / row.trials))
        else:
            counts = (f"{count:,}" for count in (row.in_prompt, row.recalls, row.tokens))
            success.add_row(row.task, row.arm, *score, *counts, end_section=row.arm == CONTROL)
    for table in (curve, success):
        if table.rows:
            console.print(table)
    # The rows for each kind count the same probes again.
    if probed := [row for row in rows if row.task == PROBES]:
        rows = probed
        console.print("The model graded its own replies against the probes' answers.")
    console.print(f"`{CONTROL}` is the control: only the result that holds the answer is shown.")
    for task in beyond_the_model(rows):
        console.print(
            f"This model cannot do `{task}` even alone, so those rows say little of eviction."
        )
    offered = [row for row in rows if row.task != POSITION and row.arm not in (CONTROL, *BASELINES)]
    if any(row.in_prompt < row.trials for row in offered) and not any(r.recalls for r in offered):
        console.print("This model never called hotset_recall, so what was evicted was lost to it.")
    if unfinished := sum(row.unfinished for row in rows):
        console.print(
            f"{unfinished} replies hit --max-output, or called a tool and gave no answer."
        )
    if ungraded := sum(row.ungraded for row in rows):
        console.print(f"Grades that said neither right nor wrong, and count as wrong: {ungraded}.")
    if empty := sum(row.empty_summaries for row in rows):
        console.print(f"Summaries that came back empty: {empty}.")
    if spent := sum(row.cost or 0 for row in rows):
        console.print(f"Spent ${spent:,.2f} at list prices.")


def _table(title: str, *first: str) -> Table:
    return Table(
        *first,
        "passed",
        "95% interval",
        title=title,
        box=box.SIMPLE,
        collapse_padding=True,
        min_width=len(title),
    )
