"""Keeps a request's own keys out of all that is stored.

In the store a key becomes a placeholder with a hash of it. What was sent must be sent again after
a restart, so a placeholder is filled back in, but only from the request that is being served: from
its own keys, or from its own history. Long-term memory outlives the conversation, and gets a
mark that nothing fills.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from hashlib import blake2b
from threading import Lock
from typing import Any

from cachetools import LRUCache

from hotset.base import jsonio

HEADERS = (
    *("authorization", "proxy-authorization", "x-api-key", "api-key", "x-goog-api-key"),
    *("x-hotset-token", "x-litellm-api-key", "ocp-apim-subscription-key", "x-amz-security-token"),
)
QUERY = ("key", "api_key", "api-key", "access_token")
SHORTEST_KEY = 8
SHORTEST_PART = 16
"""Labels and stubs cut text short, and most of a key is nearly as good as the key."""
KEYS_KEPT, CONVERSATIONS_KEPT = 32, 4096
REDACTED = "[credential]"

_OPEN = "[hotset-key:"
_OPEN_BYTES = _OPEN.encode()
_ESCAPED = _OPEN + ":"
"""For a text that itself has a placeholder, which must come back as it was."""
_STORED = re.compile(r"\[hotset-key:(?::|([0-9a-f]{2})([0-9a-f]{10})/(\d+):(\d+)-(\d+)\])")

Keys = tuple[str, ...]


def keys_among(values: Iterable[object]) -> Keys:
    """Without the likes of `x`, `dummy` and `placeholder`, which would shred ordinary text."""
    # A scheme such as `Bearer` comes first.
    words = (word for value in values if isinstance(value, str) for word in value.split()[-1:])
    return tuple(
        word
        for word in dict.fromkeys(words)
        if len(word) >= (SHORTEST_PART if word.isalpha() else SHORTEST_KEY) and word.isascii()
    )


def keys_in(headers: Mapping[str, str], query: Mapping[str, str] | None = None) -> Keys:
    """For headers whose names are case-insensitive or lower-case."""
    return keys_among([*map(headers.get, HEADERS), *(map(query.get, QUERY) if query else ())])


def redacted(text: str, keys: Keys) -> str:
    """For good."""
    return _replaced(text, keys, lambda *_: REDACTED)


def masked(text: str, keys: Keys) -> str:
    """Until `filled` undoes it. Different keys give different texts."""
    return _replaced(text.replace(_OPEN, _ESCAPED), keys, _placeholder)


def masked_json(value: Any, keys: Keys) -> bytes:
    data = jsonio.dumps(value)
    ends = (end for key in keys for end in (key[:SHORTEST_PART], key[-SHORTEST_PART:]))
    if _OPEN_BYTES in data or any(jsonio.dumps(end)[1:-1] in data for end in ends):
        return jsonio.dumps(_strings(jsonio.loads(data), lambda text: masked(text, keys)))
    return data


def filled_json(data: bytes) -> Any:
    value = jsonio.loads(data)
    return _strings(value, filled) if _OPEN_BYTES in data else value


def filled(text: str) -> str:
    """With the keys that the request being served has. Other placeholders stay."""

    def fill(found: re.Match[str]) -> str:
        if found[0] == _ESCAPED:
            return _OPEN
        holder = _served.get()
        key = holder and holder.key(chr(int(found[1], 16)), found[2], int(found[3]))
        return key[int(found[4]) : int(found[5])] if key else found[0]

    return _STORED.sub(fill, text)


@dataclass
class Holder:
    """What one request can show that it knows."""

    keys: Keys
    texts: Callable[[], Iterable[str]]
    """Its history, where a key that has since been rotated out may still stand."""
    found: dict[str, str | None] = field(default_factory=dict)

    def key(self, initial: str, hashed: str, length: int) -> str | None:
        if hashed not in self.found:
            candidates = self._candidates(initial, length)
            self.found[hashed] = next((key for key in candidates if _hash(key) == hashed), None)
        return self.found[hashed]

    def _candidates(self, initial: str, length: int) -> Iterator[str]:
        yield from self.keys
        shape = re.compile(f"(?=({re.escape(initial)}[!-~]{{{length - 1}}}))")
        for text in self.texts():
            yield from (found[1] for found in shape.finditer(text))


_served: ContextVar[Holder | None] = ContextVar("hotset_served", default=None)


class Keyring:
    """The keys that each conversation has come with, for as long as the process lives.

    They are kept apart, or one user could have another's text masked by sending it as a key.
    """

    def __init__(self) -> None:
        self._keys: LRUCache[str, Keys] = LRUCache(CONVERSATIONS_KEPT)
        self._lock = Lock()

    def of(self, conversation: str) -> Keys:
        with self._lock:
            return self._keys.get(conversation, ())

    def add(self, conversation: str, keys: Keys) -> None:
        if not keys:
            return
        with self._lock:
            known = self._keys.get(conversation, ())
            if known != keys:
                self._keys[conversation] = tuple(dict.fromkeys(keys + known))[:KEYS_KEPT]

    @contextmanager
    def serving(self, conversation: str, holder: Holder) -> Iterator[None]:
        """Within it, what is read from the store is filled in for this request."""
        self.add(conversation, holder.keys)
        token = _served.set(holder)
        try:
            yield
        finally:
            _served.reset(token)
            self.add(conversation, tuple(filter(None, holder.found.values())))


def _hash(key: str) -> str:
    return blake2b(key.encode(), digest_size=5, person=b"hotset-key").hexdigest()


def _placeholder(key: str, start: int, end: int) -> str:
    """The first character and the length make it quick to find the key in a history."""
    return f"{_OPEN}{ord(key[0]):02x}{_hash(key)}/{len(key)}:{start}-{end}]"


def _replaced(text: str, keys: Keys, stand_in: Callable[[str, int, int], str]) -> str:
    # Several labels are checked for each request, and hardly any has a key.
    for key in keys:
        if key[:SHORTEST_PART] in text or key[-SHORTEST_PART:] in text:
            break
    else:
        return text
    places = [(at, key, start, end) for key in keys for at, start, end in _places(text, key)]
    parts, reached = [], 0
    # Of two that start together the longer stands, since one key may begin with another.
    for at, key, start, end in sorted(places, key=lambda p: (p[0], p[2] - p[3])):
        if at + end - start > reached:
            overlap = max(reached - at, 0)
            parts += [text[reached:at], stand_in(key, start + overlap, end)]
            reached = at + end - start
    return "".join([*parts, text[reached:]]) if parts else text


def _places(text: str, key: str) -> Iterator[tuple[int, int, int]]:
    """Where the text has the key, or either end of it, and the span of the key that is there."""
    head, tail = key[:SHORTEST_PART], key[-SHORTEST_PART:]
    for at in _indexes(text, head):
        end = len(head)
        while end < len(key) and text[at + end : at + end + 1] == key[end]:
            end += 1
        # If it goes on in another way, it is another token that only begins alike.
        if end == len(key) or not text[at + end : at + end + 1].isalnum():
            yield at, 0, end
    for at in _indexes(text, tail):
        start = len(key) - len(tail)
        while start and at and text[at - 1] == key[start - 1]:
            at, start = at - 1, start - 1
        if start:
            yield at, start, len(key)


def _indexes(text: str, part: str) -> Iterator[int]:
    at = -1
    while (at := text.find(part, at + 1)) >= 0:
        yield at


def _strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_strings(each, change) for each in value]
    if isinstance(value, dict):
        return {change(name): _strings(each, change) for name, each in value.items()}
    return value
