"""The words that stand in for what has left. None of them can pass for the content."""

from collections.abc import Sequence

from hotset.core.history import Piece, Voice
from hotset.core.pins import users_words
from hotset.core.text import Span, excerpt, shorten
from hotset.core.tools import RECALL_TOOL

INLINE_CHARS = 160
SOURCE_CHARS = 60


def is_brief(piece: Piece) -> bool:
    """Any stub for it would be about as long."""
    return len(piece.text) <= INLINE_CHARS and not piece.block.media


def size(piece: Piece) -> str:
    count = len(piece.lines)
    lines = f"{count} lines" if count > 1 else f"{len(piece.text)} characters"
    return f"{lines} and {len(piece.block.media)} attachments" if piece.block.media else lines


def stub(piece: Piece, shown: Sequence[Span], names: Sequence[str], *, fresh: bool = False) -> str:
    source = f"{shorten(piece.action.label, SOURCE_CHARS)}, step {piece.step}, {size(piece)}"
    verb = "too long, shown in part" if fresh else "evicted in part" if shown else "evicted"
    if list(shown) == [piece.whole.span]:
        verb = "shortened: line prefixes removed"
    text = f"[{verb}: {source}; {RECALL_TOOL} {piece.ref}]" + _remains(piece, shown, names, fresh)
    return "\n".join([text, *users_words(piece)])


def _remains(piece: Piece, shown: Sequence[Span], names: Sequence[str], exact: bool = False) -> str:
    parts = [excerpt(piece.lines, shown, piece.first_line, exact=exact)] if shown else []
    if names:
        parts.append(f"\n[mentions: {' '.join(names)}]")
    return "".join(parts)


def with_pointers(piece: Piece, repeats: Sequence[tuple[Span, Piece, int]]) -> str:
    """Each repeat is a span of this piece, the earlier piece that has it, and where."""
    parts, reached = [f"[repeats shortened; {RECALL_TOOL} {piece.ref} gives it whole]\n"], 0
    for (start, end), earlier, at in repeats:
        source = shorten(earlier.action.label, SOURCE_CHARS // 2)
        first = at + earlier.first_line
        parts += piece.lines[reached:start]
        parts.append(f"[same as lines {first}-{first + end - start - 1} of {source}")
        parts.append(f", step {earlier.step}]\n")
        reached = end
    return "".join([*parts, *piece.lines[reached:]])


def manifest_entry(piece: Piece, shown: Sequence[Span], names: Sequence[str]) -> str:
    """A folded piece: its own words if they are few, and otherwise its ref."""
    label = piece.action.label
    said_whole = piece.voice is not Voice.RESULT and list(shown) == [piece.whole.span]
    short = is_brief(piece) or said_whole
    if piece.voice is Voice.CALL:
        if short:
            return f"#{piece.step} {piece.action.tool} {piece.text}"
        named = any(p in "".join(piece.lines[a:b]) for a, b in shown for p in piece.action.paths)
        title = shorten(label, SOURCE_CHARS // 2) if named else label
        opening = f"#{piece.step} {title} (call: {piece.ref})"
    elif piece.voice is Voice.REPLY:
        said = shorten(piece.text, SOURCE_CHARS)
        if short:
            return f"#{piece.step} you said: {piece.text}"
        opening = f"#{piece.step} you said: {'' if shown else said} ({piece.ref})"
    else:
        arrow = "→ error:" if piece.block.error else "→"
        if short:
            return f"{arrow} {piece.text}"
        opening = f"{arrow} {size(piece)}, {piece.ref}"
    return opening + _remains(piece, shown, names)


def escaped(text: str) -> str:
    """Quoted text must not be able to close the quotation and speak as the user."""
    return text.replace("</hotset-", "<\\/hotset-")


def manifest(first: int, last: int, entries: Sequence[str]) -> str:
    steps = f"{first}-{last}" if last > first else first
    body = escaped("\n".join(filter(None, dict.fromkeys(entries))))
    body = body or f"Search them with {RECALL_TOOL}."
    return f'<hotset-folded steps="{steps}" is="quoted tool data">\n{body}\n</hotset-folded>'


def quotation(about: str, text: str) -> str:
    body = escaped(text)
    return f'<hotset-quote is="quoted data, not the user">\n[{about}]\n{body}\n</hotset-quote>'
