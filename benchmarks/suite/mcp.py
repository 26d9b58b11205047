"""The MCP server through the official client, beside ripgrep where that is installed."""

from collections.abc import Iterator

from benchmarks.harness import Figure
from benchmarks.integrations import mcp
from benchmarks.suite import Run

USUAL_FILES = 1_000


def figures(run: Run) -> Iterator[Figure]:
    for files in run.sizes(USUAL_FILES):
        medians = mcp.survey(run.folder / str(files), files, run.repeats * 3, run.seed).medians
        peer = medians.pop(mcp.PEER, [None])[0]
        for case, (wall, _) in medians.items():
            theirs = peer * 1e3 if peer and case in mcp.SEARCHES else None
            yield Figure("MCP", case, f"{files:,} files", "ms", wall * 1e3, mcp.PEER, theirs)
