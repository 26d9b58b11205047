"""The log of decisions. Each request adds one record, whose parent is the request before it.

These structs are the stored format: a field may be added with a default, and keeps the name
that it was first stored under.
"""

from enum import IntEnum, StrEnum

from msgspec import Struct, field

from hotset.base.jsonio import Json
from hotset.base.text import Span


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


class Alert(StrEnum):
    """What the user is warned of. The values are stored, and shown."""

    OVER_BUDGET = (
        "What must stay (system text, tools, the user's words and pins) passes the budget."
    )
    THRASHING = (
        "Thrashing: evicted results keep being asked for again. The work needs a larger budget."
    )


class Caution(IntEnum):
    """How far hotset has stepped back, because the provider refused what it had changed."""

    NONE = 0
    NO_OPTIONS = 1
    """It adds no cache marks and no optional fields."""
    IN_PLACE = 2
    """Every message stays, and results only become stubs."""
    UNTOUCHED = 3


class Lesson(Struct, frozen=True, omit_defaults=True):
    """What a server has shown of its rules for one model."""

    caution: Caution = Caution.NONE
    window: int | None = None
    counts_reply: bool = False
    """All the room that a request asks for its reply comes out of that window."""
    most_bytes: int | None = None
    most_images: int | None = None


class Weights(Struct, frozen=True, omit_defaults=True):
    """What attachments really cost, where usage has contradicted the guess."""

    tokens: dict[str, int] = {}
    scale: float = 1
    """How far off the guess was for the last documents."""


class Edit(Struct, frozen=True, omit_defaults=True):
    """What is sent of one piece. It lapses if the client changes the piece, and with it the ref."""

    ref: str
    state: State
    why: str
    text: str = ""
    """Stands in for a result. Stored, and never derived again, so that it cannot change."""
    shown: tuple[Span, ...] = ()
    borrows: tuple[str, ...] = ()
    """The refs of whole results that it points to, in place of lines that repeat them."""


class HiddenRounds(Struct, frozen=True, omit_defaults=True):
    """A reply as the provider knows it, with the recall rounds that the client never saw."""

    messages: list[Json]
    held: list[Json] = []
    """Recall results that wait to go beside the client's own."""
    weights: dict[str, int] = {}
    """What recalled files cost, where usage had corrected their guess."""


class StepPlan(Struct, frozen=True, omit_defaults=True):
    edits: dict[str, Edit] = {}
    fold: str | None = None
    """The step's entry in a digest, once it has left whole."""
    own_call: bool = False
    """A digest starts with it, as the result of a recall, since no call before it can take one."""
    sparse: bool = False
    """It is not listed there, but for the files and tasks that it changed."""
    in_memory: bool = field(default=False, name="retired")
    """The user's words have left with it, for long-term memory."""
    drops_thinking: bool = field(default=False, name="shed")
    """Its thinking is left out."""
    hidden: HiddenRounds | None = field(default=None, name="detour")
    supplied: dict[str, str] | None = None
    """By a result's ref, the text that is taken for it: a file's in place of the client's "file
    unchanged" notice, or what a builder's function made of it."""
    note: str = ""
    """Text appended to the step when it was first sent."""
    prefetched: bool = False
    """That text is a quotation, which goes at the next rewrite."""
    attached: str = ""
    """The same for text that quotes a tool, which joins the step's last result."""
    tidy: bool = False
    """Its commands' output is sent without colour codes, repeats and the client's boilerplate."""
    detached: dict[str, Edit] = {}
    """By ref, what has left and no policy weighs: attachments, shaped results, short answers."""


AS_IT_CAME = StepPlan()


class Miss(Struct, frozen=True, array_like=True):
    step: int
    content: str


