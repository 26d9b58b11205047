"""Times every feature through every interface, in one table."""

import logging
import sys
from importlib import import_module
from pathlib import Path
from random import randrange
from tempfile import TemporaryDirectory
from typing import Literal, get_args

import cyclopts

from benchmarks.harness import report
from benchmarks.suite import Run

Part = Literal[
    "library", "proxy", "adapters", "gateway", "mcp", "cli", "dashboard", "memory", "lab", "local"
]
LITELLM = Path(__file__).parents[1] / ".venv-litellm" / "bin" / "litellm"


def main(
    *parts: Part,
    quick: bool = False,
    seed: int | None = None,
    litellm: Path | None = None,
    mem0: Path | None = None,
    libcachesim: Path | None = None,
) -> None:
    """Time each feature at a tenth of its usual size, at that size, and at ten times it.

    Parameters
    ----------
    parts
        By default all of them.
    quick
        Fewer repeats, and nothing at ten times the usual size.
    seed
        For the inputs. By default a new one, so that nothing can have been tuned to them.
    litellm
        The proxy's peer. By default the one in .venv-litellm, if it is there.
    mem0
        A Python that has mem0ai, the memory's peer.
    libcachesim
        A Python that has libcachesim, the simulator's peer.
    """
    logging.disable(logging.WARNING)
    seed = randrange(10**6) if seed is None else seed
    litellm = litellm or (LITELLM if LITELLM.exists() else None)
    figures = []
    try:
        for part in parts or get_args(Part):
            print(f"Timing {part}, with seed {seed}", file=sys.stderr)
            with TemporaryDirectory() as folder:
                run = Run(Path(folder), seed, quick, litellm, mem0, libcachesim)
                figures += import_module(f"benchmarks.suite.{part}").figures(run)
    finally:
        report(figures)


cyclopts.run(main)
