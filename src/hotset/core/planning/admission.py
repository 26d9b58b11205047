"""What is done to a step before it is first sent, which costs no cache and no thinking."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from hotset.core.content.echoes import is_shown_again
from hotset.core.conversation.history import Piece, question_in
from hotset.core.conversation.identity import REMINDER_OPEN
from hotset.core.conversation.pins import pinned
from hotset.core.planning import feedback, own_shapes, shaping
from hotset.core.planning.draft import Draft
from hotset.core.policy import Source
from hotset.core.prompt.decisions import Edit, State
from hotset.core.prompt.render import View, without_thinking
from hotset.core.prompt.tidying import tidied

EXACT_SHARE, OUTPUT_SHARE = 0.9, 0.6
"""Of the room, the most that a file read and any other result may take and still go in whole."""
FREE_SHARE = 0.75
"""Of what is free, the most that results cut to size take. The rest is for the next few steps."""
AS_TEXT = "its files are too large for the budget, so their text is sent"


def admit(draft: Draft) -> Draft:
    inputs = draft.inputs
    if inputs.limits.binds:
        draft = _without_invalid_thinking(draft)
    if inputs.note:
        draft = draft.revised(draft.newest, note=inputs.note)
    for step in range(inputs.unsent, len(draft.views)):
        draft = own_shapes.applied(draft, step)
        draft = _noting_misses(supplied(draft, step), step)
        if inputs.limits.can_recall:
            draft = _shaped(draft, step)
    return draft


def supplied(draft: Draft, step: int) -> Draft:
    """With a file's text in place of a notice that points to a read which is not whole."""
    view, texts = draft.views[step], {}
    for piece in view.step.results:
        read = shaping.earlier_read(piece, draft.views[:step])
        if read and read[0].state_of(read[1]) is not State.WHOLE:
            # A stored text outlives the client's rewording of its reminders, so it has none.
            texts[piece.ref] = read[1].text.partition("\n" + REMINDER_OPEN)[0]
    return draft.revised(step, supplied=(view.plan.supplied or {}) | texts) if texts else draft


def with_true_notices(draft: Draft) -> Draft:
    """Corrects notices only where the prompt is being written anyway. Earlier ones were true."""
    unsent = draft.inputs.unsent
    for view in draft.views[unsent if draft.edited is None else min(unsent, draft.edited) :]:
        results = [] if view.folded else [p for p in view.step.results if not view.edit_of(p)]
        corrected = {
            p.ref: text for p in results if (text := shaping.corrected_notice(p, draft.views))
        }
        if corrected:
            draft = draft.revised(view.step.number, supplied=(view.plan.supplied or {}) | corrected)
    return draft


def too_large_files(draft: Draft) -> list[Piece]:
    """The new results that have lost their files to the budget, and could do with their text."""
    view = draft.views[-1]
    results = view.step.results if draft.inputs.unsent <= draft.newest else ()
    # A citation would count characters in a text that the client has never had.
    return [p for p in results if p.block.media and view.edit_of(p) and not p.block.citable]


def with_texts(draft: Draft, texts: Mapping[Piece, str]) -> Draft:
    """Those texts are stored, and from then on are planned as if the tools had given them."""
    plan = draft.views[-1].plan
    supplied = (plan.supplied or {}) | {piece.ref: text for piece, text in texts.items()}
    detached = plan.detached | {piece.ref: Edit(piece.ref, State.STUB, AS_TEXT) for piece in texts}
    draft = draft.revised(draft.newest, supplied=supplied, detached=detached, edits={})
    return _shaped(draft, draft.newest)


def texts_of_files(views: Sequence[View]) -> dict[str, str]:
    """For the ref of each such text, the ref of the result that has the files."""
    return {
        text.ref: result.ref
        for view in views
        for result in view.step.replaced
        for text in view.step.results
        if result.block.media and text.key == result.key
    }


