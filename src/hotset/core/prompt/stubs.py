"""The words that stand in for a result whose call is still in place.

None of them can pass for the content, and whatever is left out is marked.
"""

import re
from collections.abc import Sequence

from hotset.base.text import Span, clipped, shorten
from hotset.base.wording import counted, lines_named
from hotset.core.content import segmenter_for
from hotset.core.content.echoes import second_copy
from hotset.core.content.ids import ids_in
from hotset.core.content.output import header_rows
from hotset.core.content.plain import BRIEF_CHARS
from hotset.core.conversation.history import Piece
from hotset.core.conversation.pins import users_words
from hotset.core.conversation.tools import RECALL_TOOL
from hotset.core.policy import Source
from hotset.core.prompt.tidying import as_on_screen, is_screen

SOURCE_CHARS, OPENING_CHARS = 60, 40
GAP = "[…]"
FILES_LEFT_OUT = (
    "[Its attachments are too large to show. Recall gives what fits, `grep` and `query` search "
    'their text, and `lines` as "pages 1-3" gives pages of a PDF.]'
)
TEXT_OF_FILES = (
    "[This is only the text of attachments that are too large to show. To see a PDF's pages as "
    'they look, give `lines` as "pages 3-5" to'
)

_WORD = re.compile(r"\w")
_CLOSING_TAG = re.compile(r"<\s{0,9}/(\s{0,9}hotset-)", re.IGNORECASE)


def is_brief(piece: Piece) -> bool:
    """Any stub for it would be about as long."""
    return len(piece.text) <= BRIEF_CHARS and not piece.block.media


def size(piece: Piece) -> str:
    first, last = piece.first_line, piece.line_of(len(piece.rows) - 1) if piece.rows else 0
    lines = f"{last} lines" if last > 1 else f"{len(piece.text)} characters"
    # Records that a tool has given twice would be counted twice.
    if piece.structure and piece.structure.summary and not second_copy(piece.rows):
        lines = piece.structure.summary
    elif first > 1:
        lines = lines_named(first, last)
    if not piece.block.media:
        return lines
    return f"{lines} and " * bool(piece.text) + counted(len(piece.block.media), "attachment")


def status(result: Piece) -> str:
    """How its call came out, where the client or the tool has said."""
    code = "" if result.exit_status is None else f"exit {result.exit_status}"
    return ", ".join(filter(None, ["failed" if result.failed else "", code]))


def source(piece: Piece) -> str:
    """The tool and its subject. The start of a long path says less than its end."""
    if piece.files and piece.action.source in (Source.READ, Source.EDIT):
        return shorten(f"{piece.action.tool} {' '.join(piece.files[:3])}", 2 * SOURCE_CHARS)
    return shorten(piece.action.label, SOURCE_CHARS)


def stub(piece: Piece, shown: Sequence[Span], *, fresh: bool = False, stale: bool = False) -> str:
    """A heading with the way back, and the rows that stay. A `fresh` result's are exact."""
    verb = "too long, shown in part" if fresh else "evicted in part" if shown else "evicted"
    if fresh and piece.block.media:
        verb = verb if piece.text else "evicted"
    elif list(shown) == [piece.span]:
        verb = f"shortened: {'markup' if piece.structure else 'line prefixes'} removed"
    heading = _heading(verb, piece, stale=stale and bool(shown))
    text = excerpt(piece, shown, exact=fresh)
    files = FILES_LEFT_OUT * bool(fresh and piece.block.media)
    return _with_users_words([heading, text, ids_left_out(piece, text), files], piece)


def text_of_files(result: Piece, text: str, notes: Sequence[str]) -> str:
    """The notes come last, so that each line has the number that a recall gives it."""
    return "\n".join([text.rstrip("\n"), *notes, f"{TEXT_OF_FILES} {RECALL_TOOL} {result.ref}]"])


def is_text_of_files(piece: Piece) -> bool:
    return piece.text.rpartition("\n")[2].startswith(TEXT_OF_FILES)


def with_ref(piece: Piece, text: str) -> str:
    """A text that stands for the piece, and that names the way back if it is not the original."""
    if text is piece.text or piece.ref in text:
        return text
    return f"[shortened; {RECALL_TOOL} {piece.ref} gives it whole]\n{text}"


