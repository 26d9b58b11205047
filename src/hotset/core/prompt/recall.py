"""Answers hotset_recall: by ref, by line range, by pattern and by query."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import regex

from hotset.base import bm25
from hotset.base.jsonio import Json
from hotset.base.text import Page, paginate, split_lines
from hotset.base.tokens import count_tokens
from hotset.core.conversation.blocks import Answer
from hotset.core.conversation.history import REF_PREFIX, Piece, Voice, last_edits
from hotset.core.policy import Source

DESCRIPTION = (
    "Brings back the exact text of earlier tool results and turns that were evicted from this "
    "conversation to save room. Stubs and <hotset-folded> lists name them as hotset:<id>. Give "
    "`ref` for a whole text, with `lines` or `grep` for part of it. With no `ref`, `grep` and "
    "`query` search the whole conversation. Recall before you quote or rely on evicted text."
)
SCHEMA: Json = {
    "type": "object",
    "properties": {
        "ref": {"type": "string", "description": "hotset:<id>"},
        "lines": {"type": "string", "description": "A range, such as 120-180"},
        "grep": {"type": "string", "description": "A regular expression"},
        "query": {"type": "string", "description": "Keywords"},
    },
}

GONE = (
    "hotset has no such text in this conversation. Do not ask again: rerun the tool that made it."
)
USAGE = "Give `ref` (hotset:<id>), `grep` or `query`."
EXHAUSTED = "No more recalls in this reply. Go on with what you have, or rerun the tool."

SEARCH_TOKENS = 4_000
QUERY_PAGES = 8
MATCH_CHARS = 400
PATTERN_SECONDS = 1.0
LONGEST_PATTERN = 500
LARGEST_UNROLLED = 20_000
"""A pattern's length times its counted repeats, each of which is compiled as a copy."""
SHORTEST_REF = len(REF_PREFIX) + 6
# Recursion and flags such as verbose escape both that limit and the time limit.
_EXOTIC = re.compile(r"\(\?(?![=!>]|P?<|P=|[ims]*(?:-[ims]+)?[:)])")
_RANGE = re.compile(r"\D*?(\d{1,9})(?:\s*(-|\u2013|:|,|\.\.|to)\D*(\d{1,9})?)?\D*")


@dataclass(eq=False)
class Original:
    ref: str
    label: str
    step: int
    text: str
    media: Sequence[Json] = ()
    caveat: str = ""
    first_line: int = 1

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    @cached_property
    def _line_ends(self) -> list[int]:
        return list(accumulate(map(len, self.lines)))

    def number_at(self, offset: int) -> int:
        """Of the line that holds a character, counted as `lines` counts them."""
        return self.first_line + bisect_right(self._line_ends, offset)

    @property
    def heading(self) -> str:
        return f"[{self.ref}: {self.label}, step {self.step}{self.caveat}]"


def originals_of(pieces: Sequence[Piece]) -> list[Original]:
    """A recalled read names any later edit, so that it is never taken for the file as it is."""
    edits, originals = last_edits(pieces), []
    for piece in pieces:
        last = piece.edited_at(edits)
        caveat = f"; the file was edited later, at step {last}" if last else ""
        label = ("the call " if piece.voice is Voice.CALL else "") + piece.action.label
        originals.append(
            Original(
                piece.ref,
                label,
                piece.step,
                piece.text,
                piece.block.media,
                caveat,
                piece.first_line,
            )
        )
    return originals


def recall(
    arguments: Any,
    pieces: Sequence[Piece],
    tokens: int,
    archive: Callable[[str | None], Sequence[Original]],
) -> Answer:
    """`archive` gives what has left the request: one ref's text, or with None all of them."""
    fields = arguments if isinstance(arguments, dict) else {}
    ref, lines, pattern, query = (
        "" if fields.get(name) is None else str(fields[name])
        for name in ("ref", "lines", "grep", "query")
    )
    originals = originals_of(pieces)
    if ref := ref.strip(" \n[]()`\"'.…"):
        ref = REF_PREFIX + ref.removeprefix(REF_PREFIX)
        # A label that quotes a ref may have been cut short in the middle of it.
        named = [o for o in originals if len(ref) >= SHORTEST_REF and o.ref.startswith(ref)]
        scope = named or archive(ref)
        if not scope:
            return Answer(GONE)
        if lines or not (pattern or query):
            return _read(scope[0], lines, tokens)
    elif pattern or query:
        # Recalled text is a copy of something else here, and a search would find its own words.
        copies = {piece.ref for piece in pieces if piece.action.source is Source.RECALL}
        # System text never leaves, and a stored answer must not outlast a change to it.
        copies |= {piece.ref for piece in pieces if piece.voice is Voice.SYSTEM}
        by_ref = {original.ref: original for original in (*archive(None), *originals)}
        scope = [original for original in reversed(by_ref.values()) if original.ref not in copies]
    else:
        return Answer(USAGE)
    try:
        hits = _matches(scope, pattern) if pattern else _ranked(scope, query)
        return Answer(_listed(hits, min(tokens, SEARCH_TOKENS)))
    except (TimeoutError, MemoryError):
        return Answer("That pattern takes too long to match. Try a simpler one.")


