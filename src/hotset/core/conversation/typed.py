"""Tells what the user typed from what a client, or hotset, put in the user's role."""

from hotset.clients import CLIENTS
from hotset.core.conversation.history import Step, Voice
from hotset.core.conversation.identity import without_reminders

_NOT_TYPED = ("<hotset-", *(opening for client in CLIENTS for opening in client.context_openings))


def typed(text: str) -> str:
    """The part of a text in the user's role that the user wrote. It may be empty."""
    text = without_reminders(text)
    return "" if text.startswith(_NOT_TYPED) else text


def typed_in(step: Step) -> str:
    """All that the user wrote in a step."""
    texts = (typed(piece.text) for piece in step.pieces if piece.voice is Voice.USER)
    return "\n\n".join(filter(None, texts))
