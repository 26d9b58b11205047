"""Working with a client's own compaction: asking for it, and keeping what it drops in reach."""

from hotset import clients
from hotset.clients.client import USUAL_WINDOW
from hotset.core.conversation.blocks import Message
from hotset.core.conversation.history import Voice
from hotset.core.prompt import compaction
from hotset.core.prompt.flattened import OPENINGS, paged
from hotset.providers import model_named
from hotset.session.manager import Manager
from hotset.session.placement import Placed

FLATTENED_SHARE = 0.85
"""Of the budget. No usage has yet corrected the estimate of a flattened history."""


def usage_to_report(placed: Placed) -> int | None:
    """A prompt size that makes the client compact, when nothing else can make room."""
    record, caller, request = placed.record, placed.caller, placed.request
    if not (caller.client and caller.may_compact) or caller.aside or record.side:
        return None
    client = clients.named(caller.client)
    shrinks = record.crowded and compaction.would_shrink(
        request.history, placed.views, record, client
    )
    if shrinks or request.size > compaction.HEAVY_BYTES:
        return model_named(request.model).window or USUAL_WINDOW
    return None


def flattened(manager: Manager, placed: Placed) -> list[Message] | None:
    """A request for a summary that quotes the whole history, paged to fit the budget."""
    record, request, messages = placed.record, placed.request, placed.request.history.messages
    excess = round(record.size - record.budget * FLATTENED_SHARE / record.ratio)
    if not (record.side and placed.caller.session and excess > 0 and len(messages[-1].blocks) == 1):
        return None
    text = messages[-1].blocks[0].text
    if not text.startswith(OPENINGS):
        return None
    with manager.serving(request, placed.caller):
        archive = manager.archive(placed.caller, [Voice.CALL, Voice.RESULT])
    return [*messages[:-1], request.format.note(paged(text, archive, excess))]
