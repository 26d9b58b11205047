"""Seeded traces in the shape of an agent's work."""

import random
from collections.abc import Iterator
from itertools import count, islice

ANCHORS = 5
ANCHOR_SHARE = 0.2
OUTPUT_SHARE = 0.25
FILES_AT_ONCE = 4
MEAN_BURST = 30
"""Accesses between changes of focus."""
RETURN_SHARE = 0.3
"""Of the files that come into focus, those that have been worked on before."""


def agent_accesses(length: int, seed: int) -> list[str]:
    """Anchors that are used now and then throughout, files that are used in bursts, and outputs
    that are seen once."""
    return list(islice(_endless(random.Random(seed)), length))


def _endless(chance: random.Random) -> Iterator[str]:
    files, outputs = 0, count()
    while True:
        focus = []
        for _ in range(FILES_AT_ONCE):
            returns = files >= FILES_AT_ONCE and chance.random() < RETURN_SHARE
            focus.append(chance.randrange(files) if returns else files)
            files += not returns
        for _ in range(chance.randint(MEAN_BURST // 2, MEAN_BURST * 3 // 2)):
            kind = chance.random()
            if kind < ANCHOR_SHARE:
                yield f"anchor-{chance.randrange(ANCHORS)}"
            elif kind < ANCHOR_SHARE + OUTPUT_SHARE:
                yield f"output-{next(outputs)}"
            else:
                yield f"file-{chance.choice(focus)}"
