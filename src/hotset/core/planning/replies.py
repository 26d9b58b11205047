"""The model's own long replies are shortened, once they leave an agent no room under its limit.

The turn stays, with its opening, its end and the way back. The user's words are never touched.
Dialogue stays whole unless asked otherwise, so by default this takes only what was written for a
program to read: JSON, or encoded data.
"""

import json
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from hotset.core.conversation.blocks import Kind
from hotset.core.conversation.history import Piece
from hotset.core.conversation.pins import Reason, pinned
from hotset.core.planning.draft import Draft
from hotset.core.planning.rewrite import Rewrite, first_editable, rewrite_of
from hotset.core.prompt import stubs
from hotset.core.prompt.decisions import Edit, State
from hotset.core.prompt.render import View

HIGH_WATER, LOW_WATER = 0.8, 0.55
"""Of the room beside tools and system text, what may be taken by all that cannot leave: before
any answer is shortened, and after."""
KEPT_TOKENS, SHORTEST = 80, 200
DATA_SHARE = 0.9
WHY = "an old answer, when answers left no room for the work"

_OPENS_JSON = re.compile(r'\s*(?:```json\s*)?(?=(?:\[\s*)?\{\s*")')
_ENCODED = re.compile(r"[A-Za-z0-9+/=_-]{200,}")


def shortened(draft: Draft, lasting: int, room: int) -> Rewrite | None:
    """`lasting` is the size of what cannot leave otherwise. The oldest answers go first."""
    limits, views = draft.inputs.limits, draft.views[:]
    # A server that refuses a call which it did not write may refuse such an answer too.
    may_change = limits.adds_calls and not limits.tiering
    if not may_change or lasting <= room * HIGH_WATER or not _has_made_calls(views):
        return None
    excess = lasting - room * LOW_WATER
    for piece in _long_answers(draft):
        if excess > 0:
            text = stubs.short_answer(piece, KEPT_TOKENS * len(piece.text) // piece.tokens)
            view, edit = views[piece.step], Edit(piece.ref, State.PAGES, WHY, text)
            detached = view.plan.detached | {piece.ref: edit}
            views[piece.step] = view.under(replace(view.plan, detached=detached))
            excess -= view.tokens - views[piece.step].tokens
    return rewrite_of(draft, views)


def _has_made_calls(views: Sequence[View]) -> bool:
    """In plain chat the answers are the work."""
    return any(view.step.results for view in views)


def _long_answers(draft: Draft) -> Iterator[Piece]:
    """But for the newest, which the user may be replying to."""
    views = draft.views[first_editable(draft) : -1]
    pins = pinned([view.step for view in views], draft.inputs.limits.pins)
    for piece in (piece for piece, why in pins.items() if why is Reason.DIALOGUE):
        view = draft.views[piece.step]
        blocks = view.step.messages[piece.message].blocks
        is_plain = all(block is piece.block or block.kind is Kind.THINKING for block in blocks)
        if not is_plain or piece.tokens <= SHORTEST or view.edit_of(piece):
            continue
        if draft.inputs.limits.uses("short-answers") or _is_data(piece.text):
            yield piece


def _is_data(text: str) -> bool:
    encoded = sum(map(len, _ENCODED.findall(text)))
    return max(encoded, _json_chars(text)) > DATA_SHARE * len(text)


def _json_chars(text: str) -> int:
    """Of the JSON that a reply opens with. One that a program could not parse is no more prose."""
    if not (opening := _OPENS_JSON.match(text)):
        return 0
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, opening.end())[1]
    except (ValueError, RecursionError):
        return len(text.partition("\n```")[0])
