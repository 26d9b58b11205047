"""Finds text in a conversation by pattern, words or meaning. What is out of sight comes first."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from time import thread_time
from typing import NamedTuple, TypeVar

import regex

from hotset.base import bm25
from hotset.base.text import Page, Span, bare, clipped, is_name, paginate, rows_of, without_gutter
from hotset.base.tokens import count_tokens
from hotset.base.wording import lines_named
from hotset.core.conversation.history import Voice
from hotset.core.prompt.originals import Original, Record

T = TypeVar("T")

Near = Callable[[str, Sequence[str]], Sequence[int]]
"""Given a query and texts, the indexes of those nearest in meaning, best first. It may read only
the first of the texts."""

QUERY_PAGES, CANDIDATES, NEAREST = 8, 24, 12
FUSION = 5
"""Reciprocal rank fusion: a page is worth 1 / (this + its place) in each ranking."""
SHORTEST_PHRASE = 4
MOST_MATCHES = 400
FEW_MATCHES, NEIGHBOURS = 8, 3
MATCH_CHARS = 400
LATEST_CHARS = 4_000
PATTERN_SECONDS = 1.0
LONGEST_PATTERN = 500
LARGEST_UNROLLED = 20_000
"""A pattern's length times its counted repeats, each of which is compiled as a copy."""
EXACT_CASE = "(?-i)"

# Recursion and flags such as verbose escape both that limit and the time limit.
_EXOTIC = re.compile(r"\(\?(?![=!>]|P?<|P=|[ims]*(?:-[ims]+)?[:)])")
_LATEST = re.compile(r"\b(?:last|latest|newest|most recent|previous)\b", re.IGNORECASE)
_FILLER = re.compile(
    r"\b(?:the|of|my|what|how|was|did|runs?|ran|results?|output|outcome|command)\b", re.IGNORECASE
)
# A commit's message, or the name of a file, may have the word too.
_NOT_WHAT_RAN = re.compile(
    r"""\s(?:"[^"]*"|'[^']*'|<<.*)|(?<=\b(?:rm|mv|cp) )[^&;]*|\b(?:git add|mkdir|touch) [^&;]*""",
    re.DOTALL,
)
# What a command may be called by someone who asks for its latest run.
_RUNNERS = {
    "test": "test|spec|jest|tox|mocha",
    "lint": "lint|ruff|clippy|vet|flake8",
    "build": "build|make|tsc|compile",
}


class Hit(NamedTuple):
    original: Original
    text: str
    """As it is listed."""
    found: str
    """The original's own text in it."""
    header: str = ""
    """Of a record's list. It is given once, before the first of them."""
    line: int | None = None
    """Its number, if it is one whole line."""


def grepped(scope: Sequence[Original], pattern: str, lines: range | None) -> list[Hit]:
    """The matches as a reader wants them: none twice, and a few with the lines around them."""
    hits = _without_repeats(list(islice(_own_case_first(scope, pattern, lines), MOST_MATCHES + 1)))
    return hits if lines or len(hits) > FEW_MATCHES else _with_neighbours(hits)


def _own_case_first(scope: Sequence[Original], pattern: str, lines: range | None) -> Iterator[Hit]:
    """Capitals were typed on purpose, and a common word in another case would crowd them out."""
    taken = set()
    if pattern != pattern.lower() and not pattern.startswith(EXACT_CASE):
        for hit in matches(scope, EXACT_CASE + pattern, lines):
            taken.add((hit.original, hit.line or hit.text))
            yield hit
    for hit in matches(scope, pattern, lines):
        if (hit.original, hit.line or hit.text) not in taken:
            yield hit


def _without_repeats(hits: Sequence[Hit]) -> list[Hit]:
    """Commands print the same line again and again. In files, each place matters."""
    alike: dict[Hit | str, list[Hit]] = {}
    for hit in hits:
        piece = hit.original.piece
        is_output = piece and piece.voice is Voice.RESULT and piece.action.runs and not piece.files
        alike.setdefault(hit.found.strip() if is_output else hit, []).append(hit)
    found = []
    for first, *others in alike.values():
        places = dict.fromkeys(f"{hit.original.ref}, step {hit.original.step}" for hit in others)
        note = f"\n[the same line is in {'; '.join(places)}]"
        found.append(first._replace(text=first.text + note, line=None) if others else first)
    # With so many, the search was cut short, and the listing has to say so.
    return found if len(hits) <= MOST_MATCHES else list(hits)


