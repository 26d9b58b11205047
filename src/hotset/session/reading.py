"""What one recall can make of things that are not plain text in the request."""

import re
import time
from collections.abc import Sequence
from dataclasses import replace

from hotset.base.jsonio import Json
from hotset.core.prompt import search
from hotset.core.prompt.originals import Original
from hotset.session.manager import Manager
from hotset.wire import documents, media

DOCUMENT_SECONDS = 4.0
ONLY_TEXT = "the text of its {:,} pages, without pictures or layout"
UNREAD_PAGES = "[Some pages of documents have not been read yet. Ask again to reach them.]"
UNEMBEDDED = "[{:,} passages are searched only by keywords so far. A later query may find more.]"

_PAGES = re.compile(r"(?i)\s*(?:pages?|pp?\.?)[\s:]*(\d{1,6})(?:\s*(-|\u2013|to)\s*(\d{1,6})?)?\s*")


def pages_in(lines: object) -> slice | None:
    """The indexes that a range such as "pages 3-5" names."""
    if not (found := _PAGES.fullmatch(str(lines)[:40])):
        return None
    last = found[3] or (None if found[2] else found[1])
    return slice(max(int(found[1]) - 1, 0), None if last is None else int(last))


def numbered(pages: Sequence[str], first: int = 1) -> str:
    return "".join(f"[page {number}]\n{text}\n" for number, text in enumerate(pages, first))


class Reading:
    def __init__(self, manager: Manager, shown: str):
        self._manager, self.shown = manager, shown
        self._until = time.monotonic() + DOCUMENT_SECONDS
        self.notes: set[str] = set()
        """What the model must know of a search that ran out of time."""

    def near(self, query: str, texts: Sequence[str]) -> list[int]:
        if not (finder := self._manager.finder):
            return []
        lines = set(self.shown.splitlines())
        # There may not be time for all, and the model can read what is in sight for itself.
        order = sorted(range(len(texts)), key=lambda n: lines.issuperset(texts[n].splitlines()))
        found, unread = finder.nearest(query, [texts[n] for n in order], search.NEAREST)
        self.notes |= {UNEMBEDDED.format(unread)} if unread else set()
        return [order[n] for n in found]

    def opened(self, original: Original) -> Original:
        """With the text of its files after its own."""
        found = [(text, count) for text, count in map(self._inside, original.media) if text]
        if not found:
            return original
        text = "\n".join(filter(None, [original.text, *(text for text, _ in found)]))
        pages = sum(count for _, count in found)
        caveat = "; ".join(filter(None, [original.caveat, ONLY_TEXT.format(pages) * (pages > 0)]))
        return replace(original, text=text, caveat=caveat, piece=None)

    def has_text(self, file: Json) -> bool:
        return bool(self._inside(file)[0])

    def _inside(self, file: Json) -> tuple[str, int]:
        if not media.is_pdf(file):
            return media.plain_text(file) or "", 0
        text = self._manager.documents.text(file, self._until)
        self.notes |= set() if text.is_whole else {UNREAD_PAGES}
        is_scan = not set(text.pages) - {"", documents.UNREADABLE}
        return "" if is_scan else numbered(text.pages), text.total
