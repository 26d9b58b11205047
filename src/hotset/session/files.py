"""Gives a recalled file whole if it fits, and else what is of most use: its text, or some pages."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.base.text import clipped
from hotset.base.tokens import count_tokens
from hotset.core.conversation.blocks import Answer
from hotset.session.reading import DOCUMENT_SECONDS, MOST_NAMED, Reading, numbered, why_closed
from hotset.session.selection import Selection, named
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
BY_PAGES = ' To see pages as they look, give `lines` as "{}pages 3-5".'
BY_FILES = '[No room for {} of {}. For one of them, or its text, give `lines` as "file {}".]'
ONLY_TEXT = "[{} not given: only text can be given here, and there is none.]"
NO_TEXT = "[{} no text that can be read.]"
NOT_PAGED = "Only a PDF has pages. Give `lines` as a range, such as 120-180."


@dataclass
class Space:
    """What the request can still take of files."""

    tokens: float
    bytes: float
    images: float
    scale: float = 1
    """How much dearer than the guess the provider has found documents to be."""
    measured: float | None = None
    """The same for these very files, if usage has corrected their guess."""

    def cost(self, file: Json) -> int:
        scale = self.measured or (1 if media.is_image(file) else self.scale)
        return round(media.tokens(file) * scale)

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
    refusal: str
    """What is said of a file that cannot be given."""

    def fitted(self, as_text: Callable[[], Answer], only: int | None = None) -> Answer:
        """Each file that fits, and the way to the others."""
        whole, files = self.whole, self._numbered(only)
        given = {number: file for number, file in files.items() if self.space.take(file)}
        left = [number for number in files if number not in given]
        text = f"[file {only} of {len(whole.media)}]" if only else whole.text
        if not left:
            return Answer(text, [*given.values()], whole.attached)
        rest = BY_FILES.format(named("file", left), len(whole.media), left[0])
        if given:
            return Answer(f"{text.rstrip()}\n{rest}", [*given.values()], whole.attached)
        pdfs = [number for number, file in files.items() if media.is_pdf(file)]
        if self.has_text(only):
            hint = BY_PAGES.format(self._prefix(pdfs[0])) if pdfs else ""
            return Answer(f"{as_text().text.rstrip()}\n{AS_TEXT.format(hint)}")
        if len(files) > 1:
            return Answer(f"{text.rstrip()}\n{rest}")
        count = len(media.pdf_pages(files[left[0]]))
        if part := self._as_they_look(left[0], range(1, count + 1), count):
            return part
        return Answer(f"{text.rstrip()}\n{self.refusal.format('The file is')}")

    def has_text(self, only: int | None) -> bool:
        return any(map(self.reading.has_text, self._numbered(only).values()))

    def without_text(self, only: int | None) -> Answer:
        """For a caller that may get only the text."""
        files = [*self._numbered(only).values()]
        # Nobody expects text of a screenshot, and its caption must come back exactly.
        if all(map(media.is_image, files)):
            return Answer(self.whole.text, files, self.whole.attached)
        note = NO_TEXT.format("Its files have" if files[1:] else "The file has")
        return Answer(f"{self.whole.text.rstrip()}\n{note}", files, self.whole.attached)

    def pages(self, wanted: Selection) -> Answer:
        """As many as fit, of the first PDF that has them. If not even one does, their text."""
        files = self._numbered(wanted.file)
        counts = ((number, len(media.pdf_pages(file))) for number, file in files.items())
        number, count = next((number, count) for number, count in counts if wanted.among(count))
        asked = wanted.among(count)
        if part := self._as_they_look(number, asked, count):
            return part
        read = documents.pages_of(files[number], asked, time.monotonic() + DOCUMENT_SECONDS)
        if not any(map(documents.is_legible, read.pages)):
            return Answer(self.refusal.format("Those pages are"))
        room, texts = self.tokens, list[str]()
        for text in read.pages:
            if (size := count_tokens(text) + 8) > room and texts:
                break
            texts.append(text if size <= room else clipped(text, len(text) * room // size))
            room -= size
        heading = self._heading(number, asked, len(texts), count, ", as text only")
        return Answer("".join([heading, "\n", *numbered(asked, texts)]))

    def why_none(self, wanted: Selection) -> str:
        """Empty if it has that file and any of those pages."""
        if not (files := self._numbered(wanted.file)):
            return f"It has {named('file', range(1, len(self.whole.media) + 1))}."
        said = []
        for number, file in files.items() if wanted.pages else ():
            if wanted.among(count := len(media.pdf_pages(file))):
                return ""
            subject = f"File {number}" if self._prefix(number) else "It"
            if count:
                said.append(f"{subject} has {named('page', range(1, count + 1))}.")
            elif not (media.is_image(file) or self.reading.has_text(file)):
                said.append(f"{subject} cannot be opened. {why_closed(file)}")
        return " ".join(said[:MOST_NAMED]) or NOT_PAGED * bool(wanted.pages)

    def _numbered(self, only: int | None) -> dict[int, Json]:
        return {n: file for n, file in enumerate(self.whole.media, 1) if only in (None, n)}

    def _prefix(self, number: int) -> str:
        return f"file {number}, " * (len(self.whole.media) > 1)

    def _as_they_look(self, number: int, asked: Sequence[int], count: int) -> Answer | None:
        pdf = self.whole.media[number - 1]
        fitting = min(len(asked), int(self.space.tokens * count / max(self.space.cost(pdf), 1)))
        while fitting > 0 and (part := documents.excerpt(pdf, asked[:fitting])):
            if self.space.take(part):
                heading = self._heading(number, asked, fitting, count)
                return Answer(heading, [part], self.whole.attached)
            fitting //= 2
        return None

    def _heading(
        self, number: int, asked: Sequence[int], given: int, count: int, how: str = ""
    ) -> str:
        prefix, rest = self._prefix(number), asked[given:]
        more = f'. For more, give `lines` as "{prefix}{named("page", rest, len(rest))}"' * bool(
            rest
        )
        return f"[{prefix}{named('page', asked[:given], given)} of {count:,}{how}{more}]"
