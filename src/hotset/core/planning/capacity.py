"""Keeps a request within the provider's limits on bytes and images, which tokens do not show."""

from collections.abc import Sequence

from msgspec.structs import replace

from hotset.core.conversation.blocks import Message
from hotset.core.conversation.pins import pinned
from hotset.core.planning.draft import Draft
from hotset.core.planning.rewrite import Rewrite
from hotset.core.planning.writer import without_pointers
from hotset.core.prompt import stubs
from hotset.core.prompt.decisions import Edit, State
from hotset.core.prompt.render import without_thinking

LOW_WATER = 0.6
"""Each rewrite costs the cache, so it frees enough for many requests."""
WHY = "the oldest when the request had too many bytes or images"


def load_of(messages: Sequence[Message]) -> tuple[int, int]:
    """Their bytes, and their images."""
    return sum([len(m.raw) for m in messages]), sum([m.images for m in messages])


def lightened(draft: Draft) -> Rewrite | None:
    """The oldest results become stubs, those with attachments first. None if it all fits."""
    limits, views = draft.inputs.limits, draft.views[:]
    if not (most := limits.capacity):
        return None
    size, images = load_of(draft.inputs.memo.renderer.prompt(views).messages)
    if size <= most.bytes and images <= most.images:
        return None
    target = most.bytes * LOW_WATER if size > most.bytes else most.bytes
    pins = pinned([view.step for view in views], limits.pins)
    results = [p for v in views[:-1] if not v.folded for p in v.step.results if p not in pins]
    evicted = []
    for piece in sorted(results, key=lambda piece: not piece.block.media):
        view = views[piece.step]
        needed = size > target or (piece.block.images and images > most.images * LOW_WATER)
        if not needed or view.edit_of(piece) or stubs.is_brief(piece):
            continue
        edit = Edit(piece.ref, State.STUB, WHY, stubs.stub(piece, ()))
        views[piece.step] = view.under(
            replace(view.plan, edits=view.plan.edits | {piece.key: edit})
        )
        size -= load_of(view.messages)[0] - load_of(views[piece.step].messages)[0]
        images -= piece.block.images
        evicted.append(piece)
    if not evicted:
        return None
    refs, first = {piece.ref for piece in evicted}, min(piece.step for piece in evicted)
    views = [without_pointers(view, refs) for view in views]
    return Rewrite(without_thinking(views, first + 1) if limits.binds else views, first)
