"""Ranking policies, one idea a file, found by name.

Another package adds one through the entry-point group `hotset.policies`. The entry point names
something that, called with no arguments, gives a `hotset.core.policy.Policy`.
"""

from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from hotset.errors import HotsetError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

    from hotset.core.policy import Policy

BUILT_IN = {
    "hotset": "reuse:Reuse",
    "fifo": "fifo:FIFO",
    "lru": "lru:LRU",
    "lfu": "lfu:LFU",
    "aged-lfu": "aged_lfu:AgedLFU",
    "arc": "arc:ARC",
    "lirs": "lirs:LIRS",
    "w-tinylfu": "tinylfu:WTinyLFU",
    "s3-fifo": "s3fifo:S3FIFO",
    "gdsf": "gdsf:GDSF",
    "sliding-window": "sliding_window:SlidingWindow",
    "masking": "masking:ObservationMasking",
    "batch-clearing": "batch_clearing:BatchClearing",
}
VARIANTS = {"hotset-rules": "reuse:Rules"}
"""It differs from `hotset` only inside the engine, so comparisons of whole blocks omit it."""


def names() -> list[str]:
    """The built-in policies, then those of other packages."""
    return [*BUILT_IN, *sorted(_plugins().names - BUILT_IN.keys())]


def load(name: str) -> "Policy":
    """A new policy. A plug-in cannot take the name of a built-in one."""
    if name.startswith("hotset-without-"):
        without = name.removeprefix("hotset-without-").split("+")
        make = partial(resolve_name(f"{__name__}.reuse:Reuse"), without)
    elif name.startswith("hotset-with-"):
        also = name.removeprefix("hotset-with-").split("+")
        make = partial(resolve_name(f"{__name__}.reuse:Reuse"), (), also)
    elif target := BUILT_IN.get(name) or VARIANTS.get(name):
        make = resolve_name(f"{__name__}.{target}")
    elif name == "hotset-embeddings":
        raise HotsetError("The policy hotset-embeddings is gone: it did not help. Use hotset.")
    elif name in (plugins := _plugins()).names:
        try:
            make = plugins[name].load()
        except (ImportError, AttributeError) as error:
            raise HotsetError(f"The policy {name!r} cannot be loaded: {error}") from error
    else:
        raise HotsetError(f"There is no policy named {name!r}. Choose from: {', '.join(names())}.")
    policy: Policy = make()
    return policy


def _plugins() -> "EntryPoints":
    # Slow to import, and needed only for a name that is not built in.
    from importlib.metadata import entry_points

    return entry_points(group="hotset.policies")
