"""What a check gives."""

from typing import Literal

from msgspec import Struct

Level = Literal["ok", "note", "warning", "problem"]
"""A note is a limit to know of. With a warning hotset works less well, and with a problem not."""


class Finding(Struct, frozen=True):
    topic: str
    level: Level
    text: str
    fix: str = ""


def problem(topic: str, error: Exception, fix: str) -> Finding:
    return Finding(topic, "problem", str(error), fix)
