"""Recalls a web search of Anthropic's, whose pages only the API can decrypt.

It does so only where they came, in a reply. So the answer names the result, and the next plan
puts that back in its place.
"""

import re
from collections.abc import Iterable, Sequence

from hotset.core.conversation.blocks import Answer
from hotset.core.conversation.history import REF, Piece
from hotset.core.conversation.pins import EVICT
from hotset.core.planning.limits import Limits
from hotset.core.prompt.render import View
from hotset.wire import messages_served
from hotset.wire.messages_served import SEALED

CITED = "[What was cited from them:]"
IN_PLACE = "[The pages' text is encrypted. Read it in its place, at step {}.]"
RESTORED = "[The pages' text is encrypted, so {} has been put back. Read it at step {}.]"
_RESTORED = re.compile(rf"encrypted, so ({REF.pattern}) has been put back")


def restored_in(answers: Iterable[str]) -> set[str]:
    return {ref for answer in answers for ref in _RESTORED.findall(answer)}


def sealed_result(answer: Answer, ref: str, views: Sequence[View]) -> Piece | None:
    """The search whose text that is, if it is in the request. Two may have the same titles."""
    if not answer.text.endswith(SEALED):
        return None
    alike = [p for view in views for p in view.step.attachments if p.text == answer.text]
    return next((piece for piece in alike if piece.ref in ref), alike[0] if alike else None)


def answer_for(
    piece: Piece, views: Sequence[View], limits: Limits, room: float
) -> tuple[Answer, int]:
    """Also the tokens that come back with it."""
    view, titles = views[piece.step], piece.text.removesuffix(SEALED)
    if not view.edit_of(piece):
        return Answer(titles + IN_PLACE.format(piece.step)), 0
    is_barred = limits.keep_thinking or limits.pins.refs.get(piece.ref) == EVICT
    if piece.tokens <= room and piece.step >= limits.floor and not is_barred:
        return Answer(titles + RESTORED.format(piece.ref, piece.step)), piece.tokens
    later = (message for each in views[piece.step :] for message in each.step.messages)
    cited = messages_served.cited_from(piece.text, later)
    return Answer("\n".join([piece.text, CITED, *cited] if cited else [piece.text])), 0
