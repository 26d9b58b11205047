"""A decision's warnings as the user reads them."""

from collections import Counter
from collections.abc import Sequence

from hotset.base.tokens import count_tokens
from hotset.core.conversation.blocks import EVICTABLE, Kind, blocks_in
from hotset.core.conversation.history import Piece, Voice
from hotset.core.prompt.decisions import Alert, Decision
from hotset.core.prompt.render import View

MOST_NAMED = 3
LEAST_SHARE = 0.03
"""Of the largest. What is smaller is no cause."""
USE_MEMORY = " With long-term memory on, old turns can leave."

_SAID = {
    Voice.SYSTEM: "system text",
    Voice.USER: "the user's messages",
    Voice.REPLY: "the model's replies",
    Voice.ATTACHMENT: "attachments and server tools' results",
}


def explained(warning: str, decision: Decision, views: Sequence[View], system: str = "") -> str:
    """One about the budget names what is largest. It quotes nothing, since it goes to logs.

    `system` is the text that the head has beside its tools.
    """
    if warning != Alert.OVER_BUDGET:
        return warning
    own = min(count_tokens(system), decision.head)
    sizes = Counter({_SAID[Voice.SYSTEM]: own, "tool definitions": decision.head - own})
    for view in views:
        for piece in filter(view.shows_whole, view.step.recallable):
            sizes[_name_of(piece)] += piece.tokens
        sizes["thinking"] += sum(block.tokens for block in blocks_in(view.messages, Kind.THINKING))
    largest = sizes.most_common(MOST_NAMED)
    named = (
        f"{name} ({round(tokens * decision.ratio):,} tokens)"
        for name, tokens in largest
        if tokens >= largest[0][1] * LEAST_SHARE
    )
    dialogue = sizes[_SAID[Voice.USER]] + sizes[_SAID[Voice.REPLY]]
    is_long_chat = dialogue > sizes.total() / 2 and sum(v.step.opens_turn for v in views) > 2
    advice = USE_MEMORY if is_long_chat and not decision.remembered else ""
    return f"{warning} The largest: {', '.join(named)}.{advice}"


def _name_of(piece: Piece) -> str:
    if piece.voice is Voice.ATTACHMENT and piece.action.label == EVICTABLE:
        return EVICTABLE
    return _SAID.get(piece.voice) or f"{piece.voice}s of {piece.action.tool}"
