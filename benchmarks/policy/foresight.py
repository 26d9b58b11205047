"""A policy that knows the future: a bound on what any ranking could give hotset's planner."""

import numpy as np

from benchmarks.policy.train import steps_in
from hotset.base.arrays import least, most
from hotset.core.conversation.history import Voice
from hotset.core.planning.table import Table

UNUSED = 1e-6


class Foresight:
    def __init__(self, conversation, now):
        """`now` gives the step of the conversation that the replay has reached."""
        self.whole, self.now = Table(steps_in(conversation)), now

    def _heats(self, codes, future, ids):
        """Hot if a call will write it before anything else shows it, and hotter the sooner."""
        now, never = self.now(), self.whole.now + 1
        later, call = future.step > now, self.whole.pieces.said_by(Voice.CALL)[future.piece]
        shown = least(ids[later], future.step[later], len(ids), never)
        written = least(ids[later & call], future.step[later & call], len(ids), never)
        used = np.flatnonzero((written == shown) & (written < never) & (future.code != 0))
        heats = dict(
            zip(future.code[used].tolist(), 0.9 / (written[used] - now) ** 0.5, strict=True)
        )
        return np.array([heats.get(code, UNUSED) for code in codes.tolist()])

    def weigh(self, table):
        rows, words, whole = table.rows, table.words, self.whole
        lines = self._heats(rows.code, whole.rows, whole.rows.line)
        names = self._heats(words.code[words.names], whole.words, whole.words.word)
        newest = most(rows.line, rows.page, rows.count)[rows.line] == rows.page
        size, ids = table.pages.count, words.word[words.names]
        last = most(ids, words.names, words.count)[ids] == words.names
        by_line = most(rows.page, np.where(newest, lines, UNUSED), size)
        return np.maximum(by_line, most(words.page[words.names], names * last, size))
