"""A file of probes: questions about a logged conversation, one JSON object a line."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.errors import HotsetError

Text = Annotated[str, Meta(pattern=r"\S")]
Place = Annotated[tuple[Text, ...], Meta(min_length=1)]
"""Strings that together give the answer."""


class Probe(Struct, frozen=True):
    conversation: Text
    step: Annotated[int, Meta(ge=1)]
    """The question is asked in place of this reply of the model's, counted from 1."""
    kind: Literal["need", "done", "outcome", "dead end", "current"]
    question: Text
    answer: Text
    evidence: Annotated[tuple[Place, ...], Meta(min_length=1)]

    def is_answerable_from(self, request: Json) -> bool:
        text = _spaced(" ".join(_strings(request["messages"])))
        return any(all(_spaced(part) in text for part in place) for place in self.evidence)


def read(path: Path) -> dict[int, Probe]:
    """The file's probes, by the number of their line."""
    try:
        lines = path.expanduser().read_bytes().splitlines()
    except OSError as error:
        raise HotsetError(f"{path} cannot be read: {error.strerror}.") from None
    probes = {}
    for number, line in enumerate(lines, 1):
        try:
            if text := line.decode("utf-8-sig").strip():
                probes[number] = msgspec.json.decode(text, type=Probe, strict=False)
        except UnicodeDecodeError:
            raise fault(path, number, "it is not UTF-8. Save the file as UTF-8.") from None
        except (msgspec.DecodeError, RecursionError) as error:
            what = f"{error}. A probe is one JSON object on one line, with the fields"
            raise fault(path, number, f"{what} {', '.join(Probe.__struct_fields__)}.") from None
    if not probes:
        raise HotsetError(f"{path} holds no probes.")
    return probes


def fault(path: Path, line: int, what: str) -> HotsetError:
    return HotsetError(f"{path}, line {line}: {what}")


def _spaced(text: str) -> str:
    return " ".join(text.split())


def _strings(value: Any) -> Iterator[str]:
    """Every text in a request's messages, as a reader would see it."""
    if isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, dict):
        for key, member in value.items():
            is_encoded = key == "arguments" and isinstance(member, str)
            decoded = is_encoded and jsonio.object_in(member.encode(errors="replace"))
            yield from _strings(decoded or member)
    elif value is not None:
        yield str(value)
