"""JSON in and out. msgspec is quick but refuses the lone surrogates that real clients send."""

import json
import math
from collections.abc import Mapping
from typing import Any, cast

import msgspec

from hotset.errors import BadRequest

Json = dict[str, Any]
Bytes = bytes | msgspec.Raw

MAX_DEPTH = 200
TOO_DEEP = f"the body is nested more than {MAX_DEPTH} levels deep"


class _OutOfRange(float):
    """A number such as 1e999. As a plain infinity it would be written back as null."""

    text: str


def _number(text: str) -> float:
    if math.isfinite(number := float(text)):
        return number
    huge = _OutOfRange(number)
    huge.text = text
    return huge


def _plain(value: Any) -> Any:
    """SDK replies are pydantic models, and people put them straight into their history."""
    if isinstance(value, str | int | float):
        # msgspec takes no subclass of these, such as NumPy's float, though the SDKs do.
        return json.loads(json.dumps(value))
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):
        excluded = getattr(value, "__api_exclude__", None)
        return value.model_dump(
            mode="json", by_alias=True, exclude_unset=True, exclude=excluded, warnings=False
        )
    raise BadRequest(f"a {type(value).__name__} cannot be sent as JSON")


def _exact(value: Any) -> Any:
    return msgspec.Raw(value.text) if isinstance(value, _OutOfRange) else _plain(value)


def _escaped(value: Any) -> bytes:
    """Strings by the standard encoder, and all else as msgspec writes it."""
    if isinstance(value, str):
        return json.dumps(value).encode()
    if isinstance(value, list | tuple):
        return b"[%b]" % b",".join(map(_escaped, value))
    if isinstance(value, dict):
        keys = (key if isinstance(key, str) else str(_builtin(key)) for key in value)
        pairs = zip(map(_escaped, keys), map(_escaped, value.values()), strict=True)
        return b"{%b}" % b",".join(map(b":".join, pairs))
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:
        return _escaped(_builtin(value))


def _builtin(value: Any) -> Any:
    return msgspec.to_builtins(value, str_keys=True, enc_hook=_plain)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")


_encoder = msgspec.json.Encoder(enc_hook=_exact)
_decoder = msgspec.json.Decoder()
_members = msgspec.json.Decoder(dict[str, msgspec.Raw])
_items = msgspec.json.Decoder(list[msgspec.Raw])


def dumps(value: Any) -> bytes:
    try:
        try:
            return _encoder.encode(value)
        except UnicodeEncodeError:
            return _escaped(value)
    except (TypeError, ValueError) as error:
        raise BadRequest(f"it cannot be sent as JSON: {error}") from None
    except RecursionError:
        raise BadRequest(TOO_DEEP) from None


def loads(data: Bytes | str) -> Any:
    try:
        try:
            return _decoder.decode(data)
        except (msgspec.DecodeError, UnicodeEncodeError):
            text = data if isinstance(data, str) else bytes(data).decode("utf-8-sig")
            return json.loads(text, parse_float=_number, parse_constant=_refuse)
    except ValueError as error:
        raise BadRequest(f"the body is not valid JSON: {error}") from None
    except RecursionError:
        raise BadRequest(TOO_DEEP) from None


def loads_shallow(data: Bytes | str, depth: int = 0) -> Any:
    """Like `loads`, within a limit that lets other code recurse. `depth` levels enclose it."""
    value = loads(data)
    if len(data) <= MAX_DEPTH - depth or _brackets(data) <= MAX_DEPTH - depth:
        return value
    level = [value]
    for _ in range(MAX_DEPTH - depth + 1):
        level = [nested for nested in level if isinstance(nested, dict | list)]
        if not level:
            return value
        level = [
            c for nested in level for c in (nested.values() if type(nested) is dict else nested)
        ]
    raise BadRequest(TOO_DEEP)


def object_in(body: bytes) -> Json | None:
    """The JSON object that a body holds, if it holds one."""
    try:
        value = loads_shallow(body)
    except BadRequest:
        return None
    return value if isinstance(value, dict) else None


def _brackets(data: Bytes | str) -> int:
    if isinstance(data, str):
        return data.count("[") + data.count("{")
    data = bytes(data)
    return data.count(b"[") + data.count(b"{")


def members(data: Bytes) -> dict[str, Bytes]:
    """An object's members, left undecoded so that the untouched ones cost next to nothing."""
    try:
        return cast(dict[str, Bytes], _members.decode(data))
    except (ValueError, RecursionError):
        value = loads_shallow(data)
    if not isinstance(value, dict):
        raise BadRequest("the body must be a JSON object")
    return {key: dumps(member) for key, member in value.items()}


def items(data: Bytes) -> list[Bytes] | None:
    """An array's items, left undecoded, or None if it is no array."""
    try:
        return cast(list[Bytes], _items.decode(data))
    except (ValueError, RecursionError):
        value = loads(data)
    return [dumps(item) for item in value] if isinstance(value, list) else None


def assemble(fields: dict[str, Bytes], name: str, array: list[Bytes]) -> bytes:
    """The inverse of `members` and `items`: the fields, with `array` under `name`."""
    others = [b"%b:%b," % (dumps(key), raw) for key, raw in fields.items() if key != name]
    listed: list[Bytes] = [b","] * (2 * len(array) - 1)
    listed[::2] = array
    return b"".join([b"{", *others, dumps(name), b":[", *listed, b"]}"])
