"""What a timeline is made of."""

from msgspec import Struct

from hotset.core.prompt.decisions import Cause

GONE = "gone"
"""Beside the states of an edit: the client no longer sends the block."""


class Moment(Struct):
    """One answered request. Sizes are in the provider's tokens."""

    at: float
    step: int
    sent: int
    without: int
    head: int
    budget: int
    automatic: bool
    """The user set no budget, and `budget` is the limit that holds anyway."""
    ratio: float
    cause: Cause | None
    saved: float | None
    recalls: int
    rereads: int
    thinking_dropped: int


class Change(Struct):
    request: int
    """An index into the timeline's requests."""
    state: str
    tokens: int
    why: str = ""


class TrackedBlock(Struct):
    """Sizes are in our own tokens, which a request's ratio turns into the provider's."""

    ref: str
    step: int
    voice: str
    kind: str
    label: str
    tokens: int
    pin: str | None
    """Why the engine holds it."""
    fixed: bool
    """Pinning and evicting do not apply to it."""
    brief: bool
    """A stub would be about as long."""
    changes: list[Change]
    steered: str | None = None
    recalled: int = 0
    why: str = ""
    """Of its latest state."""
    stays: str = ""
    """Why evicting it would do nothing, if that is so."""
    folds: bool = False
    """It can leave only with the rest of its step."""
    tidied: bool = False
    """It is a command's output, which may be sent without colour codes, repeats and boilerplate."""

    @property
    def state(self) -> str:
        return self.changes[-1].state


class Timeline(Struct):
    requests: list[Moment]
    blocks: list[TrackedBlock]
    warnings: list[str]
