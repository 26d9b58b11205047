"""A JSON file as a run of records: its lines, the items of its array, or the one document."""

import gzip
import io
import json
import math
import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeVar, cast

from msgspec import Raw
from msgspec.json import Decoder

from hotset.errors import HotsetError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

T = TypeVar("T")
Members = dict[str, Raw]

BUFFER = 1 << 20
RECORDS_TO_DETECT = 1000
LONGEST_TYPE, TYPES_NAMED = 40, 20
READ_ERRORS = (OSError, EOFError, UnicodeError, zstd.ZstdError, zlib.error)


class Unreadable(HotsetError):
    """Why a file is left out. The message follows the file's name."""


@cache
def _decoder(shape: Any) -> Decoder[Any]:
    # Lax, because tools that pass logs on write 12 as 12.0 or "12".
    return Decoder(shape, strict=False)


def _finite(number: str) -> float | None:
    return value if math.isfinite(value := float(number)) else None


def decode(data: bytes | Raw | str, shape: type[T]) -> T:
    """Only the fields that `shape` names are built, which is where the speed comes from."""
    decoder: Decoder[T] = _decoder(shape)  # type: ignore[arg-type]
    try:
        try:
            return decoder.decode(data)
        except ValueError:
            # Real logs hold lone surrogates, NaN and 1e999, which only the standard parser accepts.
            text = data if isinstance(data, str) else bytes(data)
            value = json.loads(text, parse_float=_finite, parse_constant=_finite)
            return decoder.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def open_utf8(path: Path) -> IO[bytes]:
    """The file's content, unpacked if its name says that it is packed."""
    if path.suffix in (".gz", ".zst"):
        stream = cast(IO[bytes], (gzip if path.suffix == ".gz" else zstd).open(path))
    else:
        stream = path.open("rb", BUFFER)
    encoding = json.detect_encoding(stream.read(4))
    stream.seek(0)
    if encoding == "utf-8":
        return stream
    with stream:
        return io.BytesIO(stream.read().decode(encoding).encode())


@dataclass(kw_only=True)
class Tally:
    """The records that were skipped, and what was wrong with the first."""

    skipped: int = 0
    problem: str = ""
    unknown: Counter[str] = field(default_factory=Counter)
    """Those of them that are sound, but of a type that the reader does not know."""

    def not_understood(self, what: str, name: str, times: int = 1) -> None:
        described = f"{what} {name[:LONGEST_TYPE]!r}"
        self.skipped += times
        self.problem = self.problem or f"unknown {described}"
        if described in self.unknown or len(self.unknown) < TYPES_NAMED:
            self.unknown[described] += times

    def part(self, data: bytes | Raw | str, shape: type[T]) -> T | None:
        try:
            return decode(data, shape)
        except ValueError as error:
            self.skipped += 1
            self.problem = self.problem or str(error)
            return None


class Records:
    def __init__(self, stream: IO[bytes], tally: Tally) -> None:
        self.stream, self.tally, self.part = stream, tally, tally.part
        self.items: list[bytes] | list[Raw] | None = None
        self.opening: Members | None = None
        self.flaw = ""
        """Why what opens like JSON could not be parsed."""
        first = next(self._lines(), b"").strip()
        if not first:
            raise Unreadable("is empty")
        if first.startswith(b"[") or (first.startswith(b"{") and not first.endswith(b"}")):
            self._try_as_document()

    def _try_as_document(self) -> None:
        self.stream.seek(0)
        whole = self.stream.read()
        try:
            top: Members | list[Raw] = decode(whole, Members | list[Raw])  # type: ignore[arg-type]
        except ValueError as error:
            self.flaw = str(error)
        else:
            self.items, self.opening = (top, None) if isinstance(top, list) else ([whole], top)

    def _lines(self) -> Iterator[bytes]:
        self.stream.seek(0)
        return (line for line in self.stream if not line.isspace())

    def samples(self) -> Iterator[Members]:
        """The top-level members of the first records, to tell the format by."""
        if self.opening is not None:
            yield self.opening
            return
        for record in islice(self.items or self._lines(), RECORDS_TO_DETECT):
            if bytes(record).lstrip().startswith(b"{"):
                try:
                    yield decode(record, Members)
                except ValueError as error:
                    self.flaw = self.flaw or str(error)

    def of(self, shape: type[T]) -> Iterator[T]:
        """Every record that has this shape. The others are counted."""
        for record in self.items or self._lines():
            if (decoded := self.part(record, shape)) is not None:
                yield decoded
