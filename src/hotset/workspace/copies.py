"""What a model was given of a file, and how that compares with the file as it is now."""

from collections.abc import Sequence
from difflib import Match, SequenceMatcher
from enum import StrEnum
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from hotset.base.text import Span
from hotset.workspace.roots import Missing, Roots, Unavailable, is_same

CONTEXT_LINES = 1
SLACK_LINES = 50
MOST_COMPARISONS = 3_000_000


class Copy(Struct, frozen=True):
    path: str
    start: int
    lines: tuple[str, ...]
    whole: bool
    stamp: int
    outdates: bool = False
    """It took the place of a copy that differed, which someone may still hold."""

    @property
    def span(self) -> Span:
        return self.start, self.start + len(self.lines)


class Status(StrEnum):
    CHANGED = "changed"
    GONE = "gone"
    CURRENT = "current"


class Verdict(NamedTuple):
    status: Status
    detail: str = ""
    diff: str = ""


class _Matcher(SequenceMatcher[str]):
    """difflib takes minutes on long, repetitive files. This gives a coarser diff instead."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__(None, old, new)
        places = self.b2j  # type: ignore[attr-defined]  # Documented, but not in the stubs.
        self._costs = [0, *accumulate(1 + len(places.get(line, ())) for line in old)]
        self._allowance = MOST_COMPARISONS

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        self._allowance -= self._costs[-1 if ahi is None else ahi] - self._costs[alo]
        if self._allowance < 0:
            return Match(alo, blo, 0)
        return super().find_longest_match(alo, ahi, blo, bhi)


def spelled(span: Span) -> str:
    return f"{span[0] + 1}-{span[1]}"


def check(copy: Copy, roots: Roots) -> Verdict:
    if is_same(copy.stamp, roots.stamp(copy.path)):
        return Verdict(Status.CURRENT)
    try:
        now = roots.lines(copy.path)[0]
    except Missing:
        return Verdict(Status.GONE)
    except Unavailable as error:
        return Verdict(Status.GONE, f"it now {error}")
    start, end = locate(copy, now)
    moved = "" if copy.whole or (start, end) == copy.span else f"now lines {spelled((start, end))}"
    if tuple(now[start:end]) == copy.lines:
        return Verdict(Status.CURRENT, moved)
    if end - start > 10 * len(copy.lines) + 1_000:
        return Verdict(Status.CHANGED, f"it grew from {len(copy.lines)} to {end - start} lines")
    diff = _diff(copy, now[start:end], start)
    counts = (sum(line.startswith(sign) for line in diff) for sign in "+-")
    size = "+{} -{} lines".format(*counts)
    return Verdict(Status.CHANGED, f"{size}, {moved}" if moved else size, "\n".join(diff))


def locate(copy: Copy, now: list[str]) -> Span:
    """Where the copy's lines are now, or what has taken their place."""
    if copy.whole:
        return 0, len(now)
    old, size = list(copy.lines), len(copy.lines)
    if now[slice(*copy.span)] == old:
        return copy.span
    # Blank lines and braces are everywhere, so the longest line is the one to look for.
    key = max(range(size), key=lambda number: len(old[number]))
    starts = (at - key for at, line in enumerate(now) if line == old[key] and at >= key)
    for start in sorted(starts, key=lambda start: abs(start - copy.start))[:SLACK_LINES]:
        if now[start : start + size] == old:
            return start, start + size
    anchor = _Matcher(old, now).find_longest_match()
    if not any(line.strip() for line in old[anchor.a : anchor.a + anchor.size]):
        return min(copy.start, len(now)), min(copy.span[1], len(now))
    low = max(anchor.b - anchor.a - size - SLACK_LINES, 0)
    nearby = now[low : anchor.b - anchor.a + 2 * size + SLACK_LINES]
    blocks = _Matcher(old, nearby).get_matching_blocks()[:-1]
    blocks = blocks or [anchor._replace(b=anchor.b - low)]
    first, last = blocks[0], blocks[-1]
    return max(low + first.b - first.a, 0), min(low + last.b + size - last.a, len(now))


def _diff(copy: Copy, new: list[str], start: int) -> list[str]:
    """A unified diff, numbered as the file is and not as the range is."""
    old, diff = copy.lines, []
    for hunk in _Matcher(old, new).get_grouped_opcodes(CONTEXT_LINES):
        (_, a, _, b, _), (_, _, a_end, _, b_end) = hunk[0], hunk[-1]
        diff.append(f"@@ -{copy.start + a + 1},{a_end - a} +{start + b + 1},{b_end - b} @@")
        for kind, a, a_end, b, b_end in hunk:
            diff += [(" " if kind == "equal" else "-") + line for line in old[a:a_end]]
            diff += ["+" + line for line in new[b:b_end] if kind != "equal"]
    return diff
