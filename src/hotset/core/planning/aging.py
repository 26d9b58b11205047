"""Steps too old to be scored are thinned by rule, and only once they crowd out the rest."""

from collections.abc import Sequence

from msgspec.structs import replace

from hotset.base.text import Span
from hotset.core.content import segmenter_for
from hotset.core.content.plain import Part
from hotset.core.conversation.history import Piece, Voice
from hotset.core.conversation.pins import pinned
from hotset.core.planning.limits import Limits
from hotset.core.planning.state import SCORED_STEPS, may_fold
from hotset.core.planning.writer import folded, without_pointers
from hotset.core.prompt import digest, stubs
from hotset.core.prompt.decisions import Edit, State
from hotset.core.prompt.render import View

CROWDING_SHARE, THINNED_SHARE = 0.25, 0.12
"""Of the room, what they may take, and what is left to the newest of them when they take more."""
WHY = "old, and crowding out newer steps"


def thinned(views: Sequence[View], limits: Limits, room: float) -> list[View]:
    """The newest of them keep their calls' lines and outcomes, and the rest are not listed."""
    result, end = list(views), len(views) - SCORED_STEPS + 1
    old = [
        view
        for view in views[max(limits.floor, 1) : end]
        if not (view.plan.sparse or view.in_memory)
    ]
    steps = [view.step for view in (*old, *views[end:])]
    pins, hindsight = pinned(steps, limits.pins), digest.Hindsight.of(steps)
    left, changed = room * THINNED_SHARE, set[str]()
    for view in reversed(old):
        number, pieces = view.step.number, view.step.paired
        opens = not views[number - 1].step.host or views[number - 1].in_memory
        is_held = any(piece in pins for piece in pieces) or (opens and not limits.adds_calls)
        if is_held or not may_fold(view, limits):
            new = _with_stubs(view, [piece for piece in view.step.results if piece not in pins])
        else:
            kept = {piece: _entry_rows(piece) for piece in pieces} if left > 0 else None
            new = folded(view, kept, WHY, hindsight, own_call=opens)
            left -= new.tokens
        result[number] = new
        changed.update(piece.ref for piece in view.step.results if new.edit_of(piece))
    return [
        without_pointers(view, changed) if view.plan.edits and not view.folded else view
        for view in result
    ]


def _entry_rows(piece: Piece) -> tuple[Span, ...]:
    if piece.voice is Voice.REPLY or not piece.rows:
        return ()
    pages = segmenter_for(piece).pages(piece)
    return tuple(page.span for page in pages if page.part in (Part.SUBJECT, Part.OUTCOME))


def _with_stubs(view: View, results: Sequence[Piece]) -> View:
    edits = dict(view.plan.edits)
    for piece in results:
        shown = _entry_rows(piece)
        text = stubs.stub(piece, shown)
        if len(text) < len(view.text_of(piece)) or (piece.block.media and not view.edit_of(piece)):
            edits[piece.key] = Edit(
                piece.ref, State.PAGES if shown else State.STUB, WHY, text, shown
            )
    return view if edits == view.plan.edits else view.under(replace(view.plan, edits=edits))
