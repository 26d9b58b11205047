"""The shape of a provider's rules. Each provider's own file fills one in."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from hotset.base.jsonio import Json

HOUR, DAY = 3600, 24 * 3600


class Caching(Struct, frozen=True):
    """How the provider will cache one request."""

    lifetime: float
    """The seconds for which an entry can be counted on; zero if nothing is cached."""
    long: bool = False
    """Writes are charged at the dearer rate."""
    marked: bool = False
    """Entries are written only at marks, which hotset may add to."""
    reach: int | None = None
    """With no marks of ours, how many steps back the provider looks for an entry."""
    may_last: float = 0
    """The seconds for which an entry may live, where the lifetime is only a minimum."""

    @property
    def longest(self) -> float:
        """After a pause of so many seconds the cache is surely cold, and not before."""
        return max(self.lifetime, self.may_last)


def _unknown_cache(model: str, options: Json) -> Caching:
    """A local server keeps its prefix until it needs the room, however long that takes."""
    return Caching(HOUR, may_last=DAY)


class Profile(Struct, frozen=True, kw_only=True):
    """One provider's rules. The defaults are those for a provider that hotset does not know."""

    name: str
    url: str = ""
    """Where its requests go when no upstream is set."""
    is_addressed: Callable[[str, Mapping[str, str]], bool] = lambda path, headers: False
    """Whether a request with that path and those headers is meant for it."""
    serves: Callable[[str], bool] = lambda model: False
    """Whether the model of that name is its own, through whichever gateway."""
    ratio: float = 1.1
    """A first guess at its tokens for each one of ours, until usage corrects it."""
    binds_thinking: Callable[[str], bool] = lambda model: False
    """Whether any edit before a thinking block makes that block invalid."""
    may_drop_thinking: bool = False
    """Thinking may be left out of a message that stays."""
    may_fold: bool = True
    """A whole round of tool use may be left out. What remains is a history like any other."""
    takes_added_calls: bool = False
    """It accepts a call in the history that its model did not write. Some sign every call."""
    automatic_cache: Callable[[str, Json], Caching] = _unknown_cache
    """How it caches a request by itself."""
    reads_marks: bool = True
    """Where a client sets `cache_control`, that decides what is cached."""
    needs_marks: bool = False
    """Without `cache_control` nothing is cached."""
    takes_stream_options: bool = False
    """A Chat Completions stream may be asked for its usage."""
    most_tools: int | None = 128
    most_bytes: int | None = None
    """Of a request's body."""
    most_images: Callable[[int | None], int | None] = lambda window: None
    """In one request to a model with that window. Other limits are learned from refusals."""
    window_varies: bool = True
    """Anyone can host its models with a window of their choice, so the server is asked."""


class Model(Struct, frozen=True):
    """One model, under its provider's rules and at its prices."""

    name: str
    profile: Profile
    window: int | None
    binds_thinking: bool
    # Local servers reuse their prefix too: an edit costs them time as it costs others money.
    read_price: float = 0.1
    """Of a cached token, as a share of an uncached one's. So are the next two."""
    write_price: float = 1.25
    long_write_price: float = 2.0