def paged_to_fit(draft: Draft, limit: int) -> Draft:
    """The last resort. The model always gets enough of a new result to search the rest."""
    view, excess = draft.views[-1], draft.size - limit
    if excess <= 0:
        return draft
    pieces = sorted(_shapeable(draft, view), key=lambda piece: piece.tokens)
    in_window = sum(message.tokens for message in view.messages) - view.step.tokens
    room = sum(piece.tokens for piece in pieces) + in_window - excess
    room = int(max(room * 0.85, limit // (4 if room <= 0 else 40)))
    edits, question = dict(view.plan.edits), question_in(draft.inputs.history.steps)
    for left, piece in zip(range(len(pieces), 0, -1), pieces, strict=True):
        share = min(piece.tokens, room // left)
        if share + shaping.PAGING_GAIN < piece.tokens and (
            edit := shaping.paged(piece, share, question)
        ):
            edits[piece.key] = edit
        room -= share
    return draft.revised(draft.newest, edits=edits)


def _without_invalid_thinking(draft: Draft) -> Draft:
    """Thinking made without hotset is bound to a prompt with no recall tool and no stubs."""
    inputs, before = draft.inputs, draft.inputs.before
    first = 0
    gains_tool = before and before.lacks_tool and not inputs.limits.lacks_tool
    if before and before.binds and not (inputs.thinking_refused or gains_tool):
        first = inputs.unsent if before.warmed else inputs.unsent + 1
        outcome = inputs.previous.outcome if inputs.previous else None
        first = min(first, outcome.dropped_at or first) if outcome else first
    return replace(draft, views=without_thinking(draft.views, first))


def _is_joining(draft: Draft, step: int) -> bool:
    """Whether the step took place before hotset was there to see it."""
    return step < draft.newest - 1


def _noting_misses(draft: Draft, step: int) -> Draft:
    inputs = draft.inputs
    # Nothing can be missed before something has been edited.
    edited = (inputs.previous and inputs.previous.plans) or step > inputs.unsent
    if _is_joining(draft, step) or not edited or not inputs.limits.uses("feedback"):
        return draft
    misses = tuple(miss for _, miss in feedback.misses_in(draft.views[step], draft.views))
    return draft.deciding(misses=draft.decision.misses + misses) if misses else draft


def _shaped(draft: Draft, step: int) -> Draft:
    """With results that are too large cut to size, repeats replaced by pointers, and noise gone."""
    view, limits, most = draft.views[step], draft.inputs.limits, draft.limit(0)
    room = max(most - limits.head - draft.views[0].step.system_tokens, most // 4)
    points = limits.uses("pointers") and not _is_joining(draft, step)
    edits = {}
    large = [piece for piece in view.step.results if piece.tokens > room * _share_of(piece)]
    for piece in view.step.results:
        if piece in large:
            question = question_in(draft.inputs.history.steps[: step + 1])
            edit = shaping.paged(piece, _room_for_each(draft, large, room), question)
        else:
            edit = shaping.without_repeats(piece, draft.views[:step]) if points else None
        if edit:
            edits[piece.key] = edit
    shapeable = _shapeable(draft, view) if edits else ()
    edits = {piece.key: edits[piece.key] for piece in shapeable if piece.key in edits}
    draft = draft.revised(step, edits=edits) if edits else draft
    return draft.revised(step, tidy=True) if _is_tidied(draft, view) else draft


def _is_tidied(draft: Draft, view: View) -> bool:
    limits, step = draft.inputs.limits, view.step
    if not limits.uses("tidying") or not any(tidied(result, step) for result in step.results):
        return False
    # A pinned result must not point at one that can leave.
    pins = pinned([step], limits.pins)
    return not any(is_shown_again(result, step) for result in step.results if result in pins)


def _share_of(piece: Piece) -> float:
    return EXACT_SHARE if piece.action.source in shaping.QUOTED else OUTPUT_SHARE


def _room_for_each(draft: Draft, large: list[Piece], room: int) -> int:
    """What is free of the window, so that showing more of them costs nothing else its place."""
    free = draft.limit(draft.size) - draft.size + sum(piece.tokens for piece in large)
    return int(max(min(free * FREE_SHARE, room * OUTPUT_SHARE) / len(large), room // 4))


def _shapeable(draft: Draft, view: View) -> list[Piece]:
    """A recall's answer was cut to size when it was made, and may have been sent already."""
    pins = pinned([view.step], draft.inputs.limits.pins)
    return [p for p in view.step.results if p not in pins and p.action.source is not Source.RECALL]
