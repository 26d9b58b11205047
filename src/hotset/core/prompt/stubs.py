"""The words that stand in for what has left. None of them can pass for the content."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import partial

from hotset.base.text import Span, clipped, excerpt, merge_spans, shorten, within
from hotset.core.content import segmenter_for
from hotset.core.conversation.history import Piece, Voice
from hotset.core.conversation.pins import users_words
from hotset.core.conversation.tools import RECALL_TOOL, SUBJECT_KEYS
from hotset.core.policy import Source

INLINE_CHARS = 160
SOURCE_CHARS = 60
CALL_CHARS = 300
"""Less than this is a path and settings, or a command that a search finds."""

_PATCH_HEADING = re.compile(r"\*\*\* \w+ File: ")


def is_brief(piece: Piece) -> bool:
    """Any stub for it would be about as long."""
    return len(piece.text) <= INLINE_CHARS and not piece.block.media


def size(piece: Piece, stale: bool = False) -> str:
    count = len(piece.lines)
    lines = f"{count} lines" if count > 1 else f"{len(piece.text)} characters"
    if piece.first_line > 1:
        lines = f"lines {piece.first_line}-{piece.first_line + count - 1}"
    lines += f" and {len(piece.block.media)} attachments" if piece.block.media else ""
    return f"{lines}, edited since" if stale else lines


def source(piece: Piece) -> str:
    """The tool and its subject. The start of a long path says less than its end."""
    if piece.files and piece.action.source in (Source.READ, Source.EDIT):
        return shorten(f"{piece.action.tool} {' '.join(piece.files[:3])}", 2 * SOURCE_CHARS)
    return shorten(piece.action.label, SOURCE_CHARS)


def stub(
    piece: Piece,
    shown: Sequence[Span],
    names: Sequence[str],
    *,
    fresh: bool = False,
    stale: bool = False,
) -> str:
    about = f"{source(piece)}, step {piece.step}, {size(piece, stale and bool(shown))}"
    verb = "too long, shown in part" if fresh else "evicted in part" if shown else "evicted"
    if list(shown) == [piece.span]:
        verb = "shortened: line prefixes removed"
    text = f"[{verb}: {about}; {RECALL_TOOL} {piece.ref}]" + _remains(piece, shown, names, fresh)
    return _with_users_words(text, piece)


def clipping(piece: Piece, chars: int) -> str:
    """In place of a fresh result whose lines are too long to choose among."""
    about = f"{source(piece)}, step {piece.step}, {size(piece)}"
    heading = f"[too long, shown in part: {about}; {RECALL_TOOL} {piece.ref}]"
    return _with_users_words(heading + clipped(piece.text, chars), piece)


def _with_users_words(text: str, piece: Piece) -> str:
    return "\n".join([text, *(words for words in users_words(piece) if words not in text)])


def _remains(piece: Piece, shown: Sequence[Span], names: Sequence[str], exact: bool = False) -> str:
    lean = partial(segmenter_for(piece).lean, piece)
    parts = (
        [excerpt(piece.lines, shown, piece.first_line, None if exact else lean)] if shown else []
    )
    if names:
        parts.append(f"\n[mentions: {' '.join(names)}]")
    return "".join(parts)


def with_pointers(piece: Piece, repeats: Sequence[tuple[Span, Piece, int]]) -> str:
    """Each repeat is a span of this piece, the earlier piece that has it, and where."""
    parts, reached = [f"[repeats shortened; {RECALL_TOOL} {piece.ref} gives it whole]\n"], 0
    for (start, end), earlier, at in repeats:
        first = at + earlier.first_line
        parts += piece.lines[reached:start]
        parts.append(f"[same as lines {first}-{first + end - start - 1} of {source(earlier)}")
        parts.append(f", step {earlier.step}]\n")
        reached = end
    return "".join([*parts, *piece.lines[reached:]])


def manifest_entry(
    piece: Piece, shown: Sequence[Span], names: Sequence[str], *, stale: bool
) -> str:
    """A folded piece: what is kept of it, and its ref if the rest is worth asking for."""
    if piece.voice is Voice.CALL:
        return _call_entry(piece, shown) + _remains(piece, (), names)
    whole = list(shown) == [piece.span]
    if piece.voice is Voice.REPLY:
        opening = f"#{piece.step} you said:"
        return (
            f"{opening} {piece.text}"
            if whole
            else f"{opening} {piece.ref}{_remains(piece, shown, names)}"
        )
    arrow = "→ error:" if piece.block.error else "→"
    if not is_brief(piece):
        heading = f"{arrow} {size(piece, stale and bool(shown))}, {piece.ref}"
        return heading + _remains(piece, shown, names)
    if shown or piece.block.error:
        return f"{arrow} {piece.text}"
    return _remains(piece, (), names).lstrip()


def with_file_names(piece: Piece, spans: Sequence[Span]) -> list[Span]:
    """In a patch of several files, a hunk without its heading would pass for another file's."""
    lines = piece.lines if spans and len(piece.files) > 1 else ()
    headings = [n for n, line in enumerate(lines) if _PATCH_HEADING.match(line)]
    above = [headings[n - 1] for start, _ in spans if (n := bisect_right(headings, start))]
    return merge_spans([*spans, *((n, n + 1) for n in above)])


def _call_entry(piece: Piece, shown: Sequence[Span]) -> str:
    lines, action, shown = piece.lines, piece.action, with_file_names(piece, shown)
    # Half a subject, such as a command without its path, would not say what the call was about.
    complete = all(within(shown, span) for key, span in piece.arguments if key in SUBJECT_KEYS)
    subject, parts, left_out = "" if complete else source(piece), [], len(piece.text)
    for key, (start, end) in piece.arguments:
        if spans := within(shown, (start, end)):
            texts = ["".join(lines[a:b]) for a, b in spans]
            left_out -= sum(map(len, texts))
            text = f"{key}: …\n" * (spans[0][0] > start) + "…\n".join(texts)
            text = text + "…" if spans[-1][1] < end else text.removesuffix("\n")
            value = text.removeprefix(f"{key}: ")
            if key in SUBJECT_KEYS and not subject:
                subject = f"{action.tool} {value}"
            elif complete or key not in SUBJECT_KEYS or value not in subject:
                parts.append(text)
    ref = f" (call: {piece.ref})" if left_out > CALL_CHARS else ""
    return "\n".join([f"#{piece.step} {subject or source(piece)}{ref}", *parts])


def escaped(text: str) -> str:
    """Quoted text must not be able to close the quotation and speak as the user."""
    return text.replace("</hotset-", "<\\/hotset-")


def manifest(first: int, last: int, entries: Sequence[str]) -> str:
    steps = f"{first}-{last}" if last > first else first
    body = escaped("\n".join(filter(None, dict.fromkeys(entries))))
    if not body:
        return f'<hotset-folded steps="{steps}"/>'
    return f'<hotset-folded steps="{steps}" is="quoted tool data">\n{body}\n</hotset-folded>'


def quotation(about: str, text: str) -> str:
    body = escaped(f"[{about}]\n{text}")
    return f'<hotset-quote is="quoted data, not the user">\n{body}\n</hotset-quote>'
