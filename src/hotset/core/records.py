"""The log of decisions. Each request seals one record, whose parent is the request before it.

These structs are the stored format: a field may be added with a default, never renamed or removed.
"""

from enum import StrEnum

from msgspec import Struct, field

from hotset.core.jsonio import Json
from hotset.core.text import Span


class State(StrEnum):
    WHOLE = "whole"
    PAGES = "pages"
    OUTLINE = "outline"
    STUB = "stub"
    FOLDED = "folded"


class Cause(StrEnum):
    """Why text that had been sent was rewritten."""

    BUDGET = "budget"
    COLD = "cold"
    PAYS = "pays"
    USER = "user"


class Edit(Struct, frozen=True, omit_defaults=True):
    """What is sent of one piece. It lapses if the client changes the piece, and with it the ref."""

    ref: str
    state: State
    why: str
    text: str = ""
    """Stands in for a result. Stored, and never derived again, so that it cannot change."""
    shown: tuple[Span, ...] = ()
    names: tuple[str, ...] = ()
    borrows: tuple[str, ...] = ()
    """The refs of whole results that it points to, in place of lines that repeat them."""


class Detour(Struct, frozen=True, omit_defaults=True):
    """A reply as the provider knows it, with the recall rounds that the client never saw."""

    messages: list[Json]
    held: list[Json] = []
    """Recall results that wait to go beside the client's own."""


class StepPlan(Struct, frozen=True, omit_defaults=True):
    edits: dict[str, Edit] = {}
    fold: str | None = None
    """The step's lines in the manifest, once it has left whole."""
    sparse: bool = False
    """Those lines name only what was kept of it. The rest is found by search."""
    retired: bool = False
    """The user's words have left with it, for long-term memory."""
    shed: bool = False
    """Its thinking is left out."""
    detour: Detour | None = None
    supplied: dict[str, str] | None = None
    """File texts that stand in for the client's "file unchanged" notices, by the notice's ref."""
    note: str = ""
    """Text appended to the step when it was first sent."""
    prefetched: bool = False


AS_IT_CAME = StepPlan()


class Miss(Struct, frozen=True, array_like=True):
    step: int
    content: str


class Record(Struct, kw_only=True, omit_defaults=True):
    key: str
    parent: str | None
    depth: int
    conversation: str
    step: int
    anchor: str
    variant: str
    words: str = field(name="latest")
    """The point's content and context, joined by a colon. The first release wrote neither."""
    terms: str
    """A digest of the settings, so that a request resent under new ones is planned anew."""
    at: float
    owner: str = ""
    """A digest of the key that it was sent with."""
    model: str = ""
    budget: int = 0
    watched: bool = False
    """It says what would have been sent. The client's own request went out."""
    side: bool = False
    """It could not use tools, as when a client asks for a title or a summary."""
    plans: dict[int, StepPlan] = {}
    """The steps whose plan differs from the parent's."""
    whole: bool = False
    """The plans are complete, and the parent is not needed."""
    cause: Cause | None = None
    ratio: float = 1.0
    """The provider's tokens for each one of ours. The sizes below are in ours."""
    head: int = 0
    size: int = 0
    original: int = 0
    summarised: int = 0
    """How much of the original the client would have summarised away by now, left to itself."""
    cached: int = 0
    """How much of it the provider's cache should hold."""
    spent: float = 0
    unmanaged: float = 0
    """The planner's own running bill, and that of the client's requests, in input tokens."""
    cold: bool = False
    long_head: bool = False
    """Tools and system text are cached for an hour, though the client asked for less."""
    marks: tuple[int, ...] = ()
    """Steps that get a cache mark beside the client's."""
    checkpoints: tuple[Span, ...] = ()
    """Runs of steps at whose ends the provider's cache has an entry."""
    surveyed: int = 0
    """The size when eviction was last weighed."""
    steepest: float = 1
    """The highest ratio that was measured lately."""
    bar: float = 0
    """The heat below which pages went at the last rewrite."""
    misses: tuple[Miss, ...] = ()
    binds: bool = False
    warmed: bool = False
    """It was planned after its reply, whose thinking is bound to the plan before."""
    shed: int = 0
    """Thinking blocks that this request was the first to leave out."""
    heard: bool = False
    """Its dialogue is in long-term memory."""
    archived: int = 0
    """The steps before this one are in the archive."""
    warnings: tuple[str, ...] = ()
    crowded: bool = False
    """Only the client's own compaction can make more room."""

    @property
    def baseline(self) -> int:
        """The size of the prompt that the client would have sent without hotset."""
        return self.original - self.summarised


class Outcome(Struct, frozen=True, omit_defaults=True):
    """What came back for a record. A retried request has one for each reply."""

    link: str
    at: float
    ratio: float | None = None
    detour: Detour | None = None
    archived: bool = False
    """The request's originals reached the store."""


class Layout(Struct, eq=False):
    """A record, with the plans that it and its ancestors add up to."""

    record: Record
    plans: dict[int, StepPlan]
    outcomes: dict[str, Outcome] = {}
    saved: bool = True
    pending: bool = False
    """It decides nothing, and is to be saved with its reply."""
