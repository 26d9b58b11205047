"""The shape of a provider's rules. Each provider's own file fills one in."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from hotset.base.jsonio import Json

DEFAULT_BUDGET = 100_000


class Caching(Struct, frozen=True):
    """How the provider will cache one request."""

    lifetime: float
    """Seconds; zero if nothing is cached."""
    long: bool = False
    """Writes are charged at the dearer rate."""
    marked: bool = False
    """Entries are written only at marks, which hotset may add to."""
    reach: int | None = None
    """With no marks of ours, how many steps back the provider looks for an entry."""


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
    automatic_cache: Callable[[str, Json], Caching] = lambda model, options: Caching(3600)
    """How it caches a request that has no marks. A lifetime is an upper bound, because a cache
    that is wrongly thought cold is rewritten for nothing."""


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

    @property
    def default_budget(self) -> int:
        return min(DEFAULT_BUDGET, self.window * 6 // 10) if self.window else DEFAULT_BUDGET
