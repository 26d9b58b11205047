"""What each thing takes of the window, in tokens, reckoned without writing the prompt out."""

import numpy as np

from hotset.base.arrays import total
from hotset.core.conversation.history import Voice
from hotset.core.planning.state import WindowState

STUB_TOKENS, CALL_TOKENS, RESULT_TOKENS, GAP_TOKENS, FRAME_TOKENS = 40, 16, 14, 4, 12
"""The marks: a stub, a call and a result in a manifest, a gap, a step's share of a frame."""


class Costs:
    def __init__(self, state: WindowState):
        table, views = state.table, state.views
        pieces, rows, steps = table.pieces, table.rows, len(views)
        result = pieces.said_by(Voice.RESULT)
        lean = np.maximum(total(rows.piece, rows.tokens, pieces.count), 1)
        with_margins = np.where(state.scores.exact & result, pieces.tokens / lean, 1)
        self.rows = rows.tokens * with_margins[rows.piece]

        listed = state.movable & state.may_fold[pieces.step]
        self.headings = listed * np.where(result, RESULT_TOKENS * state.may_stub, CALL_TOKENS)
        """For each piece, its line in a manifest."""
        self.in_trail = ~pieces.said_by(Voice.REPLY)
        self.trails = total(pieces.step, self.headings * self.in_trail, steps)

        thought = np.array([view.step.thought_tokens for view in views])
        self.thinks = np.array([view.thoughts > 0 for view in views])
        stubs = STUB_TOKENS * total(pieces.step, state.may_stub, steps)
        beyond_a_trail = thought * self.thinks + stubs - total(pieces.step, self.headings, steps)
        self.standing = np.maximum(beyond_a_trail, 0) + FRAME_TOKENS
        """For each step, what standing in place adds beside its calls and replies."""

        self.now = np.array([view.tokens for view in views])
        bare = np.array([step.tokens for step in table.steps]) + np.where(
            state.may_fold, -thought, stubs
        )
        bare = bare - total(pieces.step, pieces.tokens * state.movable, steps)
        self.least = np.where(state.settled, self.now, np.minimum(bare, self.now))
        """For each step, its tokens with nothing selected."""
