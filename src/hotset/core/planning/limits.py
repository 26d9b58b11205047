"""Everything beside its history that a request is planned under."""

from msgspec import Struct

from hotset.core.conversation.pins import Pins
from hotset.core.policy import Policy
from hotset.providers.profile import Caching, Model


class Tiering(Struct, frozen=True):
    """Long-term memory stands behind the window, so old dialogue may leave."""

    results_after: int
    """Results older than this many of the user's messages go at the next rewrite."""
    recall_tokens: int
    """The room kept for memories that come back."""


class Capacity(Struct, frozen=True):
    """The most that the messages of one request may hold, whatever their tokens."""

    bytes: float
    images: float


class Limits(Struct, frozen=True):
    budget: int
    model: Model
    caching: Caching
    policy: Policy
    pins: Pins
    head: int
    """Tokens of tools and system text."""
    can_recall: bool
    """The model can call hotset_recall in this request. Without that nothing new is evicted."""
    signs_thinking: bool = False
    """The provider lets thinking be left out of a message that stays."""
    may_fold: bool = True
    """It lets whole rounds be left out. Without that, results only become stubs in place."""
    binds: bool = False
    keep_thinking: bool = False
    """No rewrite may cost a thinking block, even to hold the budget."""
    reserve: int = 0
    """Tokens to leave free for the rounds of a recall."""
    tiering: Tiering | None = None
    compacts_at: int | None = None
    """The prompt size at which the client would summarise its history."""
    capacity: Capacity | None = None
    """None while the client's own request is within it."""
    floor: int = 0
    """The first step that the provider still reads."""

    def uses(self, mechanism: str) -> bool:
        return mechanism not in getattr(self.policy, "without", ())
