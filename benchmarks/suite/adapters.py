"""Each framework's adapter."""

from collections.abc import Iterator

from benchmarks.harness import Figure
from benchmarks.integrations import adapters
from benchmarks.integrations.hosts import HOSTS
from benchmarks.suite import Run

USUAL_TOKENS = 100_000


def figures(run: Run) -> Iterator[Figure]:
    for host in HOSTS:
        for tokens in run.sizes(USUAL_TOKENS):
            yield from adapters.measure(host, "source files", tokens, run.repeats * 8, run.seed)
