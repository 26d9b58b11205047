"""When the user turns to a file, what was evicted of it is given back before it is missed.

It joins the first result that follows the user's message, since a tool's text stands only in a
result. A file that the model turns to is left to the model: its own read brings what it wants.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from hotset.base.arrays import total
from hotset.base.text import Span, bare, files_mentioned, merge_spans
from hotset.core.content.plain import Part
from hotset.core.conversation.history import Piece, Voice, last_edits
from hotset.core.conversation.identity import without_reminders
from hotset.core.planning.columns import line_code
from hotset.core.planning.state import WindowState, scored
from hotset.core.policy import Source
from hotset.core.prompt import stubs
from hotset.core.prompt.decisions import State
from hotset.core.prompt.render import View

TOKENS, QUOTE_TOKENS = 2_500, 50
LEAST_HEAT = 0.004
"""It is written anew, and not only read."""


def wanted(views: Sequence[View]) -> set[Piece]:
    """The evicted pieces of files that the user named just before the newest step."""
    typed = (piece.text for piece in views[-2].step.pieces if piece.voice is Voice.USER)
    names = {name for text in typed for name in files_mentioned(without_reminders(text))}
    return {
        piece
        for view in (scored(views) if names else ())
        if not names.isdisjoint(view.edited_files)
        for piece in view.step.pieces
        if piece.action.source in (Source.READ, Source.EDIT)
        and any(file.rpartition("/")[2] in names for file in piece.files)
        and view.state_of(piece) is not State.WHOLE
    }


def quotations(
    state: WindowState, pieces: Collection[Piece], least_heat: float, room: float
) -> str:
    table, heat = state.table, state.scores.chance
    pages, rows = table.pages, table.rows
    quoted = [
        line_code(bare(line)) for view in state.views for line in view.plan.attached.splitlines()
    ]
    seen = state.lines_in(state.present | (rows.distinctive & np.isin(rows.code, quoted)))
    # What an edit replaced, or failed to write, is not in the file.
    eligible = (table.pieces.among(pieces) & ~state.scores.banned & ~table.pieces.failed)[
        pages.piece
    ]
    eligible &= pages.are(Part.BODY, Part.HEADING) & (heat >= least_heat)
    hot = np.flatnonzero(eligible & (total(rows.page, seen * rows.weight, pages.count) < 0.5))
    spans: dict[Piece, list[Span]] = defaultdict(list)
    left, taken = min(TOKENS, room), set[int]()
    for page in hot[np.argsort(-heat[hot], kind="stable")].tolist():
        own = slice(pages.first_row[page], pages.first_row[page] + pages.rows[page])
        lines = set(rows.line[own][rows.distinctive[own]].tolist())
        piece = table.pieces.all[pages.piece[page]]
        tokens = table.page_tokens[page] + QUOTE_TOKENS * (piece not in spans)
        if len(lines - taken) * 2 > len(lines) and tokens <= left:
            heading = int(rows.start[pages.first_row[pages.heading[page]]])
            spans[piece] += [
                (heading, heading + 1),
                (int(rows.start[own][0]), int(rows.end[own][-1])),
            ]
            taken |= lines
            left -= tokens
    in_order = sorted(spans, key=lambda piece: (piece.step, piece.key))
    edits = last_edits(table.pieces.all)
    return "\n".join(_quoted(piece, spans[piece], edits) for piece in in_order)


def _quoted(piece: Piece, spans: Sequence[Span], edits: Mapping[str, int]) -> str:
    about = f"Evicted parts of {stubs.source(piece)}, as of step {piece.step}, {piece.ref}"
    if last := piece.edited_at(edits):
        about += f". The file was edited later, at step {last}"
    return stubs.quotation(about, stubs.excerpt(piece, merge_spans(spans)))
