"""What differs from model to model."""

import re
from functools import lru_cache

from msgspec import Struct

from hotset.core.prices import prices_of

DEFAULT_BUDGET = 100_000
_CLAUDE = re.compile(r"claude-(opus|sonnet|haiku|fable|mythos)-(\d{1,2})(?:[-.](\d{1,2})(?!\d))?")


class Model(Struct, frozen=True):
    name: str
    window: int | None
    read_price: float
    """Of a cached token, as a share of an uncached one's. So are the next two."""
    write_price: float
    long_write_price: float
    binds_thinking: bool
    """Any edit before a thinking block spoils it."""
    ratio: float
    """A first guess at its tokens for each one of ours, until usage corrects it."""

    @property
    def default_budget(self) -> int:
        return min(DEFAULT_BUDGET, self.window * 6 // 10) if self.window else DEFAULT_BUDGET


@lru_cache(maxsize=256)
def model_named(name: str) -> Model:
    claude = _CLAUDE.search(name)
    binds = False
    if claude:
        first = (5, 1) if claude[1] in ("fable", "mythos") else (5, 5)
        binds = (int(claude[2]), int(claude[3] or 0)) >= first
    ratio = 1.35 if "claude" in name else 1.1
    prices = prices_of(name)
    if not prices or not prices.input:
        # Local servers reuse their prefix too: an edit costs them time as it costs others money.
        return Model(name, prices.window if prices else None, 0.1, 1.25, 2.0, binds, ratio)
    read, write, long_write = (
        price / prices.input
        for price in (prices.cache_read, prices.cache_write, prices.cache_write_1h)
    )
    return Model(name, prices.window, read, write, long_write, binds, ratio)


class Caching(Struct, frozen=True):
    """How the provider will cache this request."""

    lifetime: float
    """Seconds; zero if nothing is cached."""
    long: bool = False
    """Writes are charged at the dearer rate."""
    marked: bool = False
    """Entries are written only at marks, which hotset may add to."""
    reach: int | None = None
    """With no marks of ours, how many steps back the provider looks for an entry."""
