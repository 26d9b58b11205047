"""From what a model asks for to numbered lines that fit."""

import difflib
import os
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hotset.base.text import Span, shorten
from hotset.workspace.copies import Copy, spelled
from hotset.workspace.room import Room
from hotset.workspace.roots import Missing, Roots, Unavailable
from hotset.workspace.tree import Tree

MOST_ASKED = 200
FEWEST_LINES = 8
LABEL_CHARS = 200
_RANGE = re.compile(r"(.+?)(?::|#)L?(\d{1,9})(?:([-:])L?(\d{1,9})?)?")
_OPEN_END = 10**9


class Selection(NamedTuple):
    path: str
    span: Span | None = None

    def __str__(self) -> str:
        if self.span is None:
            return self.path
        return f"{self.path}:{spelled(self.span).removesuffix(str(_OPEN_END))}"


def problem(name: str, error: Unavailable) -> str:
    return f"[{shorten(name.encode(errors='replace').decode(), LABEL_CHARS)} {error}]"


def parse(name: str, roots: Roots) -> Selection:
    """A file that has the very name wins, as names may hold colons."""
    path, ranged = roots.resolve(name), _RANGE.fullmatch(name)
    if not ranged or os.path.lexists(path):
        return Selection(str(path))
    first = max(int(ranged[2]), 1)
    last = int(ranged[4] or (_OPEN_END if ranged[3] else first))
    if last < first:
        raise Unavailable("has its range backwards; write it as path:10-40")
    return Selection(str(roots.resolve(ranged[1])), (first - 1, last))


def select(names: Sequence[str], roots: Roots, tree: Tree) -> tuple[list[Selection], list[str]]:
    """The files and ranges that names, folders and globs stand for, and what was wrong."""
    selections: list[Selection] = []
    problems = []
    for name in map(str.strip, names):
        try:
            selections += _expand(name, roots, tree)
        except Unavailable as error:
            problems.append(problem(name, error))
    return list(dict.fromkeys(selections)), problems


def _expand(name: str, roots: Roots, tree: Tree) -> list[Selection]:
    if not name:
        raise Unavailable("an empty path names nothing")
    selection = parse(name, roots)
    if os.path.isdir(selection.path):  # noqa: PTH112  # Path.is_dir raises on an overlong name.
        found = tree.under(Path(selection.path))
    elif os.path.lexists(selection.path):
        return [selection]
    elif set(name) & set("*?["):
        found = tree.matching(name)
    else:
        raise Missing(f"does not exist; {_suggestion(Path(selection.path), roots, tree)}")
    if not found:
        raise Missing("matches no file that is not hidden or ignored; name one exactly")
    if len(found) > MOST_ASKED:
        raise Unavailable(f"is {len(found):,} files; name fewer, or ask getRelevantContext")
    return [Selection(path) for path in found]


def _suggestion(path: Path, roots: Roots, tree: Tree) -> str:
    paths = sorted(tree.files())
    like = [other for other in paths if other.endswith(os.sep + path.name)]
    if not like:
        beside = {
            name: p for p in paths if os.sep not in (name := p.removeprefix(f"{path.parent}/"))
        }
        like = [beside[name] for name in difflib.get_close_matches(path.name, beside, cutoff=0.7)]
    if like:
        return f"did you mean {' or '.join(map(roots.show, like[:3]))}?"
    return "getRelevantContext finds files by name and content"


def numbered(lines: Sequence[str], start: int) -> str:
    return "".join(f"\n{number}\t{line}" for number, line in enumerate(lines, start + 1))


@dataclass(eq=False)
class Load:
    """One selection: the lines that were asked for, and how many of them there is room for."""

    selection: Selection
    name: str
    file: list[str]
    stamp: int
    span: Span
    count: int = 0

    @property
    def size(self) -> int:
        return self.span[1] - self.span[0]

    @property
    def is_shown(self) -> bool:
        return self.count > 0 or not self.file

    def text(self, count: int) -> str:
        start, end = self.span
        if not self.file:
            return f"[{self.name}: empty]"
        heading = f"[{self.name}: lines {spelled((start, start + count))} of {len(self.file)}]"
        rest = f"\n[cut for room: load {self.name}:{spelled((start + count, end))} for the rest]"
        body = numbered(self.file[start : start + count], start)
        return heading + body + rest * (count < self.size)

    def fitting(self, room: Room, share: int) -> int:
        # A line costs at least one unit, which bounds the search on a long file.
        counts = range(1, min(self.size, max(share, 0)) + 1)
        if len(counts) == self.size and room.cost(self.text(self.size)) <= share:
            return self.size
        return bisect_right(counts, share, key=lambda count: room.cost(self.text(count)))

    def copy(self, outdates: bool) -> Copy:
        start = self.span[0]
        whole = self.selection.span is None and self.count == self.size
        lines = tuple(self.file[start : start + self.count])
        return Copy(self.selection.path, start, lines, whole, self.stamp, outdates)


def _open(selection: Selection, roots: Roots) -> Load:
    file, stamped = roots.lines(selection.path)
    start, end = selection.span or (0, len(file))
    if selection.span and start >= len(file):
        raise Unavailable(f"is past the end: the file has {len(file)} lines")
    return Load(selection, roots.show(selection.path), file, stamped, (start, min(end, len(file))))


def load(
    selections: Sequence[Selection], problems: Sequence[str], roots: Roots, room: Room
) -> list[Load]:
    """Writes them to the room, and returns those of which some part went in."""
    loads, notes = [], list(problems)
    for selection in selections:
        try:
            loads.append(_open(selection, roots))
        except Unavailable as error:
            notes.append(problem(roots.show(str(selection)), error))
    listing = room.part(0.3 if loads else 1)
    listing.add_list(notes)
    room.add(str(listing))
    if not _share(loads, room, room.left):
        _share(loads, room, int(room.left * 0.85))  # The rest is for naming what was left out.
    shown = [load for load in loads if load.is_shown and room.add(load.text(load.count))]
    room.add_list([_left_out(load) for load in loads if load not in shown])
    return shown


def _share(loads: Sequence[Load], room: Room, left: int) -> bool:
    """Short files go in whole and long ones share the rest. False if any got nothing."""
    by_size = sorted(loads, key=lambda load: sum(map(len, load.file[slice(*load.span)])))
    for waiting, load in zip(range(len(loads), 0, -1), by_size, strict=True):
        load.count = load.fitting(room, left // waiting)
        # A sliver of each of many files is of no use.
        if load.count < min(FEWEST_LINES, load.size):
            load.count = load.fitting(room, left)
        if load.is_shown:
            left -= room.cost(load.text(load.count))
    return all(load.is_shown for load in loads)


def _left_out(load: Load) -> str:
    name = str(Selection(load.name, load.selection.span))
    if load.file and len(first := load.file[load.span[0]]) > 2_000:
        return (
            f"[not loaded: {name}, whose line {load.span[0] + 1} has {len(first):,} characters; "
            "raise `budget`, or take part of it with cut or grep -o]"
        )
    return f"[not loaded, for room: {name}, {load.size} lines]"
