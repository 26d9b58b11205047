"""What a request costs."""

from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

_RATES = ("input", "cache_read", "cache_write", "cache_write_1h", "output")


class Usage(Struct, frozen=True):
    """Tokens of one request. The four kinds of prompt token do not overlap."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    output: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.cache_write_1h

    def answered_in(self, output: int) -> "Usage":
        """The same prompt, with a reply of that length."""
        return self if output == self.output else replace(self, output=output)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.cache_write_1h + other.cache_write_1h,
            self.output + other.output,
        )


class Prices(Struct, frozen=True):
    """Dollars for a million tokens, and the model's window where it is known."""

    input: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    output: float
    window: int | None = None

    def cost(self, usage: Usage) -> float:
        return (
            usage.input * self.input
            + usage.cache_read * self.cache_read
            + usage.cache_write * self.cache_write
            + usage.cache_write_1h * self.cache_write_1h
            + usage.output * self.output
        ) / 1e6


def cost(model: str, usage: Usage) -> float | None:
    """Dollars at list prices, or None for a model whose prices are unknown."""
    prices = prices_of(model, usage.prompt)
    return prices.cost(usage) if prices else None


def prices_of(model: str, prompt_tokens: int = 0) -> Prices | None:
    """Some models charge more for every token once the prompt passes a threshold."""
    for threshold, prices in _tiers(model):
        if prompt_tokens > threshold:
            return prices
    return None


@lru_cache(maxsize=256)
def _tiers(model: str) -> list[tuple[int, Prices]]:
    """The highest threshold first."""
    from genai_prices.types import TieredPrices

    if (listing := _listing(model)) is None:
        return []
    rates = [getattr(listing.model_price, f"{name}_mtok") for name in _RATES]
    starts = {tier.start for r in rates if isinstance(r, TieredPrices) for tier in r.tiers}
    return [(start, _at(listing, start + 1)) for start in sorted({-1, *starts}, reverse=True)]


def _at(listing: "PriceCalculation", prompt_tokens: int) -> Prices:
    from genai_prices.types import TieredPrices

    def rate(name: str, otherwise: float) -> float:
        price = getattr(listing.model_price, f"{name}_mtok")
        if isinstance(price, TieredPrices):
            passed = [tier.price for tier in price.tiers if prompt_tokens > tier.start]
            price = passed[-1] if passed else price.base
        return otherwise if price is None else float(price)

    plain = rate("input", 0.0)
    write = rate("cache_write", plain)
    return Prices(
        input=plain,
        cache_read=rate("cache_read", plain),
        cache_write=write,
        cache_write_1h=rate("cache_write_1h", write),
        output=rate("output", 0.0),
        window=listing.model.context_window,
    )


def _listing(model: str) -> "PriceCalculation | None":
    # It takes longer to import than most commands take to run, and they price nothing.
    import genai_prices

    # Gateways put the vendor before the name, as in anthropic/claude-opus-5-5.
    name = model.rpartition("/")[2]
    # Bedrock's ids are found only when it is named.
    for provider in (None, "aws"):
        with suppress(LookupError):
            return genai_prices.calc_price(genai_prices.Usage(), name, provider_id=provider)
    return None
