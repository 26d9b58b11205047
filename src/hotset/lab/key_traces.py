"""Key traces: one access a line, as cache simulators take them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from hotset.errors import HotsetError
from hotset.lab.trace import Trace
from hotset.logs.readers.records import READ_ERRORS, open_utf8

LARGEST_SIZE = 10**12
_ACCESS = re.compile(
    r"""(?:"?(?:get|set)"?[\s,;]+(?=[^\s,;]))?   # an operation, which changes nothing
    (?:"(?P<quoted>(?:[^"\0]|"")+)"|(?P<key>[^\s,;\0"][^\s,;\0]*))
    (?:[\s,;]+(?P<quote>"?)(?P<size>\d{1,13})(?P<fraction>\.\d+)?(?P=quote))?
    (?:[\s,;]+(?:"")?)*+""",
    re.ASCII | re.VERBOSE,
)
_SHAPE = "a key, or a key and its size"


def read_trace(path: Path) -> Trace:
    try:
        with open_utf8(path) as stream:
            return parse(stream.read().decode().splitlines(), str(path))
    except READ_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise HotsetError(f"{path} cannot be read as a key trace: {reason}") from error


def parse(lines: Sequence[str], name: str) -> Trace:
    """Each distinct line is parsed once, as traces repeat theirs many times."""
    numbers: dict[str, int] = {}
    sizes: dict[int, int] = {}
    key_of: dict[str, int] = {}

    def refuse(line: str, why: str) -> HotsetError:
        return HotsetError(f"{name}, line {lines.index(line) + 1}: {why}.")

    for line in dict.fromkeys(lines):
        text = line.strip()
        if text.strip(',;"\t') in ("", "*") or text.startswith(("#", '"#')):
            continue
        if text.startswith(("{", "[")):
            raise refuse(line, f"JSON is not {_SHAPE}. Agent logs go to `hotset analyze`")
        if not (access := _ACCESS.fullmatch(text)):
            raise refuse(line, f"expected {_SHAPE}. Start a heading or a comment with #")
        size, fraction = access["size"], access["fraction"] or ""
        if fraction.strip(".0"):
            raise refuse(line, f"the size {size}{fraction} is not a whole number")
        if len(fraction) == len(".000"):
            raise refuse(line, f"{size}{fraction} could be {size} or {size}000. Write it plainly")
        spelt = access["key"] or access["quoted"].replace('""', '"')
        key = key_of[line] = numbers.setdefault(spelt, len(numbers))
        if size and sizes.setdefault(key, int(size)) != int(size):
            raise refuse(line, f"this key had the size {sizes[key]} before")
        if not 0 < sizes.get(key, 1) <= LARGEST_SIZE:
            raise refuse(line, f"a size must be from 1 to {LARGEST_SIZE:,}")
        if sizes and len(sizes) < len(numbers):
            raise refuse(line, "give a size for every key or for none")
    if not numbers:
        raise HotsetError(f"{name} has no keys. Give one on each line.")
    keys = [key_of[line] for line in lines if line in key_of]
    return Trace(keys, range(len(keys)), list(sizes.values()) or [1] * len(numbers), list(numbers))


def with_anchors(trace: Trace, globs: Iterable[str]) -> Trace:
    named = list(enumerate(trace.names))
    anchors = (key for glob in globs for key, name in named if fnmatchcase(name, glob))
    return replace(trace, anchors=frozenset(anchors))
