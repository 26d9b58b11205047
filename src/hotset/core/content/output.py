"""What a tool gave back. Of a command's output, the rows that say how it came out are marked."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from hotset.base import bm25
from hotset.base.structure.markdown import is_table_row, table_headers
from hotset.base.text import Span, merge_spans, without_gutter
from hotset.core.content.plain import BRIEF_CHARS, Part, Segmenter
from hotset.core.conversation.history import Piece, Voice
from hotset.core.policy import Source

SCANNED_ROWS = 2_000
"""At each end of a long output."""
LONGEST_OUTCOME = 300
CLOSING_ROWS = 40
TALLY_ROWS, TALLY_CHARS = 3, 24
LONGEST_SEARCHED = 4_000_000
ASKED_SHARE, LEAST_SCORE = 0.6, 0.4
"""What a question's matches may take of a preview, and the least score beside the best one's."""
GAP_CHARS = 30

# What clients put before a command's output. The exit status is shown apart.
_HEADER = re.compile(
    r"(?:Chunk ID: \w+|Wall time: [\d.]+ seconds|Original token count: \d+|Output:"
    r"|(?:Process exited with|Exit) code:? -?\d+)\s*\Z"
)
# `re` skips quickly to a pattern's first letters, but not if it ignores case or has an anchor.
# So these are for text in lower case, and what opens a row is kept apart from what is within one.
_ERROR_OPENS = re.compile(
    r"\W{0,8}(?:error|fatal|panic|fail(?:ed|ure)?|conflict|exception|e {3})(?!\w)(?!\W*(?:0\b|=))"
    r"|\W{0,8}[\w.]+(?:error|exception): |\s*[✗✘\u00d7] "
    r"|\S+\.\w+[:(]\d+[:,]\d+\)?: "  # A compiler's or a linter's file:line:column.
)
_ERROR_WITHIN = re.compile(
    r": (?:fatal )?error\b|npm err|command not found|no such file|permission denied"
)
_ISSUED_OPENS = re.compile(
    r"\[[^\]]+ [0-9a-f]{7,}\] "  # A commit.
    r"|https?://\S+$"
    r"|\W{0,4}(?:\w+ ){0,2}(?:created|started|merged|submitted|published|deployed|switched to"
    r"|running (?:with|in)|success(?:fully)?)\b"
)
_ISSUED_WITHIN = re.compile(
    r"\.(?<=[0-9a-f]{7}\.)\.+[0-9a-f]{7,} +\S+ -> "  # A push.
    r"""|"id": ?["\d]|_id": ?["\d]"""
)
_TROUBLE = re.compile(
    r"error|fail|fatal|denied|not found|cannot|can't|could not|unable|invalid|unknown|timed out"
    r"|rejected|refused|unexpected|missing"
)
_STOPPED = re.compile(r"abort|cancel|interrupt|killed|terminated|timed out", re.IGNORECASE)
_COUNT = re.compile(
    r"\b\d+ (?:pass(?:ed|ing)?|fail(?:ed|ing|ures?)?|errors?|issues?|problems?|tests?)\b"
    r"|\b\d+ files? changed|^(?:ok|OK|PASS|FAIL)\b|^\s*Tests?(?: run)?:|test result:"
    r"|BUILD (?:SUCCESS|FAIL)|\b[Aa]ll (?:[\w-]{1,30} ){1,3}passed"
)
_TOTAL = re.compile(r"[^\W\d][\w ()/,.-]{8,70}[:\uff1a] ?[\d,.]+%?\s*")
"""As a script reports what it has found: "Rows written: 412"."""
_COUNT_WITHIN = re.compile(r" (?:(?<=\d )[a-z]|passed|result:|SUCCESS|FAIL)")
"""Every count has one of these, unless it opens its text. Few texts do."""


class Output(Segmenter):
    page_chars = 250

    def claims(self, piece: Piece) -> bool:
        return piece.voice is Voice.RESULT

    def lean_rows(self, piece: Piece) -> Sequence[str]:
        if not piece.is_numbered:
            return piece.rows
        return [without_gutter(row, piece.line_of(n)) for n, row in enumerate(piece.rows)]

    def lean(self, piece: Piece, span: Span) -> str:
        if not piece.is_numbered:
            return super().lean(piece, span)
        return "".join(without_gutter(piece.rows[n], piece.line_of(n)) for n in range(*span))

    def preview(self, piece: Piece, chars: float, question: str = "") -> tuple[Span, ...]:
        """Its two ends, and between them any first error or count, and what was asked about."""
        kept = [(row, row + 1) for row in outcome_rows(piece)]
        if sum(len(piece.rows[row]) for row, _ in kept) > chars / 2:
            kept = []
        if question and len(piece.text) <= LONGEST_SEARCHED:
            kept = merge_spans([*kept, *self.best_pages(piece, chars / 2, question, fill=False)])
        taken = sum(len(self.fresh(piece, span)) + GAP_CHARS for span in kept)
        return tuple(merge_spans([*super().preview(piece, max(chars - taken, 0)), *kept]))

    def best_pages(
        self, piece: Piece, chars: float, question: str, *, fill: bool
    ) -> tuple[Span, ...]:
        """Outcomes, notable pages and matches for the question. To `fill`, then the first pages."""
        pages = [page for page in self.pages(piece) if page.part is not Part.NOISE]
        texts = [self.fresh(piece, page.span) for page in pages]
        starting = {page.span[0]: number for number, page in enumerate(pages)}
        taken: set[int] = set()
        size = 0

        def take(numbers: Iterable[int], room: float, gap: int = GAP_CHARS) -> None:
            nonlocal size
            for number in numbers:
                under = pages[number].under
                new = {number, number if under is None else starting.get(under, number)}
                # A title that matches says where the answer is, and not what it is.
                if pages[number].part is Part.HEADING and gap and number + 1 < len(pages):
                    new.add(number + 1)
                new -= taken
                if size + (cost := sum(len(texts[n]) + gap for n in new)) <= room:
                    taken.update(new)
                    size += cost
                elif not gap and len(texts[number]) < chars / 4:
                    return

        scores = bm25.scores(texts, question, identifiers=True)
        least = max(scores, default=0) * LEAST_SCORE
        asked = sorted((n for n, s in enumerate(scores) if s > least), key=lambda n: -scores[n])
        take((n for n, page in enumerate(pages) if page.part is Part.OUTCOME), chars / 2)
        take(asked[:1], chars)
        take((n for n, page in enumerate(pages) if page.notable), chars)
        take(asked, chars * ASKED_SHARE if fill else chars)
        if fill:
            # Between the blocks of a web page there is markup, and so a mark for a gap.
            is_page = piece.structure and piece.structure.text_of
            take(range(len(pages)), chars, GAP_CHARS if is_page else 0)
        return tuple(merge_spans(pages[number].span for number in taken))

    def single_rows(self, piece: Piece, rows: Sequence[str]) -> dict[int, Part]:
        return (
            dict.fromkeys(self.headings(rows), Part.HEADING)
            | dict.fromkeys(outcome_rows(piece), Part.OUTCOME)
            | dict.fromkeys(header_rows(piece), Part.NOISE)
        )

    def headings(self, rows: Sequence[str]) -> list[int]:
        """A hunk of a diff would pass for another file's, and a table's row for another table's."""
        files = (number for number, row in enumerate(rows) if row.startswith("diff --git "))
        return sorted({*files, *table_headers(rows).values()})

    def encloses(self, heading: str, row: str) -> bool:
        return is_table_row(row) or not is_table_row(heading)

    def may_end_before(self, rows: Sequence[str], row: int) -> bool:
        """An indented row goes on from the one above it."""
        return not rows[row].startswith((" ", "\t")) or super().may_end_before(rows, row)


def header_rows(piece: Piece) -> list[int]:
    """The rows of a client's own header on a command's output, but for any that has news."""
    if not piece.action.runs:
        return []
    opening = piece.rows[:6]
    end = next((n + 1 for n, row in enumerate(opening) if row.rstrip() == "Output:"), 1)
    return [number for number, row in enumerate(opening[:end]) if _HEADER.match(row)]


def outcome_rows(piece: Piece) -> list[int]:
    """The first real error, the last counts, and an id that was issued. Of a brief result, all."""
    rows, action, header = piece.rows, piece.action, header_rows(piece)
    if action.source is Source.EDIT and not (action.runs or piece.failed):
        return []
    if len(piece.text) - sum(len(rows[number]) for number in header) <= BRIEF_CHARS:
        return [number for number, row in enumerate(rows) if number not in header and row.strip()]
    if not (piece.failed or action.changes) or action.source is Source.PLAN:
        return []
    scanned = sorted({*range(len(rows))[:SCANNED_ROWS], *range(len(rows))[-SCANNED_ROWS:]})
    said = [number for number in scanned if number not in header and rows[number].strip()]
    short = [number for number in said if len(rows[number]) <= LONGEST_OUTCOME]

    def first(test: Callable[[str], object], among: Iterable[int], most: int = 1) -> list[int]:
        return list(islice((n for n in among if test(rows[n][:LONGEST_OUTCOME])), most))

    if piece.failed:
        # Runners repeat the failure in a summary, and a traceback ends with its cause.
        test = _is_error if first(_is_error, said) else troubles_in
        errors = first(test, said) + first(test, reversed(said))
        errors = errors or (said[-1:] if action.runs else said[:1])
    else:
        errors = first(_is_error, short)
    ending, counts = first(_STOPPED.search, short[-1:]), first(counts_in, reversed(short), 2)
    # Some runners give each count a row of its own, above their total.
    above = (n for row in counts for n in range(max(row - TALLY_ROWS, 0), row))
    counts += first(counts_in, [n for n in above if len(rows[n]) <= TALLY_CHARS], TALLY_ROWS)
    if not (counts or piece.failed):
        counts = first(_TOTAL.fullmatch, reversed(short[-CLOSING_ROWS:]), 2)
    return sorted({*errors, *ending, *counts, *first(_issues_an_id, short)})


def troubles_in(text: str) -> int:
    return len(_TROUBLE.findall(text.lower()))


def counts_in(text: str) -> int:
    """How many times it says how many things passed, failed or changed."""
    return len(_COUNT.findall(text)) if _COUNT_WITHIN.search(text) or _COUNT.match(text) else 0


def _is_error(row: str) -> bool:
    row = row.lower()
    return bool(_ERROR_OPENS.match(row) or _ERROR_WITHIN.search(row))


def _issues_an_id(row: str) -> bool:
    row = row.lower()
    return bool(_ISSUED_OPENS.match(row) or _ISSUED_WITHIN.search(row))
