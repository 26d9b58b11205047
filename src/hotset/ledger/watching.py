"""In watch mode, what the provider would have counted in the prompt that was not sent.

Usage gives the scale of the client's own text. Stubs and outlines have far more tokens to a
character than that, so it matters whether the provider's count follows our tokens or the length.
That is learnt from how each prompt grows.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from threading import Lock
from typing import NamedTuple

from cachetools import FIFOCache, LRUCache

from hotset.core.conversation.blocks import BLOCK_OVERHEAD, Message
from hotset.core.prompt.decisions import Record

WATCHED = "watch:"
"""Before the name of a conversation that was only watched, which has a ledger of its own."""
PLAUSIBLE_RATIOS = (0.4, 4.0)
CHARS_PER_TOKEN = 3.5
"""For what has tokens but no text."""
DOUBT = 50.0**2
"""Tokens are trusted until the growth in characters has parted from them by this, squared."""
REMEMBERED = 1024


class Size(NamedTuple):
    tokens: float
    chars: float

    @classmethod
    def of(cls, messages: Iterable[Message], head: int) -> "Size":
        blocks = [block for message in messages for block in message.blocks]
        textless = head + sum(block.hidden_tokens + BLOCK_OVERHEAD for block in blocks)
        chars = sum(len(block.text) for block in blocks) + textless * CHARS_PER_TOKEN
        return cls(head + sum(block.tokens for block in blocks), chars)


@dataclass
class _Fit:
    """Least squares of the provider's count, p, on our tokens, t, and on characters, c."""

    tt: float = 0
    tc: float = 0
    cc: float = DOUBT
    tp: float = 0
    cp: float = 0

    def add(self, t: float, c: float, p: float) -> None:
        if t > 0 and PLAUSIBLE_RATIOS[0] <= p / t <= PLAUSIBLE_RATIOS[1]:
            self.tt, self.tc, self.cc = self.tt + t * t, self.tc + t * c, self.cc + c * c
            self.tp, self.cp = self.tp + t * p, self.cp + c * p

    def weigh(self, size: Size) -> float:
        """In proportion to the provider's count."""
        by_token = max(self.tp * self.cc - self.cp * self.tc, 0)
        by_char = max(self.cp * self.tt - self.tp * self.tc, 0)
        return by_token * size.tokens + by_char * size.chars or size.tokens


class Watching:
    def __init__(self) -> None:
        self._fits: LRUCache[str, _Fit] = LRUCache(REMEMBERED)
        self._seen: FIFOCache[str | None, tuple[Size, int]] = FIFOCache(REMEMBERED)
        self._lock = Lock()

    def would_count(self, record: Record, sent: Size, counted: int, *unsent: Size) -> list[int]:
        """Given that it `counted` so many tokens in what was `sent`."""
        with self._lock:
            fit = self._fits.setdefault(record.model, _Fit())
            if earlier := self._seen.pop(record.parent, None):
                size, count = earlier
                fit.add(sent.tokens - size.tokens, sent.chars - size.chars, counted - count)
            self._seen[record.key] = sent, counted
            return [round(counted * fit.weigh(size) / max(fit.weigh(sent), 1)) for size in unsent]