def _with_neighbours(hits: Sequence[Hit]) -> list[Hit]:
    """As grep -C shows them, with a dash after the number."""
    taken = {(hit.original, hit.line) for hit in hits}

    def beside(hit: Hit, line: int, step: int) -> Iterator[str]:
        original = hit.original
        for number in range(line + step, line + step * (NEIGHBOURS + 1), step):
            index = number - original.first_line
            if (original, number) in taken or not 0 <= index < len(original.lines):
                return
            taken.add((original, number))
            text = _unnumbered(original, original.lines[index].rstrip("\r\n"), number)
            yield f"{number}- {text[:MATCH_CHARS]}{'…' * (len(text) > MATCH_CHARS)}"

    def widened(hit: Hit, line: int) -> Hit:
        before, after = list(beside(hit, line, -1)), beside(hit, line, 1)
        return hit._replace(text="\n".join([*before[::-1], hit.text, *after]))

    return [hit if hit.line is None else widened(hit, hit.line) for hit in hits]


def _unnumbered(original: Original, text: str, number: int) -> str:
    is_numbered = original.piece.is_numbered if original.piece else original.first_line > 1
    return without_gutter(text, number) if is_numbered else text


def matches(scope: Sequence[Original], pattern: str, lines: range | None = None) -> Iterator[Hit]:
    """The lines that match. One time limit covers all the texts."""
    if not scope:
        return
    text = "\n".join(original.text for original in scope)
    remaining, original, offset = iter(scope), None, 0
    following = line_end = 0
    compiled, seconds = _compiled(pattern), PATTERN_SECONDS
    while line_end <= len(text):
        # Only the matching is timed: numbering a huge text's lines is no fault of the pattern.
        began = thread_time()
        match = compiled.search(text, line_end, timeout=max(seconds, 0), concurrent=True)
        seconds -= thread_time() - began
        if not match:
            return
        at = match.start()
        while original is None or at >= following:
            original = next(remaining)
            offset, following = following, following + len(original.text) + 1
        start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at)
        end = len(text) if end < 0 else end
        left, right = max(start, at - MATCH_CHARS), min(end, at + MATCH_CHARS)
        line_end, number, found = right + 1, original.number_at(at - offset), text[left:right]
        is_whole = (left, right) == (start, end)
        line = (start - offset, end - offset) if is_whole else None
        if record := _records_around(original, at - offset, match[0], line):
            line_end, first = offset + record.end, original.number_at(record.start)
            if lines is None or number in lines:
                yield Hit(original, f"{first}: {record.text}", record.text, record.header)
        elif lines is None or number in lines:
            found = _unnumbered(original, found, number)
            listing = f"{number}: {'…' * (left > start)}{found}{'…' * (right < end)}"
            header = original.header_above(number - original.first_line)
            yield Hit(original, listing, found, header, number if is_whole else None)


def _records_around(original: Original, at: int, matched: str, line: Span | None) -> Record | None:
    """The record that holds a match, with any others that share its `line`, if that is short."""
    record = original.record_at(at)
    if not record:
        return None
    if not original.text.startswith(record.text, record.start):
        # What matched may be a web page's markup, which its record does not show.
        return record if matched.strip() in record.text else None
    text = original.text
    if not (line and (text[line[0] : record.start] + text[record.end : line[1]]).strip()):
        return record
    start, end = original.widened(min(line[0], record.start), max(line[1], record.end))
    return Record(start, end, record.header, text[start:end].rstrip())


def ranked(scope: Sequence[Original], query: str, near: Near | None = None) -> Iterator[Hit]:
    """The best pages. If the query asks for the latest run of something, that comes first."""
    if _LATEST.search(query) and (latest := _latest_run(scope, _LATEST.sub("", query))):
        text = (
            latest.text
            if len(latest.text) <= LATEST_CHARS
            else clipped(latest.text, LATEST_CHARS)[1:]
        )
        yield Hit(latest, text, "")
        scope, near = [original for original in scope if original is not latest], None
    for original, page in best_pages(scope, query, near)[:CANDIDATES]:
        first, last = (original.first_line + edge for edge in page.span)
        listing = f"[{lines_named(first, last - 1)}]\n{page.text.rstrip()}"
        yield Hit(original, listing, page.text, page.header)


def best_pages(
    scope: Sequence[Original], query: str, near: Near | None = None
) -> list[tuple[Original, Page]]:
    """The pages that match a query, best first. A label counts for all of its pages."""
    pages = [(original, page) for original in scope for page in _pages_of(original)]
    texts = [f"{original.label}\n{page.text}" for original, page in pages]
    order = bm25.ranked(texts, query, identifiers=True)
    # One id means about as much as any other, so a query of ids goes by its words alone.
    names = [word for word in re.findall(r"\w+", query) if is_name(word) or word.isdigit()]
    if near and not (names and len(query.split()) <= len(names)):
        turns = _in_turns([original for original, _ in pages])
        close = [turns[n] for n in near(query, [pages[n][1].text for n in turns])]
        named = [n for n in order[:NEAREST] if names and all(name in texts[n] for name in names)]
        order = list(dict.fromkeys([*named[:1], *fused(order, close)]))
    # BM25 favours short pages, even over a long one that has the very phrase.
    phrase = query.strip() if len(query.split()) >= SHORTEST_PHRASE else ""
    return [pages[n] for n in sorted(order, key=lambda n: phrase not in texts[n])]


