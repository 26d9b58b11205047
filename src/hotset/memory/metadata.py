"""A memory's metadata, and filters on it."""

import math
from collections.abc import Collection, Mapping

from msgspec import json
from xxhash import xxh3_64_intdigest

from hotset.errors import HotsetError
from hotset.memory.text import storable

Value = str | int | float | bool
Metadata = dict[str, Value]
Where = Mapping[str, Value | Collection[Value]]
"""Each name must have that value, or one of those values."""

MAX_BYTES = 8_000


def checked(metadata: Mapping[str, Value] | None) -> Metadata:
    """A copy that every database can hold."""
    pairs = {_name(name): _value(name, value) for name, value in _mapping(metadata).items()}
    if len(json.encode(pairs)) > MAX_BYTES:
        raise HotsetError(f"A memory's metadata has at most {MAX_BYTES:,} bytes as JSON.")
    return pairs


def tags(metadata: Metadata) -> list[str]:
    """A term for each pair, so that the index of words also serves filters."""
    return [_tag(name, value) for name, value in metadata.items()]


def conditions(where: Where | None) -> list[list[str]]:
    """The filter as tags. A memory must have one from each list."""
    return [
        [_tag(_name(name), _value(name, value)) for value in _listed(wanted)]
        for name, wanted in _mapping(where).items()
    ]


def meets(metadata: Metadata, wanted: list[list[str]]) -> bool:
    own = set(tags(metadata))
    return not any(map(own.isdisjoint, wanted))


def _tag(name: str, value: Value) -> str:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    # No stemmer changes digits.
    return f"0{xxh3_64_intdigest(json.encode([name, whole]))}"


def _mapping(given: object) -> Mapping[object, object]:
    if not isinstance(given, Mapping | None):
        raise HotsetError("Metadata and filters are dicts, such as {'topic': 'billing'}.")
    return given or {}


def _listed(wanted: object) -> Collection[object]:
    return wanted if isinstance(wanted, list | tuple | set | frozenset) else [wanted]


def _name(name: object) -> str:
    if not isinstance(name, str):
        raise HotsetError("The names in metadata must be strings.")
    return storable(name)


def _value(name: object, value: object) -> Value:
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, int) and abs(value) < 2**63:
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    raise HotsetError(f"The metadata {name!r:.40} must be a string, a number or a boolean.")
