"""Reads requests. Clients resend their whole history, so only what is new in it is parsed."""

from collections import OrderedDict
from collections.abc import Sequence
from threading import Lock

from xxhash import xxh3_64

from hotset.core import jsonio
from hotset.core.blocks import Message
from hotset.core.history import History
from hotset.core.jsonio import Bytes
from hotset.errors import BadRequest
from hotset.wire.base import Format, Request, expect

MOST_MESSAGES = 100_000
REMEMBERED_BYTES = 48 * 2**20
MESSAGE_BYTES = 400
"""Counted for each message beside its text, since parsed it takes room however short it is."""


class Reader:
    def __init__(self) -> None:
        self._histories: OrderedDict[int, tuple[History, int]] = OrderedDict()
        self._size = 0
        self._lock = Lock()

    def read(self, body: bytes, format: Format) -> Request:
        fields = jsonio.members(body)
        raws = format.listed(fields.get(format.messages_field))
        if len(raws) > MOST_MESSAGES:
            raise BadRequest(f"a request may have at most {MOST_MESSAGES:,} messages")
        large = (format.messages_field, format.system_field, "tools")
        options = {
            key: jsonio.loads_shallow(raw) for key, raw in fields.items() if key not in large
        }
        expect(options.get("model", ""), str, "`model`")
        history = self._history(raws, format, len(body) + MESSAGE_BYTES * len(raws))
        return Request(format, fields, history, format.head(fields), options)

    def _history(self, raws: Sequence[Bytes], format: Format, size: int) -> History:
        keys = _keys(raws, format)
        with self._lock:
            found = next((key for key in reversed(keys) if key in self._histories), None)
            earlier = None if found is None else self._histories[found][0]
        known = earlier.messages if earlier else []
        matches = [bytes(raw) == old.source for raw, old in zip(raws, known, strict=False)]
        same = matches.index(False) if False in matches else len(matches)
        messages = known[:same] + [
            known[n] if n < len(matches) and matches[n] else _parse(raws[n], n, format)
            for n in range(same, len(raws))
        ]
        history = History(messages, earlier, same)
        with self._lock:
            if found is not None and same >= len(known) - 2:
                self._forget(found)
            self._forget(keys[-1])
            self._histories[keys[-1]] = (history, size)
            self._size += size
            while self._size > REMEMBERED_BYTES and len(self._histories) > 1:
                self._forget(next(iter(self._histories)))
        return history

    def _forget(self, key: int) -> None:
        self._size -= self._histories.pop(key, (None, 0))[1]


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
        message = format.parse(expect(jsonio.loads_shallow(raw), dict, "a message"))
    except BadRequest as error:
        raise BadRequest(f"{format.messages_field}.{index}: {error}") from None
    message.source = bytes(raw)
    return message
