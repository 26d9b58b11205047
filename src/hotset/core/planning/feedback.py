"""Misses: the model asked again for something that had been evicted."""

from collections import Counter
from collections.abc import Iterator, Sequence

from hotset.core.conversation.history import REF, Piece
from hotset.core.policy import Source
from hotset.core.prompt.decisions import Miss, State
from hotset.core.prompt.render import View

REMEMBERED_STEPS = 60
THRASHING_STEPS = 15
THRASHING_MISSES = 4
SHORTEST_MISS = 400
COMPARED_STEPS = 300


def _requested(piece: Piece, views: Sequence[View]) -> tuple[View, Piece] | None:
    """The earlier piece that this result brings back, by a recall or by running a tool again."""
    if piece.action.source is Source.RECALL:
        ref = REF.search(piece.action.label)
        found = (
            (v, p) for v in views[: piece.step] for p in v.step.pieces if ref and p.ref == ref[0]
        )
    elif (length := len(piece.text)) < SHORTEST_MISS:
        return None
    else:
        found = (
            (view, earlier)
            for view in reversed(views[max(piece.step - COMPARED_STEPS, 0) : piece.step])
            if length in view.lengths
            for earlier in view.step.results
            if earlier.text == piece.text
        )
    return next(found, None)


def _source(piece: Piece, views: Sequence[View]) -> Piece:
    """The same for a result and for every recall of it."""
    while piece.action.source is Source.RECALL and (found := _requested(piece, views)):
        piece = found[1]
    return piece


def misses_in(view: View, views: Sequence[View]) -> Iterator[tuple[Piece, Miss]]:
    for piece in view.step.results:
        found = _requested(piece, views)
        if found and found[0].state_of(found[1]) is not State.WHOLE:
            edit = found[0].edit_of(found[1])
            if not (edit and edit.borrows):
                yield piece, Miss(piece.step, _source(piece, views).content)


def recent(misses: Sequence[Miss], step: int) -> tuple[Miss, ...]:
    return tuple(miss for miss in misses if step - miss.step < REMEMBERED_STEPS)


def is_thrashing(misses: Sequence[Miss], step: int) -> bool:
    return sum(step - miss.step < THRASHING_STEPS for miss in misses) >= THRASHING_MISSES


def promoted(misses: Sequence[Miss], views: Sequence[View]) -> dict[Piece, int]:
    """The newest copy of each thing that was missed, and how often it was."""
    counts = Counter(miss.content for miss in misses)
    since = min((miss.step for miss in misses), default=len(views))
    newest = {_source(p, views).content: p for view in views[since:] for p in view.step.results}
    return {piece: counts[key] for key, piece in sorted(newest.items()) if key in counts}