def _read(original: Original, wanted: str, tokens: int) -> Answer:
    lines, first = original.lines, original.first_line
    start, end = 0, len(lines)
    if wanted:
        bounds = _RANGE.fullmatch(wanted[:40])
        if not bounds:
            return Answer("Give `lines` as a range, such as 120-180.")
        start = max(int(bounds[1]) - first, 0)
        last = bounds[3] or (None if bounds[2] else bounds[1])
        end = end if last is None else min(int(last) - first + 1, end)
        if start >= end:
            return Answer(f"{original.heading}\nIt has lines {first}-{first + len(lines) - 1}.")
    text, more = "".join(lines[start:end]), ""
    if (size := count_tokens(text)) > tokens:
        room, stop = len(text) * tokens // size - len(lines[start]), start + 1
        while stop < end and (room := room - len(lines[stop])) >= 0:
            stop += 1
        text = "".join(lines[start:stop])
        if stop < end:
            more = f"\n[cut for size: ask for lines {first + stop}-{first + end - 1}, or grep]"
    # With nothing to warn of, the answer is the original and not a character more.
    heading = original.heading + "\n" if original.caveat or not text.strip() else ""
    return Answer(heading + text + more, () if wanted else original.media)


Hit = tuple[Original, str]


def _compiled(pattern: str) -> "regex.Pattern[str]":
    """Models often mean a pattern literally, brackets and all, so either reading matches."""
    literal = regex.escape(pattern[:10_000])
    repeats = math.prod(
        max(int(n), 1) for n in re.findall(r"\{\s*(\d{1,20})", pattern[:LONGEST_PATTERN])
    )
    small = len(pattern) <= LONGEST_PATTERN and repeats * len(pattern) <= LARGEST_UNROLLED
    if small and not _EXOTIC.search(pattern):
        try:
            regex.compile(pattern)
            return regex.compile(f"{pattern}|{literal}", regex.MULTILINE)
        except (regex.error, RecursionError, ValueError):
            pass
    return regex.compile(literal)


def _matches(scope: Sequence[Original], pattern: str) -> Iterator[Hit]:
    """One scan over all the texts, so that one time limit covers them all."""
    if not scope:
        return
    text = "\n".join(original.text for original in scope)
    remaining, original, offset = iter(scope), None, 0
    following = line_end = 0
    for match in _compiled(pattern).finditer(text, timeout=PATTERN_SECONDS, concurrent=True):
        at = match.start()
        if at < line_end:
            continue
        while original is None or at >= following:
            original = next(remaining)
            offset, following = following, following + len(original.text) + 1
        start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at)
        end = len(text) if end < 0 else end
        left, line_end = max(start, at - MATCH_CHARS), min(end, at + MATCH_CHARS)
        line = "…" * (left > start) + text[left:line_end] + "…" * (line_end < end)
        yield original, f"{original.number_at(at - offset)}: {line}"
        line_end += 1


def best_pages(scope: Sequence[Original], query: str) -> list[tuple[Original, Page]]:
    """The pages that match a query, best first. A label counts for all of its pages."""
    pages = [
        (original, Page((start, end), "".join(original.lines[start:end])))
        for original in scope
        for start, end in paginate(original.lines, (0, len(original.lines)))
    ]
    texts = [f"{original.label}\n{page.text}" for original, page in pages]
    return [pages[n] for n in bm25.ranked(texts, query, identifiers=True)]


def _ranked(scope: Sequence[Original], query: str) -> Iterator[Hit]:
    for original, page in best_pages(scope, query)[:QUERY_PAGES]:
        first = original.first_line
        yield original, f"[lines {page.span[0] + first}-{page.span[1] + first - 1}]\n{page.text}"


def _listed(hits: Iterator[Hit], tokens: int) -> str:
    parts: list[str] = []
    previous = None
    for original, text in hits:
        entry = text if original is previous else f"{original.heading}\n{text}"
        tokens -= count_tokens(entry) + 1
        if tokens < 0 and parts:
            parts.append("[more matches were left out: narrow the search, or give a ref]")
            break
        parts.append(entry)
        previous = original
    return "\n".join(parts) or "Nothing matches."
