"""What one recall can make of things that are not plain text in the request."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count

from hotset.base.jsonio import Json
from hotset.base.text import split_lines
from hotset.base.wording import counted
from hotset.core.prompt import search
from hotset.core.prompt.originals import Original
from hotset.session.manager import Manager
from hotset.session.selection import ALL, Selection, named
from hotset.wire import documents, media

DOCUMENT_SECONDS = 4.0
ONLY_TEXT = "the text of {}, without pictures or layout"
UNREAD_PAGES = "[Some pages of documents have not been read yet. Ask again to reach them.]"
UNEMBEDDED = "[{:,} passages are searched only by keywords so far. A later query may find more.]"
NOT_READ = "[Not read: {}. {}]"
MOST_NAMED = 6

NO_TEXT = 'Scanned or blank pages have no text. To see some, give `lines` as "{}".'
BROKEN = "The PDF is damaged or needs a password."
ELSEWHERE = "The file is only named by an id or address. Recall its `ref` alone to get it."
OPAQUE = "Only PDFs and text files can be searched. Recall its `ref` alone to get it."
TOO_LONG = 'Searches stop before that. Give `lines` as "{}".'


def numbered(numbers: Iterable[int], pages: Iterable[str]) -> list[str]:
    return [f"[page {number}]\n{text}\n" for number, text in zip(numbers, pages, strict=False)]


def why_closed(file: Json) -> str:
    """For a file that has neither text nor pages."""
    if media.is_pdf(file):
        return BROKEN
    data = media.encoded(file)
    return OPAQUE if data and "://" not in data[:20] else ELSEWHERE


class Reading:
    def __init__(self, manager: Manager, shown: str):
        self._manager, self.shown = manager, shown
        self._until = time.monotonic() + DOCUMENT_SECONDS
        self.notes: set[str] = set()
        """What the model must know of a search that ran out of time."""
        self._unread: dict[str, dict[str, None]] = defaultdict(dict)
        """By the reason, what could not be read."""

    def take_warnings(self) -> list[str]:
        """Without these, "Nothing matches" would pass for a search of every file."""
        found = sorted(self.notes)
        for why, (*names,) in self._unread.items():
            more = [f"and {len(names) - MOST_NAMED:,} more"] * (len(names) > MOST_NAMED)
            found.append(NOT_READ.format("; ".join(names[:MOST_NAMED] + more), why))
        self.notes, self._unread = set(), defaultdict(dict)
        return found

    def near(self, query: str, texts: Sequence[str]) -> list[int]:
        if not (finder := self._manager.finder):
            return []
        lines = set(self.shown.splitlines())
        # There may not be time for all, and the model can read what is in sight for itself.
        order = sorted(range(len(texts)), key=lambda n: lines.issuperset(texts[n].splitlines()))
        found, unread = finder.nearest(query, [texts[n] for n in order], search.NEAREST)
        self.notes |= {UNEMBEDDED.format(unread)} if unread else set()
        return [order[n] for n in found]

    def opened(
        self, original: Original, wanted: Selection = ALL, *, is_named: bool = True
    ) -> Original:
        """With the text of its files after its own. A line has one number, whatever is `wanted`.

        Unless it `is_named`, nobody expects its pictures to be read.
        """
        parts = [(original.text + "\n", wanted is ALL)] if original.text else []
        own, pages = len(parts), 0
        for number, file in enumerate(original.media, 1):
            is_wanted, texts = wanted.file in (None, number), self._texts_in(file)
            which = f"file {number}" * (len(original.media) > 1)
            if is_wanted and (is_named or not (media.is_image(file) or media.is_audio(file))):
                for what, why in self._gaps(file, wanted, which, has_text=bool(texts)):
                    self._unread[why][" ".join(filter(None, [original.ref, what]))] = None
            if texts and which:
                parts.append((f"[{which}: {media.label(file)}]\n", is_wanted))
            taken = set(wanted.among(len(texts))) if is_wanted else set()
            parts += [(text, n in taken) for n, text in enumerate(texts, 1)]
            pages += len(taken) * media.is_pdf(file)
        if len(parts) == own and wanted is ALL:
            return original
        text = "".join(
            text if is_taken else "\n" * len(split_lines(text)) for text, is_taken in parts
        )
        kept = text if wanted is ALL else text.lstrip("\n")
        first = original.first_line + len(text) - len(kept)
        kept = kept if wanted is ALL else kept.rstrip("\n")
        note = ONLY_TEXT.format(counted(pages, "page")) * (pages > 0)
        caveat = "; ".join(filter(None, [original.caveat, note]))
        return replace(original, text=kept, first_line=first, caveat=caveat, piece=None)

    def has_text(self, file: Json) -> bool:
        return bool(self._texts_in(file))

    def _texts_in(self, file: Json) -> list[str]:
        """One for each page. A text file is one page."""
        if not media.is_pdf(file):
            return [text.removesuffix("\n") + "\n"] if (text := media.plain_text(file)) else []
        pages = self._manager.documents.text(file, self._until).pages
        return numbered(count(1), pages) if any(map(documents.is_legible, pages)) else []

    def _gaps(
        self, file: Json, wanted: Selection, which: str, *, has_text: bool
    ) -> Iterator[tuple[str, str]]:
        """What of a file has no text to give, and why."""
        read = self._manager.documents.text(file, 0) if media.is_pdf(file) else None
        if not (read and read.total):
            yield from [] if has_text else [(which, why_closed(file))]
            return
        numbers, reached = wanted.among(read.total), len(read.pages)
        blank = [n for n in numbers if n <= reached and not documents.is_legible(read.pages[n - 1])]
        beyond = [n for n in numbers if n > reached]
        if not read.is_whole:
            self.notes.add(UNREAD_PAGES)
        for missed, why in ((blank, NO_TEXT), (beyond if read.is_whole else [], TOO_LONG)):
            if missed:
                example = "file 2, pages 3-5" if which else "pages 3-5"
                yield f"{which} {named('page', missed)}".strip(), why.format(example)