def ids_left_out(result: Piece, shown: str) -> str:
    missing = {field: [v for v in ids if v not in shown] for field, ids in ids_in(result).items()}
    listed = "; ".join(f"{field} {', '.join(ids)}" for field, ids in missing.items() if ids)
    return f"[… has {listed}]" if listed else ""


def clipping(piece: Piece, chars: int) -> str:
    """In place of a fresh result whose rows are too long to choose among."""
    heading = _heading("too long, shown in part", piece, stale=False)
    return _with_users_words([heading + clipped(piece.text, chars)], piece)


def short_answer(piece: Piece, chars: int) -> str:
    """The two ends of something that the model said."""
    ends = clipped(piece.text, chars).strip()
    return f"{ends}\n[shortened since; {RECALL_TOOL} {piece.ref} has the whole answer]"


def _heading(verb: str, piece: Piece, *, stale: bool) -> str:
    about = [source(piece), f"step {piece.step}", status(piece), size(piece)]
    about += ["edited since"] if stale else []
    return f"[{verb}: {', '.join(filter(None, about))}; {RECALL_TOOL} {piece.ref}]"


def _with_users_words(parts: Sequence[str], piece: Piece) -> str:
    text = "\n".join(filter(None, parts))
    return "\n".join([text, *(words for words in users_words(piece) if words not in text)])


def gaps(piece: Piece, shown: Sequence[Span], within: Span | None = None) -> list[Span | None]:
    """What is left out before each span, and after the last. None where that says nothing."""
    start, end = within or piece.span
    header = header_rows(piece)
    edges = [start, *(edge for span in shown for edge in span), end]
    return [
        (a, b) if any(piece.rows[n].strip() and n not in header for n in range(a, b)) else None
        for a, b in zip(edges[::2], edges[1::2], strict=True)
    ]


def excerpt(piece: Piece, shown: Sequence[Span], *, exact: bool = False) -> str:
    """The spans, with a mark for each gap. Beside a lone row, as in an outline, it is short."""
    segmenter, parts = segmenter_for(piece), []
    for gap, span in zip(gaps(piece, shown), [*shown, None], strict=True) if shown else ():
        beside = span or shown[-1]
        if gap and (exact or beside[1] - beside[0] > 1):
            parts.append(_numbered_gap(piece, gap))
        elif gap:
            parts.append(GAP)
        if span:
            text = (segmenter.fresh if exact else segmenter.lean)(piece, span)
            parts.append((as_on_screen(text) if is_screen(piece) else text).removesuffix("\n"))
    return "\n".join(parts)


def _numbered_gap(piece: Piece, gap: Span) -> str:
    start, end = gap
    within_a_line = start and not piece.rows[start - 1].endswith("\n")
    if within_a_line or (end < len(piece.rows) and not piece.rows[end - 1].endswith("\n")):
        return f"[… {sum(map(len, piece.rows[start:end])):,} characters]"
    return f"[… {lines_named(piece.line_of(start), piece.line_of(end - 1))}]"


def with_pointers(piece: Piece, repeats: Sequence[tuple[Span, Piece, int]]) -> str:
    """Each repeat is a span of this piece, the earlier piece that has it, and where."""
    parts, reached = [f"[repeats shortened; {RECALL_TOOL} {piece.ref} gives it whole]\n"], 0
    for (start, end), earlier, at in repeats:
        lines = lines_named(earlier.line_of(at), earlier.line_of(at + end - start - 1))
        parts += piece.rows[reached:start]
        # A model cannot count lines that have no numbers.
        opening = next((row.strip() for row in piece.rows[start:end] if _WORD.search(row)), "")
        where = f', from "{shorten(opening, OPENING_CHARS)}"' * (not earlier.is_numbered)
        parts.append(f"[same as {lines} of {source(earlier)}, step {earlier.step}{where}]\n")
        reached = end
    return "".join([*parts, *piece.rows[reached:]])


def escaped(text: str) -> str:
    """Quoted text must not be able to close its quotation, however a model would read the tag."""
    return _CLOSING_TAG.sub(r"<\\/\1", text)


def quotation(about: str, text: str) -> str:
    body = escaped(f"[{about}]\n{text}")
    return f'<hotset-quote is="quoted data, not the user">\n{body}\n</hotset-quote>'
