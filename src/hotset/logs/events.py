"""The one shape that every log format is read into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum, auto
from itertools import pairwise
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from hotset.base import jsonio
from hotset.base.prices import Usage
from hotset.errors import BadRequest

SHORTEST_RANDOM_ID = 20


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


class Purpose(Enum):
    COMPACTION = auto()
    ADVICE = auto()
    """An advisor's round, or another pass of the model within one reply."""
    SUB_AGENT = auto()
    """The sum of a sub-agent's calls, where the log has no more of them than that."""


class SideUsage(Struct, gc=False):
    """Tokens that were paid for, but whose prompt is not the window."""

    purpose: Purpose
    model: str
    usage: Usage


class Event(Struct, gc=False):
    kind: EventKind
    text: str = ""
    calls: Sequence[Call] = ()
    call_id: str = ""
    """Of a result: the call that it answers."""
    images: int = 0
    usage: Usage | None = None
    """Of a reply. None if the log gives none, or only zeros."""
    side_usage: Sequence[SideUsage] = ()
    model: str = ""
    at: float | None = None
    compacts: bool = False
    """Of a restart: it is a compaction. Of a reply: it is the summary for one."""
    injected: bool = False
    """Of a user's message: the client wrote it."""
    ids: tuple[str, ...] = ()
    """Events that share one of these are the same event, whichever logs they are in."""
    copy_of: tuple[str, ...] = ()
    """It is only a copy if any log has an event with one of these among its `ids`."""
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
    project: str = ""
    """The folder that the agent worked in."""
    session: str = ""
    """The client's name for it, as the proxy would have been told."""
    sub_agents: list[str] = field(default_factory=list)
    """The sessions that it says it started."""

    def restart(self, kept: Sequence[Event] = (), *, compacts: bool = False) -> Event:
        restart = Event(EventKind.RESTART, compacts=compacts)
        self.events += [restart, *(replace(event, copied=True) for event in kept)]
        return restart

    def window_at(self, position: int) -> list[Event]:
        """What the window held when the conversation had this many events."""
        start = position
        while start and self.events[start - 1].kind is not EventKind.RESTART:
            start -= 1
        return self.events[start:position]

    def windows(self) -> Iterator[list[Event]]:
        """Each restart with what follows it, leaving out those after which no model was called."""
        restarts = [n for n, event in enumerate(self.events) if event.kind is EventKind.RESTART]
        for start, end in pairwise([0, *restarts, len(self.events)]):
            window = self.events[start:end]
            if any(event.kind is EventKind.REPLY and not event.copied for event in window):
                yield window

    def extend_to(self, prompt: Sequence[Event]) -> None:
        """For logs in which each request repeats its whole history."""
        window = self.window_at(len(self.events))
        shared = shared_opening(window, prompt)
        if shared < len(window):
            self.restart(window[:shared])
        for event in prompt[shared:]:
            event.copied = event.kind is EventKind.REPLY
            self.events.append(event)


def shared_opening(first: Sequence[Event], second: Sequence[Event]) -> int:
    """How many events both begin with."""
    for number, (one, other) in enumerate(zip(first, second, strict=False)):
        if (one.kind, one.text) != (other.kind, other.text):
            return number
    return min(len(first), len(second))


def is_unique(id: str | None) -> bool:
    """Providers make long random ids. Gateways and mocks may count from 1 in each conversation."""
    return len(id or "") >= SHORTEST_RANDOM_ID


def usage_beside(
    input: int, output: int, read: int = 0, write: int = 0, write_1h: int = 0, tier: str = ""
) -> Usage | None:
    """For a log that counts cached tokens beside its input."""
    counted = input or output or read or write or write_1h
    return Usage(input, read, write, write_1h, output, tier) if counted else None


def usage_inside(
    prompt: int, output: int, read: int = 0, write: int = 0, tier: str = ""
) -> Usage | None:
    """For a log whose input includes the cached tokens."""
    return usage_beside(max(prompt - read - write, 0), output, read, write, tier=tier)


def seconds(stamp: str | None) -> float | None:
    """A time with no zone is taken as UTC, so that every machine finds the same pauses."""
    try:
        moment = datetime.fromisoformat(stamp or "")
    except ValueError:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
