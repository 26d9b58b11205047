"""`Window` and the loop's tools, in each format."""

from collections.abc import Iterator
from functools import partial
from statistics import mean, median

from benchmarks import workloads
from benchmarks.harness import Figure
from benchmarks.suite import Run
from hotset import Window, loop
from tests.providers import APIS, Agent

USUAL_TOKENS = 100_000
BUDGET_SHARE, LARGEST_BUDGET = 0.8, 100_000
POLICIES = ("lru", "arc", "lirs")


def figures(run: Run) -> Iterator[Figure]:
    for api in APIS:
        for tokens in run.sizes(USUAL_TOKENS):
            for feature, ms in timings(run, api, tokens).items():
                yield Figure("library", f"{api}: {feature}", f"{tokens:,} tokens", "CPU ms", ms)
    for tokens in run.sizes(USUAL_TOKENS):
        yield from policies(run, tokens)


def policies(run: Run, tokens: int) -> Iterator[Figure]:
    steps, agent = workloads.coding(run.seed), Agent("", APIS[0], stream=False)
    request = next(workloads.spoken(steps, tokens, 0, agent))
    for policy in POLICIES:
        with Window(budget_for(tokens), policy=policy) as window:
            ms = run.cpu_ms(partial(window.pack, request), 1)
        yield Figure(
            "library", f"{policy}: a history never seen", f"{tokens:,} tokens", "CPU ms", ms
        )


def budget_for(tokens: int) -> int:
    return min(int(tokens * BUDGET_SHARE), LARGEST_BUDGET)


def timings(run: Run, api: str, tokens: int) -> dict[str, float]:
    steps, agent = workloads.coding(run.seed), Agent("", api, stream=False)
    conversation = workloads.spoken(steps, tokens, run.repeats * 7, agent)
    request = next(conversation)
    with Window(budget_for(tokens)) as window:
        times = {"pack a history never seen": run.cpu_ms(partial(window.pack, request), 1)}
        later = []
        for request in conversation:
            later.append(run.cpu_ms(partial(window.pack, request), 1))
        times |= {"pack the next, median": median(later), "pack the next, mean": mean(later)}
        if api != APIS[0] and run.quick:
            return times
        ref = next(block.ref for block in window.report.blocks if block.voice == "result")
        actions = {
            "report": lambda: window.report,
            "recall by ref": partial(window.recall, ref=ref),
            "recall by grep": partial(window.recall, grep=r"raise \w+Error"),
            "recall by query": partial(window.recall, query="close the open file"),
            "delete a turn": partial(loop.delete_turns, request, 2),
            "pack the edges": partial(loop.pack_edges, request, cached=False),
            "rule out": partial(loop.rule_out, request, "Not the parser."),
            "draft a hand-off": partial(loop.progress_of, request),
        }
        return times | {feature: run.cpu_ms(action) for feature, action in actions.items()}
