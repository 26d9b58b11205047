"""Key traces: one access a line, as cache simulators take them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from hotset.errors import HotsetError
from hotset.lab.trace import Trace
from hotset.lab.words import one_line
from hotset.logs.readers.records import READ_ERRORS, open_utf8

LARGEST_SIZE = 10**12
_FIELD = re.compile(r'"((?:[^"]|"")*+)"|([^\s,;]+)')
_NUMBER = re.compile(r"\d{1,13}(\.\d+)?([eE][+-]?\d{1,2})?", re.ASCII)
_SIZE_HEADING = re.compile(r"(\w+[ _])?(size|bytes|tokens|weight|length)", re.IGNORECASE)
_SHAPE = "a key, or a key and its size"


def read_trace(path: Path) -> Trace:
    try:
        with open_utf8(path) as stream:
            return parse(stream.read().decode().splitlines(), str(path))
    except READ_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise HotsetError(f"{path} cannot be read as a key trace: {reason}") from error


def _fields(line: str) -> list[str]:
    """Blanks, commas and semicolons all part fields, which the csv module cannot be told."""
    found = _FIELD.findall(line)
    if "\0" in line or any(plain.startswith('"') for _, plain in found):
        raise ValueError(f"expected {_SHAPE}, with each quote closed")
    fields = [plain or quoted.replace('""', '"') for quoted, plain in found if quoted or plain]
    return fields[1:] if len(fields) > 1 and fields[0] in ("get", "set") else fields


def _size(text: str) -> int:
    if re.fullmatch(r"\d{1,3}[.,]\d{3}", text):
        raise ValueError(f"the size {text} could be a fraction or thousands. Write it plainly")
    if not _NUMBER.fullmatch(text) or float(text) % 1:
        raise ValueError(f"the size {one_line(text, 20)} is not a whole number")
    if not 0 < float(text) <= LARGEST_SIZE:
        raise ValueError(f"a size must be from 1 to {LARGEST_SIZE:,}")
    return int(float(text))


def _access(line: str) -> tuple[str, int | None] | None:
    """A key and its size. None for a blank line, a marker, a comment or a table's heading."""
    text = line.strip()
    if text.startswith(("#", '"#')):
        return None
    if text.startswith(("{", "[")):
        raise ValueError(f"JSON is not {_SHAPE}. Agent logs go to `hotset analyze`")
    fields = _fields(text)
    if fields in ([], ["*"]) or (len(fields) > 1 and _SIZE_HEADING.fullmatch(fields[-1])):
        return None
    if len(fields) > 2:
        raise ValueError(f"expected {_SHAPE}. Start a heading or a comment with #")
    return fields[0], _size(fields[1]) if len(fields) > 1 else None


def parse(lines: Sequence[str], name: str) -> Trace:
    """Each distinct line is parsed once, as traces repeat theirs many times."""
    numbers: dict[str, int] = {}
    sizes: dict[int, int] = {}
    key_of: dict[str, int] = {}
    for line in dict.fromkeys(lines):
        try:
            if not (access := (line, None) if line.isalnum() else _access(line)):
                continue
            spelt, size = access
            key = key_of[line] = numbers.setdefault(spelt, len(numbers))
            if size and sizes.setdefault(key, size) != size:
                raise ValueError(f"this key had the size {sizes[key]} before")
            if sizes and len(sizes) < len(numbers):
                raise ValueError("give a size for every key or for none")
        except ValueError as error:
            raise HotsetError(f"{name}, line {lines.index(line) + 1}: {error}.") from None
    if not numbers:
        raise HotsetError(f"{name} has no keys. Give one on each line.")
    keys = [key_of[line] for line in lines if line in key_of]
    return Trace(keys, range(len(keys)), list(sizes.values()) or [1] * len(numbers), list(numbers))


def with_anchors(trace: Trace, globs: Iterable[str]) -> Trace:
    named = list(enumerate(trace.names))
    anchors = (key for glob in globs for key, name in named if fnmatchcase(name, glob))
    return replace(trace, anchors=frozenset(anchors))
