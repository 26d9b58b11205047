"""The files and pages that a recall names in its `lines`, such as "file 2, pages 3-5, 9"."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

LAST = 10**6
LONGEST = 200

_PAGE = r"(?:pages?|pgs?|pp?)(?![a-z])[.:\s]*"
_MENTION = re.compile(rf"(?<![a-z])(?:{_PAGE}|files?\b|attachments?\b)")
_FILE = re.compile(r"(?:\bof )?(?:file|attachment)[\s:#]*(\d{1,6})[\s,:;]*")
_RANGE = re.compile(r"(\d{1,6})(?: ?(-|\u2013|\.\.|to) ?(\d{1,6}|end)?)?")


class Selection(NamedTuple):
    """Both count from 1."""

    file: int | None = None
    pages: tuple[range, ...] = ()

    def among(self, count: int) -> list[int]:
        """The numbers that it takes of so many pages."""
        numbers = range(1, count + 1)
        return [n for n in numbers if not self.pages or any(n in span for span in self.pages)]


ALL = Selection()


def selection_in(lines: object) -> Selection | None:
    """`ALL` if it speaks of no file or page. None if it does, and cannot be understood."""
    text = " ".join(str(lines)[: LONGEST + 1].lower().split())
    if not _MENTION.search(text):
        return ALL
    file, rest = _FILE.search(text), _FILE.sub("", text, 1).strip(" ,")
    number = int(file[1]) if file else None
    if not rest:
        return Selection(number)
    parts = re.split(r", and|,|;|&|and", re.sub(_PAGE, "", rest))
    found = [each for part in parts if (each := _RANGE.fullmatch(part.strip()))]
    if len(found) < len(parts) or not re.match(_PAGE, rest) or len(str(lines)) > LONGEST:
        return None
    return Selection(number, tuple(_range(*each.groups("")) for each in found))


def _range(first: str, dash: str, last: str) -> range:
    return range(int(first), (int(last) if last.isdigit() else LAST if dash else int(first)) + 1)


def named(noun: str, numbers: Iterable[int], most: int = 12) -> str:
    """Such as "pages 3-5, 9". Runs after the first `most` are only hinted at."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    spans = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    plural = "s" * (sum(map(len, runs)) > 1)
    return f"{noun}{plural} {', '.join(spans[:most])}{'…' * (len(spans) > most)}"
