"""Splits a body into its fields and its messages, from where it leaves an earlier body.

Skipping over JSON is ten times slower than hashing it, and nearly all of a body is the last one.
"""

import re
import secrets
from collections.abc import Hashable, Iterator, Sequence

from msgspec import Struct
from xxhash import xxh3_128

from hotset.base import jsonio
from hotset.base.jsonio import Bytes
from hotset.errors import BadRequest
from hotset.wire.base import Format

UNSETTLED = 2
"""The last messages are spelt anew next time, because clients move cache marks through them."""
STRIDE, SAMPLE = 4096, 256

_SEED = secrets.randbits(64)
_PLACEHOLDER = b'"%b"' % secrets.token_hex(8).encode()
_BETWEEN = re.compile(rb"[\s,]*")


class Bookmark(Struct):
    """The end of a message in a body."""

    offset: int
    messages: int
    """How many end there or before."""
    ahead: dict[str, Bytes]
    """The fields that come before the messages."""
    digest: int = 0
    label: Hashable = None
    """Among the `labels` of every body that shares this one up to the offset."""


class Split(Struct):
    fields: dict[str, Bytes]
    """All but the messages."""
    raws: Sequence[Bytes]
    """The messages after the bookmark."""
    start: Bookmark | None
    hashed: xxh3_128
    """The body up to there."""


def labels(body: bytes, end: int | None = None) -> Iterator[Hashable]:
    """Samples at even distances, the last first."""
    for at in range((len(body) if end is None else end) // STRIDE * STRIDE, 0, -STRIDE):
        yield at, body[at - SAMPLE : at]


def _hashed(body: bytes, mark: Bookmark | None) -> xxh3_128:
    return xxh3_128(memoryview(body)[: mark.offset if mark else 0], _SEED)


def whole(body: bytes, format: Format) -> Split:
    fields = jsonio.members(body)
    array = fields.pop(format.messages_field, None)
    raws = format.listed(array)
    worth = array is not None and len(body) > STRIDE and len(raws) > UNSETTLED
    start = _opening(body, format, array) if array and worth else None
    return Split(fields, raws, start, _hashed(body, start))


def _opening(body: bytes, format: Format, array: Bytes) -> Bookmark | None:
    found = re.search(rb'"%b"\s*:\s*(?=\[)' % format.messages_field.encode(), body)
    if not (found and body.startswith(memoryview(array), found.end())):
        return None
    try:
        # This fails if what was found is nested in another field.
        ahead = jsonio.members(body[: found.end()] + b"0}")
    except BadRequest:
        return None
    ahead.pop(format.messages_field, None)
    return Bookmark(found.end() + 1, 0, {key: bytes(raw) for key, raw in ahead.items()})


def resumed(body: bytes, format: Format, mark: Bookmark) -> Split | None:
    """None unless the body is the bookmark's own up to there, and goes on as JSON should."""
    if (hashed := _hashed(body, mark)).intdigest() != mark.digest:
        return None
    name = format.messages_field
    try:
        rest = jsonio.members(b'{"%b":[%b%b' % (name.encode(), _PLACEHOLDER, body[mark.offset :]))
    except BadRequest:
        return None
    raws = jsonio.items(rest.pop(name))
    # A second field of that name takes the place of the first.
    if not raws or bytes(raws[0]) != _PLACEHOLDER:
        return None
    return Split(mark.ahead | rest, raws[1:], mark, hashed)


def advanced(body: bytes, split: Split) -> Bookmark | None:
    """After the last message that the next body is sure to repeat."""
    if (start := split.start) is None:
        return None
    offset, settled = start.offset, split.raws[:-UNSETTLED]
    for raw in settled:
        offset = between.end() if (between := _BETWEEN.match(body, offset)) else offset
        if not body.startswith(memoryview(raw), offset):
            # It was decoded and written again, as one with a lone surrogate is.
            return None
        offset += len(raw)
    if not (label := next(labels(body, offset), None)):
        return None
    count = start.messages + len(settled)
    split.hashed.update(memoryview(body)[start.offset : offset])
    return Bookmark(offset, count, start.ahead, split.hashed.intdigest(), label) if count else None
