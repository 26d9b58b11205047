"""Lines, pages and names: the grain at which a text is kept or dropped."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile

from hotset.base.wording import lines_named
from hotset.base.words import terms, unescaped

Span = tuple[int, int]
"""Lines from the first up to the second, counted from zero."""

LONGEST_LINE = 8_000
LONGEST_ROW = 1_000
PAGE_CHARS = 500
HEAD_SHARE = 0.7
LONGEST_SCANNED = 20_000

_LINE = re.compile(rf"[^\n]{{1,{LONGEST_LINE}}}\n?|\n")
# A long line is cut after a record where it has one, else after a sentence, a field or a word.
_ROW = re.compile(
    r".{40,700}?\},\s?(?=\{)|.{200,700}?(?:\\n|[.!?]\s|。|, ?(?=\"))|.{400,700}?\s|.{1,700}",
    re.DOTALL,
)
_NUMBERED = re.compile(r" *(\d{1,9})(?:→|\t|[:|] )")
# What viewers, searches and diffs print before a line of a file.
_MARGIN = re.compile(r"\s*+(?:\d++[→\t|]|(?:[\w./@-]{1,200}[:-])?\d++[→\t:|-])|[-+>]")
_DEFINES = re.compile(
    r"(?:def|class|func|function|fn|type|interface|struct|enum|const) (?:\([^)\n]*\) )?(\w+)"
)
_QUANTITY = re.compile(r"\d+(?:[a-z]{0,3}|T\d+|Z)|_+")
_EXTENSION = re.compile(r"\.[a-z]{1,5}\b(?!\()")
_STEM = re.compile(r"[\w.-]{1,80}")
_FOREIGN = re.compile(r"[^\W\x00-\x7f]{2,}")
_WORD = re.compile(r"\w{4,80}", re.ASCII)


def split_lines(text: str) -> list[str]:
    """Joined again they are the text. A minified file's one line counts as many."""
    if len(text) > 2**20:  # One long call would let no other thread run.
        return [line[0] for line in _LINE.finditer(text)]
    return _LINE.findall(text)


def split_row(line: str) -> list[str]:
    """A line as rows, which are the least that is kept or dropped. Joined they are the line."""
    return _ROW.findall(line) if len(line) > LONGEST_ROW else [line]


def rows_of(lines: list[str]) -> tuple[list[str], Sequence[int]]:
    """Their rows, and the index of each row's line."""
    if max(map(len, lines), default=0) <= LONGEST_ROW:
        return lines, range(len(lines))
    cut = [(row, index) for index, line in enumerate(lines) for row in split_row(line)]
    return [row for row, _ in cut], [index for _, index in cut]


def gutter_start(text: str) -> int | None:
    """The number that opens a text whose first two lines open with consecutive ones."""
    numbered = _NUMBERED.match(text)
    following = _NUMBERED.match(text, text.find("\n") + 1)
    if numbered and following and int(following[1]) == int(numbered[1]) + 1:
        return int(numbered[1])
    return None


def bare(line: str) -> str:
    """A line as it stands in its file, whichever tool showed it."""
    margin = _MARGIN.match(line)
    return line[margin.end() if margin else 0 :].strip()


def words(text: str) -> list[str]:
    text = unescaped(text)
    # In JSON, the letter of an escaped line break would join the next word.
    found = _WORD.findall(text.replace("\\n", " "))
    if text.isascii():
        return found
    foreign = terms(" ".join(_FOREIGN.findall(text)))
    return found + [term for term in foreign if len(term) > 1 and not term.isascii()]


def files_mentioned(text: str) -> set[str]:
    """By their base names, which is how people, models and compilers speak of files."""
    text = text[:LONGEST_SCANNED]
    # Finding the dot and reading back is many times quicker than trying every word.
    backwards = text[::-1]
    found = (
        (dot, _STEM.match(backwards, len(text) - dot.start())) for dot in _EXTENSION.finditer(text)
    )
    return {stem[0][::-1] + dot[0] for dot, stem in found if stem}


def definitions(text: str) -> list[str]:
    return _DEFINES.findall(text)


def is_name(word: str) -> bool:
    """A word that a reader could not guess: any but prose and quantities."""
    if not word.isascii():
        return False
    if word.isalpha():
        return not (word.islower() or word.istitle() or word.isupper())
    return not _QUANTITY.fullmatch(word)


def shorten(text: str, limit: int) -> str:
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"


@dataclass(eq=False)
class Page:
    span: Span
    text: str
    header: str = ""
    """Of a record: what opens its list."""


def paginate(lines: Sequence[str], span: Span) -> Iterator[Span]:
    """Pages end at a blank line where they can."""
    start, size = span[0], 0
    for index in range(*span):
        line = lines[index]
        size += len(line)
        at_gap = size >= PAGE_CHARS * 0.6 and len(line) < 16 and not bare(line)
        if at_gap or size >= PAGE_CHARS * 1.4 or index + 1 == span[1]:
            yield start, index + 1
            start, size = index + 1, 0


def without_gutter(line: str, number: int) -> str:
    """A line of a file view less its number, if it opens with that one."""
    numbered = _NUMBERED.match(line)
    return line[numbered.end() :] if numbered and int(numbered[1]) == number else line


def within(spans: Iterable[Span], bounds: Span) -> list[Span]:
    cut = ((max(start, bounds[0]), min(end, bounds[1])) for start, end in spans)
    return [(start, end) for start, end in cut if start < end]


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def fitting(lines: Iterable[str], chars: float) -> int:
    """How many of the first lines fit."""
    return sum(1 for _ in takewhile(lambda size: size <= chars, accumulate(map(len, lines))))


def ends(lines: Sequence[str], chars: float) -> tuple[Span, ...]:
    """A text's opening and its end, where commands say what they ran and how it went."""
    head = fitting(lines, chars * HEAD_SHARE)
    tail = fitting(reversed(lines), chars * (1 - HEAD_SHARE))
    spans = merge_spans([(0, head), (len(lines) - tail, len(lines))])
    return tuple(span for span in spans if span[0] < span[1])


def excerpt(lines: Sequence[str], shown: Sequence[Span]) -> str:
    """The spans and a mark for each gap, each after a line break."""
    parts, reached = [], 0
    for start, end in [*shown, (len(lines),) * 2] if shown else ():
        if start > reached:
            parts.append(f"\n[… {lines_named(reached + 1, start)}]")
        if end > start:
            text = "".join(lines[start:end])
            parts.append("\n" + text.removesuffix("\n"))
        reached = end
    return "".join(parts)


def clipped(text: str, chars: int) -> str:
    """The two ends of a text whose lines are too long to show whole, cut between words."""
    head = text[: int(chars * HEAD_SHARE)]
    tail = text[len(text) - int(chars * (1 - HEAD_SHARE)) :]
    for separator in ("\n", "},", ",", " "):
        if (at := head.rfind(separator, len(head) * 3 // 4)) >= 0:
            head = head[: at + len(separator)]
            break
    for separator in ("\n", "},", ",", " "):
        if (at := tail.find(separator, 0, len(tail) // 4)) >= 0:
            tail = tail[at + len(separator) :]
            break
    return f"\n{head}\n[… {len(text) - len(head) - len(tail):,} characters]\n{tail}"
