"""Markdown and other prose. It is cut between paragraphs, and its titles are its outline."""

import re
from collections.abc import Iterable, Iterator, Sequence

from hotset.base.structure.markdown import is_table_row, table_headers
from hotset.core.content.output import Output
from hotset.core.content.plain import Page, Part
from hotset.core.conversation.history import Piece, Voice
from hotset.core.policy import Source

SUFFIXES = (".md", ".mdx", ".rst", ".txt")

_TITLE = re.compile(r"#{1,6} \S")
_WORD = re.compile(r"\w")
_ITEM = re.compile(r"[-*] |\d+\. ")


def titles_in(rows: Sequence[str]) -> list[int]:
    """The titles, and each row that opens a fence, without which code would pass for prose."""
    found, fenced = [], False
    for number, row in enumerate(rows):
        is_fence = row.lstrip().startswith("```")
        if not fenced and (is_fence or _TITLE.match(row)):
            found.append(number)
        fenced ^= is_fence
    return found


def outside_fences(pages: Iterable[Page], rows: Sequence[str]) -> Iterator[Page]:
    """The pages, with one that follows a closed fence put under the title above that fence."""
    title, fence_ends = None, 0
    for page in pages:
        start = page.span[0]
        if page.part is Part.HEADING and rows[start].lstrip().startswith("```"):
            closing = (n for n in range(start + 1, len(rows)) if rows[n].lstrip().startswith("```"))
            fence_ends = next(closing, len(rows))
        elif page.part is Part.HEADING and not is_table_row(rows[start]):
            title = start
        in_table = page.under is not None and is_table_row(rows[page.under])
        is_outside = page.part is Part.BODY and start > fence_ends and not in_table
        yield page._replace(under=title) if is_outside else page


def is_document(piece: Piece) -> bool:
    action = piece.action
    return action.source is Source.READ and any(p.endswith(SUFFIXES) for p in action.paths[:1])


class Prose(Output):
    page_chars = 400

    def claims(self, piece: Piece) -> bool:
        action = piece.action
        if piece.voice is not Voice.RESULT:
            return False
        return is_document(piece) or action.source in (Source.REPORT, Source.SKILL)

    def headings(self, rows: Sequence[str]) -> list[int]:
        return sorted({*titles_in(rows), *table_headers(rows).values()})

    def pages(self, piece: Piece) -> Iterator[Page]:
        return outside_fences(super().pages(piece), self.lean_rows(piece))

    def may_end_before(self, rows: Sequence[str], row: int) -> bool:
        above = rows[row - 1]
        if not _WORD.search(rows[row]):
            # A rule or a blank line would be a page that says nothing.
            return False
        return not above.strip() or not above.endswith("\n") or bool(_ITEM.match(rows[row]))