class Estimates(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the planner believes of one request. Sizes are in our own tokens."""

    ratio: float = 1.0
    """The provider's tokens for each one of ours."""
    steepest: float = 1
    """The highest ratio that was measured lately."""
    head: int = 0
    """Tools and system text."""
    size: int = 0
    """The whole prompt that is sent."""
    original: int = 0
    """The whole prompt that the client gave."""
    summarised: int = 0
    """How much of that the client would have summarised away by now, left to itself."""
    cached: int = 0
    """How much of the prompt the provider's cache should hold."""
    cold: bool = False
    """That cache has expired."""
    idle: float = 0
    """The seconds for which it had not been used."""
    outlived: float = 0
    """The longest pause that it was seen to outlast, beyond its stated lifetime."""
    checkpoints: tuple[Span, ...] = ()
    """Runs of steps at whose ends it has an entry."""
    spent: float = 0
    """The conversation's bill so far, in input tokens."""
    spent_without: float = field(default=0, name="unmanaged")
    """The same for the client's own requests."""
    scored_at: int = field(default=0, name="surveyed")
    """The size when a rewrite was last considered."""
    threshold: float = field(default=0, name="bar")
    """The heat below which pages went at the last rewrite."""
    misses: tuple[Miss, ...] = ()

    @property
    def baseline(self) -> int:
        """The size of the prompt that the client would have sent without hotset."""
        return self.original - self.summarised


class Decision(Estimates, frozen=True, kw_only=True, omit_defaults=True):
    """What the planner chose for one request, and under which limits."""

    model: str = ""
    budget: int = 0
    automatic: bool = False
    """The user set no budget, and `budget` is the model's or the client's own limit."""
    binds: bool = False
    """The model binds its thinking to all that comes before."""
    side: bool = False
    """It could not use tools, as when a client asks for a title or a summary."""
    lacks_tool: bool = False
    """The recall tool did not go out with it."""
    remembered: bool = field(default=False, name="heard")
    """Its dialogue is in long-term memory."""
    plans: dict[int, StepPlan] = {}
    """The steps whose plan differs from the parent's."""
    cause: Cause | None = None
    """Why it rewrote what had been sent, if it did."""
    marks: tuple[int, ...] = ()
    """Steps that get a cache mark beside the client's."""
    long_head: bool = False
    """Tools and system text are cached for an hour, though the client asked for less."""
    thinking_dropped: int = field(default=0, name="shed")
    """Thinking blocks that this request was the first to leave out."""
    crowded: bool = False
    """Only the client's own compaction can make more room."""
    warnings: tuple[str, ...] = ()


class Record(Decision, frozen=True, kw_only=True, omit_defaults=True):
    """A decision, and its position in the log."""

    key: str
    parent: str | None
    depth: int
    conversation: str
    step: int
    anchor: str
    variant: str
    words: str = field(name="latest")
    """The point's content and context, joined by a colon. The first release wrote neither."""
    settings: str = field(name="terms")
    """A digest of them, so that a request resent under new ones is planned anew."""
    at: float
    owner: str = ""
    """A digest of the key that it was sent with."""
    watched: bool = False
    """It says what would have been sent. The client's own request went out."""
    whole: bool = False
    """The plans are complete, and the parent is not needed."""
    warmed: bool = False
    """It was planned after its reply, whose thinking is bound to the plan before."""
    archived: int = 0
    """The steps before this one are in the archive."""
    lesson: Lesson = Lesson()
    weights: Weights | None = None


class Outcome(Struct, frozen=True, omit_defaults=True):
    """What came back for a record. A retried request has one for each reply."""

    link: str
    """Names the reply, as the client will echo it."""
    at: float
    ratio: float | None = None
    hidden: HiddenRounds | None = field(default=None, name="detour")
    archived: bool = False
    """The request's originals reached the store."""
    weights: Weights | None = None
    dropped_at: int | None = None
    """The first step whose thinking the provider left out as invalid."""
    read_share: float = 0
    """How much of the prompt the provider read from its cache."""


class Layout(Struct, frozen=True, eq=False):
    """A record, with the plans that it and its ancestors add up to."""

    record: Record
    plans: dict[int, StepPlan]
