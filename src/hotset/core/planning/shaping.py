"""Ways to shorten or correct one result."""

from collections.abc import Collection, Iterator, Sequence

from hotset.base.text import Span
from hotset.clients import CLIENTS
from hotset.core.content import segmenter_for
from hotset.core.content.prose import is_document
from hotset.core.conversation import files
from hotset.core.conversation.history import Piece
from hotset.core.conversation.pins import is_unchanged_notice
from hotset.core.policy import Source
from hotset.core.prompt import stubs
from hotset.core.prompt.decisions import Edit, State
from hotset.core.prompt.render import View

PAGING_GAIN = 100
SHORTEST_REPEAT = 300
LONGEST_COMPARED = 200_000
PROBE_STRIDE = 4
COMPARED_STEPS = 100
IN_VIEW_NOTICES = [client.in_view_notice for client in CLIENTS if client.in_view_notice]
FILE_IS_PARTIAL = "part of this file has left your context: read what you need"
QUOTED = (Source.READ, Source.OTHER)
REPETITIVE = (Source.COMMAND, Source.SEARCH)


def paged(piece: Piece, tokens: int, question: str) -> Edit | None:
    """The result cut to about that many tokens, unless that would make it no shorter."""
    chars = int(tokens * len(piece.text) / piece.tokens)
    # An agent reads a source file for what the task needs, which the user's words seldom name.
    is_source = piece.action.source is Source.READ and not is_document(piece)
    is_source = is_source and not stubs.is_text_of_files(piece)
    asked = "" if is_source and not piece.is_material else f"{question} {piece.action.query}"
    shown = segmenter_for(piece).preview(piece, chars, asked.strip())
    has_both_ends = shown and (shown[0][0], shown[-1][1]) == piece.span
    if (
        has_both_ends
        or (shown and piece.structure)
        or len(piece.text) <= chars
        or piece.block.media
    ):
        text = stubs.stub(piece, shown, fresh=True)
    else:
        text = stubs.clipping(piece, chars)
    if len(text) >= len(piece.text) and not piece.block.media:
        return None
    return Edit(piece.ref, State.PAGES, "too large for the budget", text, shown)


def without_repeats(piece: Piece, before: Sequence[View]) -> Edit | None:
    """Reads and tools unknown to us go in exactly, because an edit may quote them."""
    if piece.action.source not in REPETITIVE or piece.block.media or piece.block.citable:
        return None
    if not SHORTEST_REPEAT * 2 <= len(piece.text) <= LONGEST_COMPARED:
        return None
    probes = {line for line in piece.rows[::PROBE_STRIDE] if len(line) > 20}
    copies = [
        earlier
        for view in reversed(before[-COMPARED_STEPS:])
        if not view.folded
        for earlier in view.step.results
        if SHORTEST_REPEAT <= len(earlier.text) <= LONGEST_COMPARED
        and earlier.key not in view.plan.edits
        and not earlier.row_numbers.keys().isdisjoint(probes)
    ]
    repeats = list(_repeats(piece, copies[:8]))
    if not repeats:
        return None
    edges = [0, *(edge for span, _, _ in repeats for edge in span), len(piece.rows)]
    shown = tuple((a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b)
    borrows = tuple(dict.fromkeys(earlier.ref for _, earlier, _ in repeats))
    text = stubs.with_pointers(piece, repeats)
    if len(text) >= len(piece.text):
        return None
    return Edit(piece.ref, State.PAGES, "repeats an earlier result", text, shown, borrows=borrows)


def _repeats(piece: Piece, copies: Sequence[Piece]) -> Iterator[tuple[Span, Piece, int]]:
    lines, start = piece.rows, 0
    while copies and start < len(lines):
        longest, source = 0, (piece, 0)
        for copy in copies:
            at, length = copy.row_numbers.get(lines[start]), 0
            if at is not None:
                most = min(len(lines) - start, len(copy.rows) - at)
                while length < most and lines[start + length] == copy.rows[at + length]:
                    length += 1
                if length > longest:
                    longest, source = length, (copy, at)
        if sum(map(len, lines[start : start + longest])) >= SHORTEST_REPEAT:
            yield (start, start + longest), *source
        start += max(longest, 1)


def earlier_read(notice: Piece, before: Sequence[View]) -> tuple[View, Piece] | None:
    """The read that a client means when it answers "file unchanged since last read"."""
    if notice.action.source is not Source.READ or not is_unchanged_notice(notice):
        return None
    reads = [
        (view, piece)
        for view in reversed(before)
        for piece in view.step.results
        if piece.action.source is Source.READ
        and piece.files == notice.files
        and not (piece.block.error or is_unchanged_notice(piece))
    ]
    same = (read for read in reads if read[1].action.request == notice.action.request)
    return next(same, reads[0] if reads else None)


def corrected_notice(result: Piece, views: Sequence[View]) -> str | None:
    """An edit's result, if it tells the model that it has the file in view and that is not so."""
    notice = next((notice for notice in IN_VIEW_NOTICES if notice in result.text), None)
    if not notice or not result.changed_files:
        return None
    copies = files.copies_of(result.files[0], [view.step for view in views[: result.step + 1]])
    if all(views[copy.step].shows_whole(copy) for copy in copies):
        return None
    return result.text.replace(notice, FILE_IS_PARTIAL)


def lent_by(edit: Edit | None, changed: Collection[str]) -> bool:
    return edit is not None and any(ref in changed for ref in edit.borrows)
