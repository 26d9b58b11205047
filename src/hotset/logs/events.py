"""The one shape that every log format is read into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from hotset.core import jsonio
from hotset.core.prices import Usage
from hotset.errors import BadRequest


class EventKind(Enum):
    SYSTEM = auto()
    USER = auto()
    REPLY = auto()
    RESULT = auto()
    RESTART = auto()
    """The client compacted or rewound. The window is now only what follows."""


class Call(Struct, gc=False):
    id: str
    name: str
    arguments: Any
    """Decoded, or as the string that was logged."""

    def fields(self) -> dict[str, Any]:
        """The arguments as an object. A free-form tool's text stands under `input`."""
        arguments = self.arguments
        if isinstance(arguments, str) and arguments.startswith("{"):
            try:
                arguments = jsonio.loads_shallow(arguments.encode())
            except BadRequest:
                arguments = self.arguments
        return arguments if isinstance(arguments, dict) else {"input": arguments or ""}


class Event(Struct, gc=False):
    kind: EventKind
    text: str = ""
    calls: Sequence[Call] = ()
    call_id: str = ""
    """Of a result: the call that it answers."""
    images: int = 0
    usage: Usage | None = None
    """Of a reply. None if the log gives none, or only zeros."""
    model: str = ""
    at: float | None = None
    id: str = ""
    """Unique across files, in the formats whose files repeat each other."""
    copied: bool = False
    """In the window, but already counted where it first happened."""
    unmanaged: int = 0
    """Of a reply that came through hotset: the size of the prompt as the client made it."""
    paid: float | None = None

    @property
    def prompt(self) -> int:
        """The provider's count of the whole history that this reply followed, or 0."""
        return self.unmanaged or (self.usage.prompt if self.usage else 0)


@dataclass
class Conversation:
    name: str = ""
    """Tells it from the others in its file."""
    events: list[Event] = field(default_factory=list)
    tools: str = ""
    """The tool definitions, where the log has them."""
    midway: bool = False
    """The log begins after the conversation did."""

    def restart(self, kept: Sequence[Event] = ()) -> None:
        self.events.append(Event(EventKind.RESTART))
        self.events += [replace(event, copied=True) for event in kept]

    def window_at(self, position: int) -> list[Event]:
        """What the window held when the conversation had this many events."""
        start = position
        while start and self.events[start - 1].kind is not EventKind.RESTART:
            start -= 1
        return self.events[start:position]

    def windows(self) -> Iterator[list[Event]]:
        """The stretches between restarts, leaving out those in which the model was not called."""
        ends = [n for n, event in enumerate(self.events) if event.kind is EventKind.RESTART]
        for end in [*ends, len(self.events)]:
            window = self.window_at(end)
            if any(event.kind is EventKind.REPLY and not event.copied for event in window):
                yield window


def usage_beside(
    input: int, output: int, read: int = 0, write: int = 0, write_1h: int = 0
) -> Usage | None:
    """For a log that counts cached tokens beside its input."""
    counted = input or output or read or write or write_1h
    return Usage(input, read, write, write_1h, output) if counted else None


def usage_inside(prompt: int, output: int, read: int = 0, write: int = 0) -> Usage | None:
    """For a log whose input includes the cached tokens."""
    return usage_beside(max(prompt - read - write, 0), output, read, write)


def seconds(stamp: str | None) -> float | None:
    """A time with no zone is taken as UTC, so that every machine finds the same pauses."""
    try:
        moment = datetime.fromisoformat(stamp or "")
    except ValueError:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
