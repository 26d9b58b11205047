"""A policy's heats, and what the planner adds to them for use that no text shows."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

import numpy as np

from hotset.base.arrays import Floats, marked, most
from hotset.core.conversation.history import Piece, Voice
from hotset.core.planning.limits import Limits
from hotset.core.planning.table import Table
from hotset.core.policy import MOST_USES, Entry, Policy, Source

HEAT_TOKENS = 150
"""Heat is a chance for this many tokens, so that pages of any size compete fairly."""
PINNED_AT_MISSES = 3
FRESH_HEAT, IN_HAND_HEAT, FRESH_DECAY = 0.02, 0.01, 0.7
LATEST_HEAT = 0.6
PROMOTED_HEAT, PROMOTED_STEPS = 4, 2
"""Above a heat of 1 a page yields only to the budget: what was missed does, for a few steps."""
MISSED_HEAT = 0.002


@runtime_checkable
class PagePolicy(Protocol):
    """A policy that looks inside results. With any other, a result stays or goes whole."""

    def weigh(self, table: Table) -> Floats:
        """A heat from 0 to 1 for each of the table's pages: its chance of use for its size."""
        ...


def warmed(heat: Floats, extra: Floats) -> Floats:
    """As two chances add up, so that the sum stays under 1."""
    summed: Floats = heat + extra * (1 - heat)
    return summed


def weighed(table: Table, policy: Policy) -> Floats:
    if isinstance(policy, PagePolicy):
        return policy.weigh(table)
    pieces = table.pieces
    ranked = np.flatnonzero(~pieces.said_by(Voice.USER, Voice.SYSTEM))
    uses, entries = _uses(table), []
    for index in ranked.tolist():
        piece = pieces.all[index]
        path = next(iter(piece.action.paths), None)
        tokens, born = max(piece.tokens, 1), int(pieces.step[index])
        entries.append(Entry(piece.ref, tokens, born, uses[index], piece.action.source, path))
    heats = np.zeros(pieces.count)
    # A record keeps one of these, and JSON has no infinity.
    heats[ranked] = np.nan_to_num(policy.rank(entries, table.now), posinf=1, neginf=0)
    return heats[table.pages.piece]


def _uses(table: Table) -> list[list[int]]:
    """For each piece, the last steps after it that named its files or wrote its lines."""
    pieces, rows, files = table.pieces, table.rows, table.files
    uses: list[set[int]] = [set() for _ in pieces.all]
    said = pieces.said_by(Voice.CALL, Voice.REPLY, Voice.USER)
    for ids, piece, step in (
        (rows.line, rows.piece, rows.step),
        (files.key, files.piece, files.step),
    ):
        steps: dict[int, set[int]] = {}
        for key, at in zip(ids[said[piece]].tolist(), step[said[piece]].tolist(), strict=True):
            steps.setdefault(key, set()).add(at)
        latest = {key: sorted(found)[-MOST_USES:] for key, found in steps.items()}
        used = marked(ids[said[piece]], len(ids))[ids]
        for key, index in set(zip(ids[used].tolist(), piece[used].tolist(), strict=True)):
            uses[index].update(latest[key])
    return [
        sorted(step for step in found if step > born)[-MOST_USES:]
        for found, born in zip(uses, pieces.step.tolist(), strict=True)
    ]


def adjusted(table: Table, heats: Floats, promoted: Mapping[Piece, int], limits: Limits) -> Floats:
    """`promoted` says how often each piece was missed."""
    pieces, files = table.pieces, table.files
    age, result = table.now - pieces.step, pieces.said_by(Voice.RESULT)
    # What the model has only just read, it is likely still to be reasoning about.
    added = FRESH_HEAT * FRESH_DECAY ** (age - 1.0) * result
    # A file that is being worked on is read over, though little of it is ever quoted.
    idle = table.now - most(files.piece, files.last_use, pieces.count)
    added += (
        IN_HAND_HEAT * FRESH_DECAY**idle * (result & pieces.made_by(Source.READ) & (idle < age))
    )
    # Dialogue has followed, but no newer result: the talk is likely to be about this.
    latest = result & (pieces.step == pieces.step[result].max(initial=0))
    added[latest & (pieces.tokens < limits.budget / 2)] += LATEST_HEAT
    for order, (piece, misses) in enumerate(promoted.items()):
        if (index := pieces.index.get(piece)) is None:
            continue
        added[index] += PROMOTED_HEAT if age[index] <= PROMOTED_STEPS else MISSED_HEAT
        if misses >= PINNED_AT_MISSES:
            # When more is pinned than fits, the same few must stay: by turns, every one would miss.
            added[index] = 3 * PROMOTED_HEAT + 2 * (len(promoted) - order)
    heats = heats + added[table.pages.piece]
    if limits.tiering and len(table.turns) > limits.tiering.results_after:
        due = result & (pieces.step <= table.turns[-limits.tiering.results_after - 1])
        heats[(due & (added < 3 * PROMOTED_HEAT))[table.pages.piece]] = 0
    return heats
