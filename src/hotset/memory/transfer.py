"""Memories as JSON Lines: a header that gives the format, then one memory a line."""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

from hotset.errors import HotsetError
from hotset.memory.dates import moment
from hotset.memory.metadata import checked
from hotset.memory.records import MemoryRecord, Tier
from hotset.memory.text import storable

FORMAT = 1
HEADER = "hotset_memory"


class _Line(msgspec.Struct, forbid_unknown_fields=True):
    text: str
    at: str | int | float | None = None
    scope: str | None = None
    tier: Tier = "recall"
    source: str | None = None
    thread: str | None = None
    key: str | None = None
    origin: str | None = None
    count: Annotated[int, msgspec.Meta(ge=1, le=2**31)] = 1
    metadata: dict[str, Any] = {}
    expires: str | int | float | None = None
    id: str | None = None


def dump(records: Iterable[MemoryRecord]) -> Iterator[bytes]:
    yield msgspec.json.encode({HEADER: FORMAT}) + b"\n"
    for record in records:
        yield msgspec.json.encode({"id": record.id, **msgspec.to_builtins(record)}) + b"\n"


def load(text: str, name: str, default_scope: str, into: str | None) -> list[MemoryRecord]:
    """Every line is checked before any is returned. `into` overrides the scopes in the file."""
    now, records = datetime.now(UTC), []
    renamed: dict[str | None, str] = {}
    for number, raw in enumerate(text.split("\n"), 1):
        try:
            if not raw.strip() or _is_header(value := _decoded(raw)):
                continue
            line = msgspec.convert(value, _Line, strict=False)
            fields = msgspec.structs.asdict(line)
            del fields["id"]
            # As text, so that a bare 20240304 is a date whether or not it is in quotes.
            fields["at"] = now if line.at is None else moment(str(line.at))
            fields["expires"] = None if line.expires is None else moment(str(line.expires))
            fields["metadata"] = checked(line.metadata)
            fields["scope"] = into or line.scope or default_scope
            # An id depends on the scope, so a summary follows its original's new id.
            fields["origin"] = renamed.get(line.origin)
            records.append(record := MemoryRecord(**fields))
            if line.id:
                renamed[line.id] = record.id
        except (ValueError, msgspec.MsgspecError, HotsetError, RecursionError) as error:
            raise HotsetError(
                f"{name}, line {number}: {str(error).rstrip('.')}. Nothing was imported."
                ' Each line is one JSON object, such as {"text": "..."}.'
            ) from error
    return records


def _decoded(line: str) -> Any:
    """msgspec refuses the half of a surrogate pair that `add` takes."""
    try:
        return json.loads(line, object_pairs_hook=_fields)
    except json.JSONDecodeError as error:
        raise HotsetError(f"It is not JSON, from column {error.colno}") from None


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {storable(k): storable(v) if isinstance(v, str) else v for k, v in pairs}


def _is_header(value: Any) -> bool:
    if not isinstance(value, dict) or HEADER not in value:
        return False
    if value[HEADER] != FORMAT:
        raise HotsetError(
            f"This is export format {value[HEADER]!r}, and this hotset reads format {FORMAT}"
        )
    return True
