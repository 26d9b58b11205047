"""The archive's copy of a conversation: its messages, each after its speaker's name."""

import re
from collections.abc import Callable, Container
from difflib import SequenceMatcher

from hotset.core.conversation.history import Voice
from hotset.memory.records import MemoryRecord

PREFIXES = {Voice.USER: "User: ", Voice.REPLY: "Assistant: "}

_SPEAKERS = tuple(PREFIXES.values())
_NEXT_MESSAGE = re.compile(f"\n(?={'|'.join(_SPEAKERS)})")


def without_speaker(message: str) -> str:
    for speaker in _SPEAKERS:
        message = message.removeprefix(speaker)
    return message.strip()


def is_transcript(record: MemoryRecord) -> bool:
    """The user may archive texts of their own under a conversation's name."""
    return record.text.startswith(_SPEAKERS) and not (
        record.key or record.metadata or record.expires
    )


def merged(newer: str, older: str, may_stay: Callable[[str], bool]) -> str:
    """With the messages, in their places, that the client has since dropped or changed."""
    if f"{newer}\n".startswith(f"{older}\n"):
        return newer
    old, new = _NEXT_MESSAGE.split(older), _NEXT_MESSAGE.split(newer)
    messages: list[str] = []
    for change, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        if change != "equal":
            messages += filter(may_stay, old[start:end])
        messages += new[first:last]
    return "\n".join(messages)


def opening(text: str) -> str | None:
    """Of a message, up to any line that a transcript would take for the next one."""
    return _NEXT_MESSAGE.split(text, 1)[0].strip() if text.startswith(_SPEAKERS) else None


def has_any(record: MemoryRecord, openings: Container[str]) -> bool:
    messages = _NEXT_MESSAGE.split(record.text) if is_transcript(record) else ()
    return any(message.strip() in openings for message in messages)
