"""Where one task ends and the next begins."""

import numpy as np

from hotset.base.arrays import Ints
from hotset.core.conversation.history import Voice
from hotset.core.planning.table import Table

TELLING_CALLS = 3
"""Until this many calls have named a file, a new message may be about anything."""
CARRIED_OVER = 0.2


def task_starts(table: Table) -> Ints:
    """The steps at which the user spoke and the work then turned to other files."""
    files = table.files
    called = table.pieces.said_by(Voice.CALL)[files.piece]
    steps, keys = files.step[called], files.key[called].tolist()
    edges = [*np.searchsorted(steps, table.turns, "right").tolist(), len(keys)]
    starts, in_task = [], set[int]()
    for turn, first, last in zip(table.turns, edges, edges[1:], strict=False):
        used = keys[first:last]
        carried = sum(key in in_task for key in used)
        if in_task and len(used) >= TELLING_CALLS and carried <= len(used) * CARRIED_OVER:
            starts.append(turn)
            in_task = set()
        in_task.update(used)
    return np.array(starts, np.int64)
