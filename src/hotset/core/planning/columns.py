"""One step's text cut into pages, rows and words, as numbers. It is read once and remembered."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np

from hotset.base.arrays import Ints
from hotset.base.text import (
    Span,
    bare,
    definitions,
    ends,
    files_mentioned,
    is_name,
    words,
)
from hotset.core.content import segmenter_for
from hotset.core.conversation.history import LONGEST_ANALYSED, Piece, Step, Voice
from hotset.core.conversation.tools import SUBJECT_KEYS
from hotset.core.policy import Source

SHORTEST_LINE = 13
"""A shorter one says nothing by itself, as braces and blanks do not."""
UNREAD_PAGES = 40
"""The middle of a huge text is not read, and is cut into this many pages."""
LONGEST_SETTING = 200
LINE_CHARS, NUMBER_CHARS = 5, 9
"""What a line's indent and break, and its number, cost in tokens, as so many characters."""
PARTS = 16
"""A row's tokens are counted in this many parts of one."""

VOICES = {voice: code for code, voice in enumerate(Voice)}
SOURCES = {source: code for code, source in enumerate(Source)}

_IMPORT = ("import ", "from ", "use ", "using ", "#include", "require", "package ", "export {")
_COMMENT = ("//", "#", "/*", "*", "--", '"""')
_COMMITS = re.compile(r"must|never|always|do not|don't|decid|decision|constraint|instead of|agreed")
_TESTING = re.compile(r"^test_|[._-](?:test|spec)s?$|Tests?$")


class Argument(IntEnum):
    """What a page of a call holds."""

    NONE = 0
    SUBJECT = 1
    SETTING = 2
    REPLACED = 3
    BODY = 4


class Shape(IntFlag):
    """The low bits of a word's code. The next byte is its length."""

    NAME = 1
    SNAKE = 2
    CAPITAL = 4
    DIGITS = 8
    SERIAL = 16


class FileType(IntEnum):
    NONE = 0
    CODE = 1
    TEST = 2
    PROSE = 3
    DATA = 4


_FILE_TYPES = {
    **dict.fromkeys(("md", "txt", "rst", "mdx"), FileType.PROSE),
    **dict.fromkeys(("json", "yaml", "yml", "toml", "lock", "jsonl", "log", "csv"), FileType.DATA),
}


@lru_cache(maxsize=2**15)
def word_code(word: str) -> int:
    if not is_name(word):
        return hash(word.lower()) & ~0xFFFF
    digits = sum(map(str.isdigit, word))
    shape = 1 + 2 * ("_" in word) + 4 * word[0].isupper() + 8 * (digits > 0) + 16 * (digits > 3)
    return hash(word) & ~0xFFFF | len(word) << 8 | shape


def line_code(line: str) -> int:
    """Of a bare line; zero if it says nothing."""
    return hash(line) if len(line) >= SHORTEST_LINE else 0


@lru_cache(maxsize=2048)
def _file_codes(key: str) -> tuple[int, ...]:
    folder, _, base = key.rpartition("/")
    stem, _, extension = base.rpartition(".")
    subject = _TESTING.sub("", stem)
    kind = _FILE_TYPES.get(extension.lower(), FileType.CODE if subject == stem else FileType.TEST)
    return hash(key), hash(base), hash(subject), hash(folder), hash(extension), kind


@dataclass
class StepColumns:
    """Each array has a row for each thing, and lists them piece by piece or page by page."""

    pieces: Ints
    """Voice, source, tokens, error, exchange; then how many pages, files and mentions it has."""
    pages: Ints
    """Argument, imports, comments, commitment; then how many lines, rows, words, definitions."""
    rows: Ints
    """First line, the line after, code, characters, tokens when lean, removed by an edit."""
    files: Ints
    """The codes of its key, base name, subject, folder and extension, and its type."""
    words: Ints
    definitions: Ints
    mentions: Ints
    spellings: dict[int, str]
    """Each name by its code."""


def columns_of(step: Step) -> StepColumns:
    return _Reader().sheet(step)


