"""Files in the user's messages and server tools' results leave whole, the oldest first.

No policy can weigh an image, and no call in the history would fetch the user's file again. So they
leave only under a limit, and only once they take more than their share of the room.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from hotset.core.conversation.blocks import Role
from hotset.core.conversation.history import Piece
from hotset.core.conversation.pins import EVICT, PIN, pinned
from hotset.core.conversation.tools import RECALL_TOOL
from hotset.core.planning.draft import Draft
from hotset.core.planning.rewrite import Rewrite, first_editable, rewrite_of
from hotset.core.prompt.decisions import Edit, State
from hotset.core.prompt.render import View

OLD_SHARE, MOST_SHARE = 0.4, 0.85
"""Of the room that pins and the newest step leave, what they may keep at a rewrite: while any
is old, and where all came with the request that is being worked on."""
SMALLEST = 60
"""Tokens. A stub would save nothing on less."""
SPEECH = "audio"
"""The label of OpenAI's input audio."""
WHY, WHY_CHOSEN = "the oldest attachment when the budget was reached", "evicted by you"


def in_window(draft: Draft) -> list[Piece]:
    """Those that could leave, oldest first."""
    limits, views = draft.inputs.limits, draft.views
    pieces = [
        piece
        for view in views[_first_step(draft) :]
        for piece in view.step.attachments
        if view.holds(piece) and not view.edit_of(piece)
        if limits.pins.refs.get(piece.ref) != PIN
        # The model has yet to see what the newest step brings, and may be amid its own reply.
        if view is not views[-1] or (_is_served(view, piece) and _may_lose_thinking(draft, view))
        if not (limits.keep_thinking and view.thoughts and _is_served(view, piece))
    ]
    # A model for speech refuses a request that has none.
    heard = (p for view in reversed(views) for p in reversed(view.step.attachments))
    last_heard = next((piece for piece in heard if piece.action.label == SPEECH), None)
    # Gemini checks the signatures of the turn that is under way.
    asked = next((view.step.number for view in reversed(views) if view.step.opens_turn), 0)
    return [
        piece
        for piece in pieces
        if piece is not last_heard
        if not (piece.block.signature and (limits.keep_thinking or piece.step > asked))
    ]


def _first_step(draft: Draft) -> int:
    limits = draft.inputs.limits
    holds_thinking = limits.binds and limits.keep_thinking and any(v.thoughts for v in draft.views)
    return first_editable(draft) if holds_thinking else limits.floor


def _is_served(view: View, piece: Piece) -> bool:
    return view.step.messages[piece.message].role is Role.ASSISTANT


def _may_lose_thinking(draft: Draft, view: View) -> bool:
    return view.step.opens_turn and (draft.inputs.limits.signs_thinking or not view.thoughts)


def crowding(draft: Draft, limit: int) -> Rewrite | None:
    """Makes room for the results, which are weighed next."""
    if not (pieces := [piece for piece in in_window(draft) if piece.tokens > SMALLEST]):
        return None
    limits, views = draft.inputs.limits, draft.views
    steps = [view.step for view in views[limits.floor : -1] if not view.plan.in_memory]
    staying = sum(piece.tokens for piece in pinned(steps, limits.pins))
    newest = views[-1].tokens - sum(p.tokens for p in pieces if p.step == draft.newest)
    # A result that is too large is cut to size later, so it cannot claim all the room.
    newest -= max(sum(piece.tokens for piece in views[-1].step.results) - limit // 2, 0)
    room = limit - limits.head - staying - max(newest, 0)
    asked = next((view.step.number for view in reversed(views) if view.step.opens_turn), None)

    def is_current(piece: Piece) -> bool:
        is_given = piece.step == asked and not _is_served(views[piece.step], piece)
        return is_given or piece.step == draft.newest

    taken, leaving = sum(piece.tokens for piece in pieces), []
    for piece in sorted(pieces, key=is_current):
        if taken > room * (MOST_SHARE if is_current(piece) else OLD_SHARE):
            leaving.append(piece)
            taken -= piece.tokens
    return rewrite_of(draft, without(draft, views, leaving, WHY))


def in_excess(draft: Draft, limit: int) -> Rewrite | None:
    """The last resort, when all else has left."""
    excess, leaving = draft.size - limit, []
    for piece in in_window(draft) if excess > 0 else ():
        if excess > 0 and piece.tokens > SMALLEST:
            leaving.append(piece)
            excess -= piece.tokens - SMALLEST
    return rewrite_of(draft, without(draft, draft.views, leaving, WHY))


def for_user(draft: Draft) -> Rewrite | None:
    """Those that were evicted by hand leave, and those that were pinned come back."""
    if not (refs := draft.inputs.limits.pins.refs):
        return None
    chosen = [piece for piece in in_window(draft) if refs.get(piece.ref) == EVICT]
    views = without(draft, draft.views, chosen, WHY_CHOSEN)
    for view in views[_first_step(draft) :]:
        for piece in view.step.attachments:
            if refs.get(piece.ref) == PIN and view.edit_of(piece):
                views[piece.step] = _changed(draft, views[piece.step], {piece: None})
    return rewrite_of(draft, views)


def without(draft: Draft, views: Sequence[View], pieces: Iterable[Piece], why: str) -> list[View]:
    edits: dict[int, dict[Piece, Edit]] = defaultdict(dict)
    for piece in pieces:
        stub = f"[evicted: {piece.action.label}, step {piece.step}; {RECALL_TOOL} {piece.ref}]"
        edits[piece.step][piece] = Edit(piece.ref, State.STUB, why, stub)
    return [_changed(draft, v, edits[n]) if n in edits else v for n, v in enumerate(views)]


def _changed(draft: Draft, view: View, edits: Mapping[Piece, Edit | None]) -> View:
    limits = draft.inputs.limits
    merged = view.plan.detached | {piece.ref: edit for piece, edit in edits.items()}
    detached = {ref: edit for ref, edit in merged.items() if edit}
    # Thinking may be bound to a result before it, and the latest reply's must come back unmoved.
    spoils = limits.binds or (limits.signs_thinking and view.step.number == draft.newest)
    served = any(_is_served(view, piece) for piece in edits)
    drops = view.plan.drops_thinking or bool(spoils and view.thoughts and served)
    return view.under(replace(view.plan, detached=detached, drops_thinking=drops))
