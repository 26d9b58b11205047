"""Reads inside an attached document, so that a recall can search it or give a part of it."""

import sys
import time
from base64 import b64encode
from collections.abc import Iterable, Sequence
from io import BytesIO
from itertools import takewhile
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple

from cachetools import LRUCache
from xxhash import xxh3_128_digest

from hotset.base.jsonio import Json
from hotset.wire import media

if TYPE_CHECKING:
    from pypdf import PageObject

PAGE_SECONDS = 2.0
LARGEST_PAGE = 2**20
"""Bytes of drawing commands. They are parsed in one go, which no time limit can stop."""
MOST_CHARS, KEPT_CHARS = 4_000_000, 32_000_000
UNREADABLE = "[its text cannot be read]"


class Text(NamedTuple):
    pages: Sequence[str]
    """Those read so far, from the first."""
    total: int

    @property
    def size(self) -> int:
        return sum(map(len, self.pages)) + 1_000

    @property
    def is_whole(self) -> bool:
        return len(self.pages) == self.total or self.size > MOST_CHARS


class Documents:
    """Reading a PDF is slow, so each call goes on from where the last had to stop."""

    def __init__(self) -> None:
        self._texts: LRUCache[bytes, Text] = LRUCache(KEPT_CHARS, lambda text: text.size)
        self._lock = Lock()

    def text(self, pdf: Json, until: float) -> Text:
        """`until` is on the monotonic clock."""
        key = xxh3_128_digest(media.encoded(pdf).encode(errors="replace"))
        with self._lock:
            known = self._texts.get(key) or Text([], -1)
        if known.is_whole or time.monotonic() > until:
            return known
        more = pages_of(pdf, range(len(known.pages) + 1, sys.maxsize), until)
        known = Text([*known.pages, *more.pages], more.total)
        with self._lock:
            self._texts[key] = known
        return known


def is_legible(page: str) -> bool:
    return page not in ("", UNREADABLE)


def pages_of(pdf: Json, numbers: Iterable[int], until: float) -> Text:
    """As many of those pages as there is time for. The numbers rise, and count from 1."""
    pages, texts, size = media.pdf_pages(pdf), list[str](), 0
    for number in takewhile(lambda number: number <= len(pages), numbers):
        texts.append(_text_of(pages, number - 1)[:MOST_CHARS])
        if (size := size + len(texts[-1])) > MOST_CHARS or time.monotonic() > until:
            break
    return Text(texts, len(pages))


def _text_of(pages: Sequence["PageObject"], index: int) -> str:
    until = time.thread_time() + PAGE_SECONDS

    def check(*_: object) -> None:
        if time.thread_time() > until:
            raise TimeoutError

    try:
        contents = pages[index].get_contents()
        if contents is not None and len(contents.get_data()) > LARGEST_PAGE:
            return UNREADABLE
        text = pages[index].extract_text(visitor_operand_before=check)
    except Exception:  # Readers fail on a damaged file in many ways.
        return UNREADABLE
    # A font's own codes can come out as lone surrogates, which a provider refuses.
    return text.encode(errors="replace").decode().strip()


def excerpt(pdf: Json, numbers: Iterable[int]) -> Json | None:
    """The same part with only those pages, if it can be made."""
    from pypdf import PdfWriter

    # A framework finds its own copy of such a file, and would send all of it.
    if "data" in pdf:
        return None
    try:
        writer, file, pages = PdfWriter(), BytesIO(), media.pdf_pages(pdf)
        for number in numbers:
            # A link would bring along the page that it leads to.
            writer.add_page(pages[number - 1], excluded_keys=["/B", "/Dest", "/A"])
        writer.write(file)
    except Exception:
        return None
    part: Json = _replaced(pdf, media.encoded(pdf), b64encode(file.getvalue()).decode())
    return part


def _replaced(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(inner, old, new) for key, inner in value.items()}
    return value.replace(old, new) if isinstance(value, str) else value
