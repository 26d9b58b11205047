"""When the user turns to a file, what was evicted of it is appended before it is missed.

A file that the model turns to is left to the model: its own read brings what it wants.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np

from hotset.base.arrays import Ints, marked
from hotset.base.text import Span, bare, excerpt, files_mentioned
from hotset.core.content import segmenter_for
from hotset.core.conversation.history import Piece, Voice
from hotset.core.conversation.identity import REMINDER_OPEN, without_reminders
from hotset.core.planning.columns import Argument, line_code
from hotset.core.planning.state import WindowState
from hotset.core.planning.table import Table
from hotset.core.policy import Source
from hotset.core.prompt import stubs
from hotset.core.prompt.decisions import State
from hotset.core.prompt.render import View

TOKENS, QUOTE_TOKENS = 2_500, 50
HEAT = 8
"""How many times the break-even heat a page needs: it is written anew, and not only read."""


def wanted(views: Sequence[View]) -> set[Piece]:
    """The evicted pieces of files that the user names in the newest step."""
    typed = (piece.text for piece in views[-1].step.pieces if piece.voice is Voice.USER)
    names = {name for text in typed for name in files_mentioned(without_reminders(text))}
    return {
        piece
        for view in (views if names else ())
        if not names.isdisjoint(view.edited_files)
        for piece in view.step.pieces
        if piece.action.source in (Source.READ, Source.EDIT)
        and any(file.rpartition("/")[2] in names for file in piece.files)
        and view.state_of(piece) is not State.WHOLE
    }


def note(state: WindowState, pieces: Collection[Piece], least_heat: float, room: float) -> str:
    table, rows, heat = state.table, state.table.rows, state.scores.chance
    noted = [line_code(bare(line)) for view in state.views for line in view.plan.note.splitlines()]
    seen = state.lines_in(state.present | (rows.distinctive & np.isin(rows.code, noted)))
    # What an edit replaced, or failed to write, is not in the file.
    failed = marked(table.pieces.exchange[table.pieces.error > 0], table.pieces.count)
    eligible = (table.pieces.among(pieces) & ~state.scores.banned & ~failed)[table.pages.piece]
    is_call = table.pieces.said_by(Voice.CALL)[table.pages.piece]
    eligible &= ~is_call | (table.pages.argument == Argument.BODY)
    # A note outlives the client's rewording of its reminders, so it quotes none.
    eligible &= rows.end[table.pages.first_row + table.pages.rows - 1] <= _own_lines(table, pieces)
    hot = np.flatnonzero(eligible & (heat >= least_heat) & (state.share_of_pages(seen) < 0.5))
    spans: dict[Piece, list[Span]] = defaultdict(list)
    left, taken = min(TOKENS, room), set[int]()
    for page in hot[np.argsort(-heat[hot], kind="stable")].tolist():
        first = table.pages.first_row[page]
        end = first + table.pages.rows[page]
        lines = set(rows.line[first:end][rows.distinctive[first:end]].tolist())
        piece = table.pieces.all[table.pages.piece[page]]
        tokens = table.page_tokens[page] + QUOTE_TOKENS * (piece not in spans)
        if len(lines - taken) * 2 > len(lines) and tokens <= left:
            spans[piece].append((int(rows.start[first]), int(rows.end[end - 1])))
            taken |= lines
            left -= tokens
    in_order = sorted(spans, key=lambda piece: (piece.step, piece.key))
    return "\n".join(_quoted(piece, spans[piece], state.scores.edits) for piece in in_order)


def _own_lines(table: Table, pieces: Collection[Piece]) -> Ints:
    """For each page, the lines of its piece that come before any reminder."""
    counts = np.zeros(table.pieces.count, np.int64)
    for piece in pieces:
        reminders = (n for n, line in enumerate(piece.lines) if REMINDER_OPEN in line)
        counts[table.pieces.index[piece]] = next(reminders, len(piece.lines))
    return counts[table.pages.piece]


def _quoted(piece: Piece, spans: Sequence[Span], edits: Mapping[str, int]) -> str:
    about = f"Evicted parts of {stubs.source(piece)}, as of step {piece.step}, {piece.ref}"
    if last := piece.edited_at(edits):
        about += f". The file was edited later, at step {last}"
    lean = partial(segmenter_for(piece).lean, piece)
    text = excerpt(piece.lines, stubs.with_file_names(piece, spans), piece.first_line, lean)
    return stubs.quotation(about, text.lstrip("\n"))
