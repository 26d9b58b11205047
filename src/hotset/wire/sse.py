"""Server-sent events."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hotset.core import jsonio
from hotset.core.jsonio import Json
from hotset.errors import BadRequest

_END = re.compile(rb"\n\r?\n|\r\r")
_USUAL = re.compile(rb"(?:event: [\w.]+\n)?data: (?=\{)")


@dataclass(slots=True)
class Event:
    raw: bytes
    data: Json
    """Empty for a comment, and for data that is not a JSON object."""


def encode(data: Json, *, named: bool = True) -> bytes:
    name = f"event: {data['type']}\n".encode() if named else b""
    return b"%bdata: %b\n\n" % (name, jsonio.dumps(data))


def _event(raw: bytes) -> Event:
    if usual := _USUAL.match(raw):
        try:
            return Event(raw, jsonio.loads(raw[usual.end() :]))
        except BadRequest:
            pass
    payload = b"\n".join([line[5:] for line in raw.splitlines() if line.startswith(b"data:")])
    try:
        return Event(raw, jsonio.loads(payload) if payload.lstrip().startswith(b"{") else {})
    except BadRequest:
        return Event(raw, {})


class Decoder:
    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Event]:
        """An empty chunk ends the stream."""
        searched, start = max(len(self._pending) - 3, 0), 0
        self._pending += chunk or b"\n\n" * bool(self._pending.strip())
        for end in [found.end() for found in _END.finditer(self._pending, searched)]:
            yield _event(bytes(self._pending[start:end]))
            start = end
        del self._pending[:start]
