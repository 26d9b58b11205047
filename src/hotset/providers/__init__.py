"""Each provider's rules, one file a provider. To add one, list its profile in `PROFILES`."""

from collections.abc import Mapping
from functools import lru_cache

from msgspec.structs import replace

from hotset.base.prices import prices_of
from hotset.providers.anthropic import ANTHROPIC, is_subscription
from hotset.providers.deepseek import DEEPSEEK
from hotset.providers.google import GOOGLE
from hotset.providers.mistral import MISTRAL
from hotset.providers.openai import OPENAI
from hotset.providers.profile import Caching, Model, Profile

__all__ = [
    "ANTHROPIC",
    "GOOGLE",
    "OPENAI",
    "PROFILES",
    "Caching",
    "Model",
    "Profile",
    "addressed",
    "is_subscription",
    "model_named",
]

PROFILES = (ANTHROPIC, OPENAI, GOOGLE, DEEPSEEK, MISTRAL)
UNKNOWN = Profile(name="unknown")


def addressed(path: str, headers: Mapping[str, str]) -> Profile:
    """The provider that a request goes to when no upstream is set."""
    return next((profile for profile in PROFILES if profile.is_addressed(path, headers)), OPENAI)


@lru_cache(maxsize=256)
def model_named(name: str) -> Model:
    profile = next((profile for profile in PROFILES if profile.serves(name.lower())), UNKNOWN)
    prices = prices_of(name)
    model = Model(name, profile, prices.window if prices else None, profile.binds_thinking(name))
    if not prices or not prices.input:
        return model
    return replace(
        model,
        read_price=prices.cache_read / prices.input,
        write_price=prices.cache_write / prices.input,
        long_write_price=prices.cache_write_1h / prices.input,
    )
