"""Which lines and names stay once a rung of the ladder is chosen: each line once."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from hotset.base.arrays import Ints, Mask, marked, most, total
from hotset.base.text import Span
from hotset.core.conversation.history import Piece, Voice
from hotset.core.planning.columns import Argument
from hotset.core.planning.ladder import Ladder
from hotset.core.planning.state import WindowState
from hotset.core.policy import Source

SHORTEST_TRIM = 100
"""Characters. Cutting out less would save little beyond the mark that it leaves."""


@dataclass
class Selection:
    """A piece that has no entry in `spans` is left as it is."""

    spans: dict[Piece, tuple[Span, ...]]
    standing: set[int]
    trailed: set[int]
    names: dict[Piece, list[str]] = field(default_factory=dict)


def select(ladder: Ladder, taken: int) -> Selection:
    state = ladder.parts.state
    table, pieces, rows = state.table, state.table.pieces, state.table.rows
    standing, kept = ladder.standing_rank < taken, (ladder.page_rank < taken)[rows.page]
    if state.scores.paged:
        in_place = (state.bound & standing[pieces.step])[rows.piece]
        kept &= ~_repeats(state, kept & ~in_place, ladder.staying | in_place)
    else:
        kept &= ~marked(rows.piece[~kept], pieces.count)[rows.piece]
    firsts, lasts = _runs(kept, rows.piece)
    spans: dict[int, list[Span]] = defaultdict(list)
    for piece, start, end in np.stack(
        [rows.piece[firsts], rows.start[firsts], rows.end[lasts]], 1
    ).tolist():
        spans[piece].append((start, end))
    return Selection(
        {pieces.all[n]: tuple(spans.get(n, ())) for n in np.flatnonzero(ladder.open).tolist()},
        set(np.flatnonzero(standing).tolist()),
        set(np.flatnonzero(ladder.trail_rank < taken).tolist()),
        table.spelled(ladder.holder[(ladder.listed_at < taken) & (ladder.shown_at >= taken)]),
    )


def _repeats(state: WindowState, kept: Mask, staying: Mask) -> Mask:
    """A line stays in the newest read that has it, and failing that in the newest other text."""
    pieces, rows = state.table.pieces, state.table.rows
    read = (pieces.said_by(Voice.RESULT) & pieces.made_by(Source.READ, Source.RECALL))[rows.piece]
    # Within one piece, the first page that has it.
    claim = (2 * read + staying) << 48 | rows.piece << 24 | (1 << 24) - 1 - rows.page
    best = most(rows.line, claim * (kept | staying), rows.count)[rows.line]
    repeat = kept & (best > claim) & ~state.scores.intact[rows.piece]
    argument = state.table.pages.argument[rows.page]
    firsts, lasts = _runs(
        repeat | (kept & ~rows.distinctive), rows.piece * len(Argument) + argument
    )
    chars = np.concatenate([[0], np.cumsum(rows.chars * repeat)])
    # A whole argument leaves no mark.
    markless = np.isin(argument[firsts], (Argument.SETTING, Argument.SUBJECT))
    long = chars[lasts + 1] - chars[firsts] >= np.where(markless, 1, SHORTEST_TRIM)
    edges = total(firsts, long, rows.count + 1) - total(lasts + 1, long, rows.count + 1)
    return np.cumsum(edges)[:-1] > 0


def _runs(chosen: Mask, group: Ints) -> tuple[Ints, Ints]:
    """The first and the last index of each run within a group."""
    joined = np.zeros(len(chosen) + 1, bool)
    joined[1:-1] = chosen[1:] & chosen[:-1] & (group[1:] == group[:-1])
    return np.flatnonzero(chosen & ~joined[:-1]), np.flatnonzero(chosen & ~joined[1:])
