"""Reads requests. Clients resend their whole history, so only what is new in it is parsed."""

from collections import OrderedDict
from collections.abc import Sequence
from copy import copy
from threading import Lock

from xxhash import xxh3_64

from hotset.core import jsonio
from hotset.core.blocks import Message
from hotset.core.history import History
from hotset.core.jsonio import Bytes
from hotset.errors import BadRequest, LongJob
from hotset.wire.base import Format, Request, expect

MOST_MESSAGES = 100_000
QUICK_BYTES = 2**17
REMEMBERED_BYTES = 48 * 2**20
ANALYSED_BYTES = 4 * 2**20
"""A text's lines, pages and names take ten times its room, so only the latest keep theirs."""
MESSAGE_BYTES = 400
"""Counted for each message beside its text, since parsed it takes room however short it is."""
LEAST_BYTES = 96 * 2**10
"""Counted for the shortest history. Thousands of those would take five times their length."""

_Key = tuple[str, int]


class _Recent:
    """Histories, up to a size. The newest stays whatever its own."""

    def __init__(self, limit: int):
        self.limit, self.size = limit, 0
        self.histories: OrderedDict[_Key, tuple[History, int]] = OrderedDict()

    def forget(self, key: _Key) -> None:
        self.size -= self.histories.pop(key, (None, 0))[1]

    def add(self, key: _Key, history: History, size: int) -> list[History]:
        """Returns those that had to leave."""
        self.forget(key)
        self.histories[key] = (history, size)
        self.size += size
        left = []
        while self.size > self.limit and len(self.histories) > 1:
            oldest = next(iter(self.histories))
            left.append(self.histories[oldest][0])
            self.forget(oldest)
        return left


class Reader:
    def __init__(self) -> None:
        self._parsed, self._analysed = _Recent(REMEMBERED_BYTES), _Recent(ANALYSED_BYTES)
        self._lock = Lock()
        self._tenant = ""

    def for_tenant(self, tenant: str) -> "Reader":
        """It shares this one's room, and finds only the histories that it has read itself."""
        view = copy(self)
        view._tenant = tenant
        return view

    def read(self, body: bytes, format: Format, *, hurried: bool = False) -> Request:
        """If it is `hurried` and much of the body is new, raises LongJob."""
        fields = jsonio.members(body)
        raws = format.listed(fields.get(format.messages_field))
        if len(raws) > MOST_MESSAGES:
            raise BadRequest(f"a request may have at most {MOST_MESSAGES:,} messages")
        large = (format.messages_field, format.system_field, "tools")
        options = {
            key: jsonio.loads_shallow(raw, 1) for key, raw in fields.items() if key not in large
        }
        expect(options.get("model", ""), str, "`model`")
        history = self._history(raws, format, len(body) + MESSAGE_BYTES * len(raws), hurried)
        return Request(format, fields, history, format.head(fields), options)

    def _history(self, raws: Sequence[Bytes], format: Format, size: int, hurried: bool) -> History:
        keys = [(self._tenant, key) for key in _keys(raws, format)]
        with self._lock:
            parsed = self._parsed.histories
            found = next((key for key in reversed(keys) if key in parsed), None)
            earlier = None if found is None else parsed[found][0]
        known = earlier.messages if earlier else []
        matches = [bytes(raw) == old.source for raw, old in zip(raws, known, strict=False)]
        same = matches.index(False) if False in matches else len(matches)
        if hurried and sum(map(len, raws[same:])) > QUICK_BYTES:
            raise LongJob
        messages = known[:same] + [
            known[n] if n < len(matches) and matches[n] else _parse(raws[n], n, format)
            for n in range(same, len(raws))
        ]
        history = History(messages, earlier, same)
        with self._lock:
            if found is not None and same >= len(known) - 2:
                self._parsed.forget(found)
                self._analysed.forget(found)
            self._parsed.add(keys[-1], history, max(size, LEAST_BYTES))
            idle = self._analysed.add(keys[-1], history, size)
        for other in idle:
            other.slim()
        return history


def _keys(raws: Sequence[Bytes], format: Format) -> list[int]:
    """A history is filed under its messages 1, 2, 4, 8 and so on, which its sequels share.

    The last two are left out, because clients move their cache marks through them.
    """
    chain, keys, count = xxh3_64(format.name.encode()), [], 1
    while raws and (count == 1 or count <= len(raws) - 2):
        chain.update(memoryview(raws[count - 1]))
        keys.append(chain.intdigest())
        count *= 2
    return keys or [0]


def _parse(raw: Bytes, index: int, format: Format) -> Message:
    try:
        message = format.parse(expect(jsonio.loads_shallow(raw, 2), dict, "a message"))
    except BadRequest as error:
        raise BadRequest(f"{format.messages_field}.{index}: {error}") from None
    message.source = bytes(raw)
    return message
