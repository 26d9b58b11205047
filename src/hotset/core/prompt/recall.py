"""The hotset_recall tool: what the model is told of it, and the answer to each call."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from hotset.base.jsonio import Json
from hotset.base.text import clipped
from hotset.base.tokens import count_tokens
from hotset.base.wording import lines_named
from hotset.core.conversation.blocks import Answer
from hotset.core.conversation.history import REF_PREFIX, Step, Voice
from hotset.core.policy import Source
from hotset.core.prompt import search
from hotset.core.prompt.originals import Original, originals_of

DESCRIPTION = (
    "Gives back exact text that was left out of this conversation to save room. A shortened result "
    "opens with [evicted…]. A <hotset-digest> was put in place of calls that you made there, even "
    "if it stands as this tool's result: [step], what each did, → any failure or exit status, then "
    'any lines kept. […] marks a gap, "edited since" that the file changed after the lines shown. '
    "Recall before you rely on what is left out, and never copy these marks. Give `ref` for one "
    "text, `steps` for a digest's calls with their results in full, or `grep` or `query` to search "
    "those or everything."
)
SCHEMA: Json = {
    "type": "object",
    "properties": {
        "ref": {"type": "string", "description": "hotset:<id>"},
        "steps": {"type": "string", "description": "Such as 12 or 12-15"},
        "lines": {"type": "string", "description": "Of the ref, such as 120-180"},
        "grep": {"type": "string", "description": "A regex. Case is ignored unless it opens (?-i)"},
        "query": {"type": "string", "description": "Keywords, such as: last test run"},
    },
}

GONE = "hotset has no such text in this conversation. Look for it with `grep` or `query`."
USAGE = "Give `ref` (hotset:<id>), `steps`, `grep` or `query`."
EXHAUSTED = "No more recalls in this reply. Go on with what you have."

SEARCH_TOKENS, STEPS_TOKENS = 4_000, 12_000
LEAST_SHARE = 60
"""The tokens that each text of a range of steps is sure of. Past that, later steps are left out."""
SHORTEST_REF = len(REF_PREFIX) + 6
LAST = 10**9

_RANGE = re.compile(r"\D*?(\d{1,9})(?:\s*(-|\u2013|:|,|\.\.|to)\D*(\d{1,9})?)?\D*")
_STEP_AS_REF = re.compile(r"(?:#|step )?\d{1,5}(?:-\d{1,5})?", re.IGNORECASE)

Archive = Callable[[str | None], Sequence[Original]]
"""Gives what has left the request: one ref's text, or with None all of them."""
Opener = Callable[[Original], Original]
"""Gives an original with the text that is inside its files."""


def recall(
    arguments: Any,
    steps: Sequence[Step],
    shown: str,
    tokens: int,
    archive: Archive,
    near: search.Near | None = None,
    opened: Opener = lambda original: original,
) -> Answer:
    """`shown` is the text of the prompt, and `tokens` about the most that the answer may take."""
    fields = arguments if isinstance(arguments, dict) else {}
    ref, numbers, lines, pattern, query = (
        "" if fields.get(name) is None else str(fields[name]) for name in SCHEMA["properties"]
    )
    ref = ref.strip(" \n[]()`\"'.…")
    if _STEP_AS_REF.fullmatch(ref):
        ref, numbers = "", ref
    wanted_lines, wanted_steps = _range_in(lines), _range_in(numbers)
    if (lines and wanted_lines is None) or (numbers and wanted_steps is None):
        return Answer(f"Give `{'steps' if numbers else 'lines'}` as a range, such as 120-180.")

    originals = originals_of(steps)
    if ref:
        if not (scope := _named(ref, originals, archive)):
            return Answer(GONE)
        if not (pattern or query):
            whole = wanted_lines is None
            return _read(scope[0] if whole else opened(scope[0]), wanted_lines, tokens)
    elif wanted_steps is not None:
        scope = [original for original in _searchable(originals) if original.step in wanted_steps]
        if not (pattern or query):
            return Answer(_replayed(scope, steps[-1].number, min(tokens, STEPS_TOKENS)))
    elif pattern or query:
        by_ref = {original.ref: original for original in (*archive(None), *originals)}
        scope = _searchable(list(by_ref.values()))[::-1]
    else:
        return Answer(USAGE)

    scope, room = [*map(opened, scope)], min(tokens, SEARCH_TOKENS)
    try:
        if pattern:
            return Answer(search.listed(search.grepped(scope, pattern, wanted_lines), shown, room))
        hits = search.ranked(scope, query, near)
        return Answer(search.listed(hits, shown, room, search.QUERY_PAGES))
    except (TimeoutError, MemoryError):
        return Answer("That pattern takes too long to match. Try a simpler one.")


