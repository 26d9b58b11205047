"""The store that the command line and the dashboard are timed on."""

from contextlib import closing
from pathlib import Path

from benchmarks.suite import Run
from hotset.store import open_store
from tests.control.crowd import multiply, play

USUAL_CONVERSATIONS = 100
SHORT_STEPS, LINES = 20, 20
LONG = "long"


def crowded(run: Run, conversations: int) -> tuple[Path, str]:
    """A file and its description. One conversation has as many steps as there are others."""
    path = run.folder / f"{conversations}.db"
    play(path, "short", SHORT_STEPS, seed=run.seed, lines=LINES)
    with closing(open_store(path)) as store:
        multiply(store, "short", conversations - 2)
    play(path, LONG, conversations, seed=run.seed + 1, calls=2, lines=LINES)
    return path, f"{conversations:,} conversations"


def some_result(path: Path) -> str:
    with closing(open_store(path)) as store:
        return store.originals(LONG, ["result"])[0].ref
