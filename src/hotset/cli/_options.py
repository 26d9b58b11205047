"""Options that more than one command takes."""

from dataclasses import dataclass

from cyclopts import Parameter


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Managing:
    budget: int | None = None
    """A hard limit on the tokens in a prompt. With none, hotset acts only where that pays."""
    store: str | None = None
    """A path or URL. By default a SQLite file in your data folder."""
    policy: str | None = None
    """The ranking policy."""
    watch: bool | None = None
    """Change nothing, and record what would have been saved."""
    keep_thinking: bool | None = None
    """Never rewrite where that costs a thinking block, even to hold the budget."""
    prewarm: bool | None = None
    """Rewrite while you type, with a paid request that only warms the cache."""
    upstream: str | None = None
    """The provider's URL, with no /v1, in place of each API's own vendor."""


UNSET = Managing()
