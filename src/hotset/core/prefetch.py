"""When the newest step turns to a file, what was evicted of it is appended before it is missed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from hotset.core import stubs
from hotset.core.history import Piece, Voice
from hotset.core.policy import Source
from hotset.core.records import State
from hotset.core.render import View
from hotset.core.survey import Part, Survey
from hotset.core.text import Span, excerpt, merge_spans
from hotset.core.tools import files_named

TOKENS = 2_500
HEAT = 4
"""How many times the break-even heat a page needs: it is written anew, and not only read."""
QUIET_STEPS = 4
"""A file that was in use this recently has had its chance."""
LONGEST_SCANNED = 4_000


def _pointed_at(view: View) -> set[str]:
    """By their base names, which is how people and models speak of files."""
    files: set[str] = set()
    for piece in view.step.pieces:
        if piece.voice is Voice.CALL:
            files.update(piece.files)
        elif piece.voice in (Voice.USER, Voice.REPLY):
            files.update(files_named(piece.text[:LONGEST_SCANNED]))
    return {file.rpartition("/")[2] for file in files}


def wanted(views: Sequence[View]) -> set[Piece]:
    """The evicted pieces of files that the newest step turns to."""
    names = _pointed_at(views[-1]).difference(*map(_pointed_at, views[-1 - QUIET_STEPS : -1]))
    return {
        piece
        for view in (views if names else ())
        if view.plan.edits
        for piece in view.step.pieces
        if piece.action.source in (Source.READ, Source.EDIT)
        and any(file.rpartition("/")[2] in names for file in piece.files)
        and view.state_of(piece) is not State.WHOLE
    }


def note(survey: Survey, parts: Iterable[Part], pieces: Collection[Piece], heat: float) -> str:
    """Parts come hottest first."""
    seen = set(survey.staying_lines).union(
        *(
            page.lines
            for pages in survey.pages.values()
            for page in pages
            if page not in survey.absent
        )
    )
    noted = "".join(view.plan.note for view in survey.views)
    spans: dict[Piece, list[Span]] = defaultdict(list)
    room = TOKENS
    for part in parts:
        if part.heat < heat * HEAT or room <= 0:
            break
        page = part.page
        if not (page and part.absent and part.piece in pieces) or page.text.strip() in noted:
            continue
        if len(page.lines - seen) * 2 > len(page.lines):
            spans[part.piece].append(page.span)
            seen |= page.lines
            room -= page.tokens
    return "\n".join(_quoted(survey, piece, spans[piece]) for piece in sorted(spans, key=_order))


def _order(piece: Piece) -> tuple[int, str]:
    return piece.step, piece.key


def _quoted(survey: Survey, piece: Piece, spans: Sequence[Span]) -> str:
    about = f"Evicted parts of {piece.action.label}, as of step {piece.step}, {piece.ref}"
    edited = max(
        (step for f in piece.files for step in survey.activity.edits.get(f, ())), default=0
    )
    if edited > piece.step:
        about += f". The file was edited later, at step {edited}"
    text = excerpt(piece.lines, merge_spans(spans), piece.first_line, exact=False)
    return stubs.quotation(about, text.lstrip("\n"))