def fused(*rankings: Sequence[T]) -> list[T]:
    """One ranking of them all. Among equals, the first ranking's come first."""
    worth: dict[T, float] = defaultdict(float)
    for ranking in rankings:
        for place, found in enumerate(ranking):
            worth[found] += 1 / (FUSION + place)
    return sorted(worth, key=lambda found: -worth[found])


def _in_turns(owners: Sequence[Original]) -> list[int]:
    """The indexes of pages, with each text's first before any second, so that none crowds out."""
    seen, turns = Counter[Original](), []
    for owner in owners:
        turns.append(seen[owner])
        seen[owner] += 1
    return sorted(range(len(owners)), key=turns.__getitem__)


def _pages_of(original: Original) -> Iterator[Page]:
    for start, end, header, text, _ in original.records:
        if text.strip():
            first, last = (original.number_at(at) - original.first_line for at in (start, end - 1))
            yield Page((first, last + 1), text, header)
    if not original.records:
        # Prose may be all on one line.
        rows, line_of = rows_of(original.lines)
        for start, end in paginate(rows, (0, len(rows))):
            first, last = line_of[start], line_of[end - 1]
            if (text := "".join(rows[start:end])).strip():
                yield Page((first, last + 1), text, original.header_above(first))


def listed(hits: Iterable[Hit], shown: str, tokens: int, most: int = MOST_MATCHES) -> str:
    """The hits that fit, with those that are in the `shown` text last."""
    found = list(islice(hits, MOST_MATCHES + 1))
    # The best page for a query must not be cut for being in sight: the rest would mislead.
    best = found[:1] if most < MOST_MATCHES else []
    found = best + sorted(found[len(best) :], key=lambda hit: _is_in(hit.found, shown))
    parts: list[str] = []
    previous, above = None, ""
    for original, text, _, header, _ in found[:most]:
        if header and (original is not previous or header != above):
            text = f"{header}\n{text}"
        entry = text if original is previous else f"{original.heading}\n{text}"
        tokens -= count_tokens(entry) + 1
        if tokens < 0 and parts:
            break
        parts.append(entry)
        previous, above = original, header
    if len(parts) < min(len(found), most + (most == MOST_MATCHES)):
        parts.append("[more matches were left out: narrow the search, or give a ref]")
    return "\n".join(parts) or "Nothing matches."


def _is_in(text: str, shown: str) -> bool:
    lines = [line for line in map(bare, text.splitlines()) if line]
    return bool(lines) and all(line in shown for line in lines)


def _latest_run(scope: Sequence[Original], query: str) -> Original | None:
    """The newest result of a call that did something and has each of the query's words."""
    words = [word.removesuffix("s") for word in re.findall(r"\w+", _FILLER.sub("", query).lower())]
    wanted = [re.compile(_RUNNERS.get(word, re.escape(word)), re.IGNORECASE) for word in words[:8]]
    for original in scope:
        piece = original.piece
        if (
            not (piece and piece.voice is Voice.RESULT and piece.action.changes)
            or piece.changed_files
        ):
            continue
        said = (
            f"{piece.action.command or piece.action.label} {'failed error' if piece.failed else ''}"
        )
        said = _NOT_WHAT_RAN.sub(" ", said)
        if all(pattern.search(said) for pattern in wanted):
            return original
    return None


def _compiled(pattern: str) -> "regex.Pattern[str]":
    """Models often mean a pattern literally, brackets and all, so either reading matches."""
    flags = regex.MULTILINE | (0 if pattern.startswith(EXACT_CASE) else regex.IGNORECASE)
    pattern = pattern.removeprefix(EXACT_CASE)
    literal = regex.escape(pattern[:10_000])
    counts = re.findall(r"\{\s*(\d{1,20})", pattern[:LONGEST_PATTERN])
    repeats = math.prod(max(int(count), 1) for count in counts)
    small = len(pattern) <= LONGEST_PATTERN and repeats * len(pattern) <= LARGEST_UNROLLED
    if small and not _EXOTIC.search(pattern):
        try:
            regex.compile(pattern)
            return regex.compile(f"{pattern}|{literal}", flags)
        except (regex.error, RecursionError, ValueError):
            pass
    return regex.compile(literal, flags)