@dataclass
class _Reader:
    pieces: list[tuple[int, ...]] = field(default_factory=list)
    pages: list[tuple[int, ...]] = field(default_factory=list)
    rows: list[Ints] = field(default_factory=lambda: [np.empty((0, 6), np.int64)])
    files: list[tuple[int, ...]] = field(default_factory=list)
    definitions: list[int] = field(default_factory=list)
    mentions: list[int] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)

    def sheet(self, step: Step) -> StepColumns:
        calls: dict[str, int] = {}
        for index, piece in enumerate(step.pieces):
            pages, source = len(self.pages), piece.action.source
            self._read(piece)
            quotes_a_file = source in (Source.READ, Source.EDIT) or piece.voice is Voice.SYSTEM
            mentions = () if quotes_a_file else files_mentioned(piece.text)
            self.mentions += map(hash, mentions)
            self.files += map(_file_codes, piece.files)
            back = index - calls.setdefault(
                piece.key.partition(" ")[2] if piece.action.tool else piece.key, index
            )
            not_made = source is Source.EDIT and piece.files and not piece.changed_files
            failed = piece.block.error or bool(piece.voice is Voice.RESULT and not_made)
            about = (VOICES[piece.voice], SOURCES[source], piece.tokens, failed, back)
            self.pieces.append((*about, len(self.pages) - pages, len(piece.files), len(mentions)))
        codes = list(map(word_code, self.texts))
        return StepColumns(
            np.array(self.pieces, np.int64).reshape(-1, 8),
            np.array(self.pages, np.int64).reshape(-1, 8),
            np.concatenate(self.rows),
            np.array(self.files, np.int64).reshape(-1, 6),
            np.array(codes, np.int64),
            np.array(self.definitions, np.int64),
            np.array(self.mentions, np.int64),
            {code: text for code, text in zip(codes, self.texts, strict=True) if code & 1},
        )

    def _read(self, piece: Piece) -> None:
        lines, source = piece.lines, piece.action.source
        rows: list[int] = []
        is_patch = piece.voice is Voice.CALL and source is Source.EDIT
        is_prose = piece.voice is Voice.REPLY or source is Source.REPORT
        for (start, end), argument, key in _pages(piece):
            text = "".join(lines[start:end])
            if key is None:
                rows += (start, end, 0, len(text), len(text), 0)
                self.pages.append((argument, 0, 0, 0, 0, 1, 0, 0))
                continue
            page = [lines[start].removeprefix(key), *lines[start + 1 : end]]
            imports = comments = 0
            for number, line in enumerate(page, start):
                body = bare(line)
                removed = argument is Argument.REPLACED or (is_patch and line.startswith("-"))
                rows += (number, number + 1, line_code(body), len(line), len(body), removed)
                imports += body.startswith(_IMPORT)
                comments += body.startswith(_COMMENT)
            found, defined = dict.fromkeys(words(text.removeprefix(key))), definitions(text)
            self.texts += found
            self.definitions += map(word_code, defined)
            distinct = len({*rows[6 * (start - end) + 2 :: 6]} - {0})
            commits = is_prose and bool(_COMMITS.search(text.lower()))
            self.pages.append(
                (
                    argument,
                    imports,
                    comments,
                    commits,
                    distinct,
                    end - start,
                    len(found),
                    len(defined),
                )
            )
        table = np.array(rows, np.int64).reshape(-1, 6)
        table[:, 4] = _lean_tokens(piece, table[:, 3], table[:, 4])
        self.rows.append(table)


def _lean_tokens(piece: Piece, chars: Ints, bodies: Ints) -> Ints:
    """The piece's own count shared out, less what the margins took of it."""
    lean = bodies + LINE_CHARS
    margins = NUMBER_CHARS * len(chars) if piece.is_numbered else 0
    if piece.action.source is Source.SEARCH and not margins:
        lean, margins = lean + (chars - bodies) // 2, int((chars - bodies).sum()) // 2
    return lean * (piece.tokens * PARTS) // (int(lean.sum()) + margins)


def _pages(piece: Piece) -> Iterator[tuple[Span, Argument, str | None]]:
    """With the argument's name if it opens the page, or None for a page that is not read."""
    lines, pages = piece.lines, partial(segmenter_for(piece).pages, piece)
    if piece.voice is Voice.SYSTEM or piece.block.media or not lines:
        yield piece.span, Argument.NONE, None
    elif len(piece.text) > LONGEST_ANALYSED:
        (_, start), (end, _) = ends(lines, LONGEST_ANALYSED)
        yield from ((span, Argument.NONE, "") for span in pages((0, start)))
        edges = [*range(start, end, (end - start) // UNREAD_PAGES + 1), end]
        yield from ((span, Argument.NONE, None) for span in pairwise(edges))
        yield from ((span, Argument.NONE, "") for span in pages((end, len(lines))))
    elif piece.voice is Voice.CALL:
        for key, (start, end) in piece.arguments:
            argument = _argument(key, end - start == 1 and len(lines[start]) < LONGEST_SETTING)
            for span in pages((start, end)):
                kind = Argument.SUBJECT if "File: " in lines[span[0]][:17] else argument
                yield span, kind, f"{key}: " if span[0] == start and key else ""
    else:
        yield from ((span, Argument.NONE, "") for span in pages(piece.span))


def _argument(key: str, short: bool) -> Argument:
    if key in SUBJECT_KEYS:
        return Argument.SUBJECT
    if key.startswith("old"):
        return Argument.REPLACED
    return Argument.SETTING if short and not key.startswith("new") else Argument.BODY