def _range_in(text: str) -> range | None:
    if not (bounds := _RANGE.fullmatch(text[:40])):
        return None
    last = bounds[3] or (LAST if bounds[2] else bounds[1])
    return range(int(bounds[1]), int(last) + 1)


def _named(ref: str, originals: Sequence[Original], archive: Archive) -> Sequence[Original]:
    ref = REF_PREFIX + ref.removeprefix(REF_PREFIX)
    # A label that quotes a ref may have been cut short in the middle of it.
    found = [o for o in originals if len(ref) >= SHORTEST_REF and o.ref.startswith(ref)]
    return found or archive(ref)


def _searchable(originals: Sequence[Original]) -> list[Original]:
    """Recalled text is a copy of something else. System text never leaves, and a stored answer
    must not outlast a change to it."""
    return [
        original
        for original in originals
        if not (piece := original.piece)
        or not (piece.action.source is Source.RECALL or piece.voice is Voice.SYSTEM)
    ]


def _read(original: Original, wanted: range | None, tokens: int) -> Answer:
    lines, first = original.lines, original.first_line
    start, end = 0, len(lines)
    if wanted is not None:
        start, end = max(wanted.start - first, 0), min(wanted.stop - first, end)
        if start >= end:
            return Answer(
                f"{original.heading}\nIt has {lines_named(first, first + len(lines) - 1)}."
            )
    text, more = original.text if wanted is None else original.between(start, end)[0], ""
    if (size := count_tokens(text)) > tokens:
        room, stop = len(text) * tokens // size - len(lines[start]), start + 1
        while stop < end and (room := room - len(lines[stop])) >= 0:
            stop += 1
        text, stop = original.between(start, stop)
        if stop < end:
            more = (
                f"\n[cut for size: ask for {lines_named(first + stop, first + end - 1)}, or grep]"
            )
    # With nothing to warn of, the answer is the original and not a character more.
    heading = original.heading + "\n" if original.caveat or not text.strip() else ""
    return Answer(
        heading + text + more, original.media if wanted is None else (), original.attached
    )


def _replayed(scope: Sequence[Original], newest: int, tokens: int) -> str:
    """Each call and then its result. If they do not all fit, the longest show only their ends."""
    by_piece = {original.piece: original for original in scope}
    texts = [
        each
        for original in scope
        if original.piece and original.piece.voice in (Voice.REPLY, Voice.CALL, Voice.ATTACHMENT)
        for each in (original, by_piece.get(original.result))
        if each
    ]
    if not texts:
        return f"Those steps made no calls. This conversation has steps 1-{newest}."
    fitting, left_out = texts[: tokens // LEAST_SHARE // 2], texts[tokens // LEAST_SHARE // 2 :]
    sizes = [count_tokens(original.text) for original in fitting]
    share = _fair_share(sizes, tokens - LEAST_SHARE * len(fitting))
    parts = []
    for original, size in zip(fitting, sizes, strict=True):
        text = original.text
        parts.append(
            original.heading
            + ("\n" + text if size <= share else clipped(text, len(text) * share // size))
        )
    if left_out:
        parts.append(f"[cut for size: ask for steps {left_out[0].step}-{left_out[-1].step}]")
    return "\n".join(parts)


def _fair_share(sizes: Sequence[int], room: int) -> int:
    """The most that any one may take, if smaller ones take all that they need."""
    for taken, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - taken) > room:
            return room // (len(sizes) - taken)
        room -= size
    return max(sizes, default=0)
