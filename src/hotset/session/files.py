"""Gives a recalled file whole if it fits, and else what is of most use: its text, or some pages."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.base.text import clipped
from hotset.base.tokens import count_tokens
from hotset.core.conversation.blocks import Answer
from hotset.session.reading import DOCUMENT_SECONDS, Reading, numbered
from hotset.wire import documents, media

NO_ROOM = (
    "[{} not given: no room beside what you have just recalled. Use that first. After another "
    "tool's result or the user's next message, recall this before anything else.]"
)
TOO_LARGE = (
    "[{} not given: too large for the room that this conversation has. "
    "Get the part that you need with another tool, or ask the user for it.]"
)
AS_TEXT = "[The file itself does not fit, so this is its text. `grep` and `query` search it.{}]"
BY_PAGES = ' To see pages as they look, give `lines` as "pages 3-5".'
SOME_PAGES = "[{} of {:,}{}]"
NO_SUCH_PAGE = "It has pages 1-{}."


@dataclass
class Space:
    """What the request can still take of files."""

    tokens: float
    bytes: float
    images: float
    scale: float = 1
    """How much dearer than the guess the provider has found documents to be."""

    def cost(self, file: Json) -> int:
        return round(media.tokens(file) * (1 if media.is_image(file) else self.scale))

    def take(self, file: Json) -> bool:
        tokens, length, image = self.cost(file), len(jsonio.dumps(file)), media.is_image(file)
        if tokens > self.tokens or length > self.bytes or image > self.images:
            return False
        self.tokens -= tokens
        self.bytes -= length
        self.images -= image
        return True


@dataclass
class Files:
    whole: Answer
    """The answer with all its files."""
    space: Space
    reading: Reading
    tokens: int
    """About the most that a text may take."""

    def fitted(self, as_text: Callable[[], Answer], *, is_first: bool) -> Answer:
        whole = self.whole
        given = list(takewhile(self.space.take, whole.media))
        if len(given) == len(whole.media):
            return whole
        if not given and self.has_text:
            hint = BY_PAGES if self.pdf else ""
            return Answer(f"{as_text().text.rstrip()}\n{AS_TEXT.format(hint)}")
        if not given and (part := self._as_they_look(slice(0, None))):
            return part
        which = f"Its files after the first {len(given)} are" if given else "The file is"
        why = (TOO_LARGE if is_first else NO_ROOM).format(which)
        return Answer(f"{whole.text.rstrip()}\n{why}", given, whole.attached)

    @property
    def has_text(self) -> bool:
        return any(map(self.reading.has_text, self.whole.media))

    @property
    def pdf(self) -> Json | None:
        return next(filter(media.is_pdf, self.whole.media), None)

    def pages(self, wanted: slice) -> Answer:
        """Of its first PDF, as many as fit. If not even one does, their text."""
        assert self.pdf
        if part := self._as_they_look(wanted):
            return part
        read = documents.pages_of(self.pdf, wanted, time.monotonic() + DOCUMENT_SECONDS)
        asked = range(read.total)[wanted]
        if read.total and not asked:
            return Answer(NO_SUCH_PAGE.format(read.total))
        if not set(read.pages) - {"", documents.UNREADABLE}:
            return Answer(TOO_LARGE.format("Those pages are"))
        room, texts = self.tokens, list[str]()
        for text in read.pages:
            if (size := count_tokens(text) + 8) > room and texts:
                break
            texts.append(text if size <= room else clipped(text, len(text) * room // size))
            room -= size
        heading = _heading(asked, len(texts), read.total, ", as text only")
        return Answer(f"{heading}\n{numbered(texts, asked.start + 1)}")

    def _as_they_look(self, wanted: slice) -> Answer | None:
        if not (self.pdf and (count := len(media.pdf_pages(self.pdf)))):
            return None
        asked = range(count)[wanted]
        fitting = min(len(asked), int(self.space.tokens * count / self.space.cost(self.pdf)))
        while fitting > 0:
            if not (part := documents.excerpt(self.pdf, slice(asked.start, asked.start + fitting))):
                break
            if self.space.take(part):
                return Answer(_heading(asked, fitting, count), [part], self.whole.attached)
            fitting //= 2
        return None


def _heading(asked: range, given: int, count: int, how: str = "") -> str:
    first, last = asked.start + 1, asked.start + given
    rest = f'. For more, give `lines` as "pages {last + 1}-{asked.stop}"' * (last < asked.stop)
    return SOME_PAGES.format(f"pages {first}-{last}", count, how + rest)
