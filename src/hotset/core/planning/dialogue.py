"""With memory switched on, the oldest turns leave whole. The opening request always stays."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from hotset.core.conversation.history import Piece, Voice
from hotset.core.conversation.pins import users_words
from hotset.core.prompt.decisions import Edit, State
from hotset.core.prompt.render import IN_MEMORY, View

WHY = "an old turn, moved to memory"


def retired(views: Sequence[View], tokens: int, held: Collection[Piece]) -> list[View]:
    """Drops what was recalled, and turns worth that many tokens. A `held` piece stays."""
    views = [_without_recalled(view) for view in views]
    result, last = list(views), 0
    for view in views[1:-1]:
        step = view.step
        if tokens <= 0:
            break
        stays = any(piece in held for piece in step.pieces) or any(map(users_words, step.results))
        if view.plan.in_memory or stays or not step.can_leave:
            continue
        result[step.number], last = _without(view, retired=True), step.number
        tokens -= view.tokens - result[last].tokens
    if last:
        # A step ends with the question that the next one answers, so the last one keeps that.
        asking = _without(views[last], retired=False)
        result[last] = views[last] if asking.plan == views[last].plan else asking
    return result


def _without_recalled(view: View) -> View:
    plan = view.plan
    return view.under(replace(plan, note="", prefetched=False)) if plan.prefetched else view


def _without(view: View, *, retired: bool) -> View:
    staying = (Voice.SYSTEM,) if retired else (Voice.SYSTEM, Voice.USER)
    edits = {
        piece.key: Edit(piece.ref, State.FOLDED, WHY)
        for piece in view.step.pieces
        if piece.voice not in staying
    }
    plan = replace(
        view.plan,
        edits=edits,
        fold=IN_MEMORY,
        in_memory=retired,
        own_call=False,
        attached="",
        note="",
        prefetched=False,
    )
    return view.under(plan)
