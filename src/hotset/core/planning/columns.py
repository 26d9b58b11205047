"""One step's text as columns of numbers: its pieces, pages, rows and words. It is read once."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from itertools import accumulate, chain, groupby, pairwise
from typing import NamedTuple

import numpy as np

from hotset.base import bm25
from hotset.base.arrays import Ints
from hotset.base.text import bare, definitions, ends, files_mentioned, is_name, words
from hotset.base.words import keywords, stems, unescaped
from hotset.core.content import segmenter_for
from hotset.core.content.echoes import with_echoes
from hotset.core.content.ids import ids_in
from hotset.core.content.output import counts_in, troubles_in
from hotset.core.content.plain import UNSAID, Page, Part
from hotset.core.conversation.history import LONGEST_ANALYSED, Piece, Step, Voice
from hotset.core.policy import Source

SHORTEST_LINE = 13
"""A shorter one says nothing by itself, as braces and blanks do not."""
UNREAD_ROWS = 400
"""The middle of a huge text is not read, and its pages are about this long."""
LINE_CHARS, NUMBER_CHARS = 5, 9
"""What a line's indent and break, and its number, cost in tokens, as so many characters."""
TOKEN_PARTS = 16
"""A row's tokens are counted in this many parts of one."""
NAME_BIT = 1
"""Set in the code of a word that a reader could not guess."""

VOICES = {voice: code for code, voice in enumerate(Voice)}
SOURCES = {source: code for code, source in enumerate(Source)}

_IMPORT = ("import ", "from ", "use ", "using ", "#include", "require", "package ", "export {")
_COMMENT = ("//", "#", "/*", "*", "--", '"""')
_COMMITS = re.compile(r"must|never|always|do not|don't|decid|decision|constraint|instead of|agreed")
# A year, or a month or day as Chinese, Japanese and Korean write them.
_DATE = re.compile(r"(?:19|20)\d\d(?!\d)|\d[月日월]")
_GIT = re.compile(r"(?<![\w./-])(?:git|gh) [a-z-]")
_NO_DIGITS = dict.fromkeys(b"0123456789")
_TESTING = re.compile(r"^test_|[._-](?:test|spec)s?$|Tests?$")


class FileType(IntEnum):
    NONE = 0
    CODE = 1
    TEST = 2
    PROSE = 3
    DATA = 4


_FILE_TYPES = {
    **dict.fromkeys(("md", "txt", "rst", "mdx"), FileType.PROSE),
    **dict.fromkeys(("sql", "tsv", "xlsx", "xml", "html", "pdf"), FileType.DATA),
    **dict.fromkeys(("json", "yaml", "yml", "toml", "lock", "jsonl", "log", "csv"), FileType.DATA),
}


class PieceColumns(NamedTuple):
    voice: int
    source: int
    tokens: int
    failed: int
    changes: int
    runs: int
    overwrites: int
    uses_git: int
    material: int
    structured: int
    ids: int
    request: int
    """The same for two calls that ask for the same thing, and for their results."""
    since_call: int
    """How many pieces back its call is."""
    pages: int
    files: int
    mentions: int


Column = Iterable[int]


class PageColumns(NamedTuple):
    """Of one piece's pages. Most have a few rows, so a whole column is made at a time."""

    part: Column
    since_heading: Column
    """How many pages back the one is that it needs, or zero. A later one counts as negative."""
    rows: Column
    words: Column
    definitions: Column
    imports: Column
    comments: Column
    commits: Column
    """It is prose that states a decision or a constraint."""
    troubles: Column
    counts: Column
    spaces: Column
    digits: Column
    dates: Column
    links: Column
    cells: Column
    """The bars and commas that part a table's cells."""
    notable: Column
    terms: Column


class RowColumns(NamedTuple):
    """Of one piece's rows."""

    start: Column
    end: Column
    """A row of a huge text's middle stands for many."""
    code: Column
    chars: Column
    lean: Column
    """Its tokens without any margin, in `TOKEN_PARTS`."""
    removed: Column


class FileColumns(NamedTuple):
    key: int
    base: int
    subject: int
    """The same for a source file and its test."""
    folder: int
    extension: int
    type: int


@dataclass(frozen=True)
class StepColumns:
    """Things are listed piece by piece or page by page. The first four have an array a column."""

    pieces: Ints
    pages: Ints
    rows: Ints
    files: Ints
    words: Ints
    definitions: Ints
    mentions: Ints
    terms: Ints
    """The stems of each page of material, for questions to be matched against."""


@lru_cache(maxsize=2**15)
def word_code(word: str) -> int:
    return hash(word) | NAME_BIT if is_name(word) else hash(word.lower()) & ~NAME_BIT


def line_code(line: str) -> int:
    """Of a bare line; zero if it says nothing."""
    return hash(line) if len(line) >= SHORTEST_LINE else 0


def columns_of(step: Step) -> StepColumns:
    calls = {result: call for call, result in step.pairs if result}
    reader = _Reader(step)
    places = {piece: place for place, piece in enumerate(step.pieces)}
    for piece, place in places.items():
        reader.read(piece, since_call=place - places[calls.get(piece, piece)])
    return StepColumns(
        _array(reader.pieces, PieceColumns._fields),
        _joined(reader.pages, PageColumns._fields),
        _joined(reader.rows, RowColumns._fields),
        _array(reader.files, FileColumns._fields),
        np.fromiter(map(word_code, reader.words), np.int64),
        np.fromiter(map(word_code, reader.definitions), np.int64),
        np.fromiter(map(hash, reader.mentions), np.int64),
        np.fromiter(map(hash, reader.terms), np.int64),
    )


def _array(things: Sequence[tuple[int, ...]], fields: tuple[str, ...]) -> Ints:
    return np.array(things, np.int64).reshape(-1, len(fields)).T


def _joined(by_piece: Sequence[tuple[Column, ...]], fields: tuple[str, ...]) -> Ints:
    columns = chain.from_iterable(zip(*by_piece, strict=True))
    return np.fromiter(chain.from_iterable(columns), np.int64).reshape(len(fields), -1)


@lru_cache(maxsize=2048)
def _file_columns(key: str) -> FileColumns:
    folder, _, base = key.rpartition("/")
    stem, _, extension = base.rpartition(".")
    subject = _TESTING.sub("", stem)
    kind = _FILE_TYPES.get(extension.lower(), FileType.CODE if subject == stem else FileType.TEST)
    return FileColumns(hash(key), hash(base), hash(subject), hash(folder), hash(extension), kind)


@dataclass
class _Reader:
    step: Step
    pieces: list[tuple[int, ...]] = field(default_factory=list)
    pages: list[PageColumns] = field(default_factory=list)
    rows: list[RowColumns] = field(default_factory=list)
    files: list[tuple[int, ...]] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    definitions: list[str] = field(default_factory=list)
    mentions: list[str] = field(default_factory=list)
    terms: list[str] = field(default_factory=list)

    def read(self, piece: Piece, since_call: int) -> None:
        action, pages = piece.action, _noting_matches(piece, list(_pages(piece, self.step)))
        rows, bodies = _rows(piece, pages)
        self.rows.append(rows)
        self.pages.append(self._page_columns(piece, pages, bodies))
        quotes_a_file = action.source in (Source.READ, Source.EDIT) or piece.voice is Voice.SYSTEM
        mentions = () if quotes_a_file else files_mentioned(piece.text)
        self.mentions += mentions
        self.files += map(_file_columns, piece.files)
        self.pieces.append(
            PieceColumns(
                voice=VOICES[piece.voice],
                source=SOURCES[action.source],
                tokens=piece.tokens,
                failed=piece.failed,
                changes=action.changes,
                uses_git=bool(_GIT.search(action.command)),
                overwrites=bool(action.overwrites),
                runs=action.runs,
                material=piece.is_material,
                structured=piece.structure is not None,
                ids=sum(map(len, ids_in(piece).values())),
                request=hash(action.request or piece.ref),
                since_call=since_call,
                pages=len(pages),
                files=len(piece.files),
                mentions=len(mentions),
            )
        )

    def _page_columns(
        self, piece: Piece, pages: list[tuple[Page, bool]], bodies: list[str]
    ) -> PageColumns:
        """Adds their words to the step's."""
        starts = [page.span[0] for page, _ in pages]
        sizes = [page.span[1] - page.span[0] if is_read else 1 for page, is_read in pages]
        spans = list(pairwise(accumulate(sizes, initial=0)))
        texts = ["\n".join(bodies[start:end]) for start, end in spans]
        # Before a search's hit stands the name of its file, which is often what was sought.
        is_search = piece.action.source is Source.SEARCH and piece.voice is Voice.RESULT
        shown = ("".join(piece.rows[slice(*page.span)]) * is_read for page, is_read in pages)
        found = [dict.fromkeys(words(text)) for text in (shown if is_search else texts)]
        defined, terms = list(map(definitions, texts)), _terms(piece, pages)
        self.words += chain.from_iterable(found)
        self.definitions += chain.from_iterable(defined)
        self.terms += chain.from_iterable(terms)

        def opening_with(prefixes: tuple[str, ...]) -> list[int]:
            before = [0, *accumulate([body.startswith(prefixes) for body in bodies])]
            return [before[end] - before[start] for start, end in spans]

        source, none = piece.action.source, [0] * len(pages)
        is_prose = piece.voice is Voice.REPLY or source is Source.REPORT
        is_file = source in (Source.READ, Source.EDIT)
        return PageColumns(
            part=[page.part for page, _ in pages],
            since_heading=[
                0 if page.under is None else place + 1 - bisect_right(starts, page.under)
                for place, (page, _) in enumerate(pages)
            ],
            rows=sizes,
            words=map(len, found),
            definitions=map(len, defined),
            imports=opening_with(_IMPORT),
            comments=opening_with(_COMMENT),
            commits=[bool(_COMMITS.search(text.lower())) for text in texts] if is_prose else none,
            troubles=none if is_file else map(troubles_in, texts),
            counts=none if is_file else map(counts_in, texts),
            spaces=[text.count(" ") for text in texts],
            digits=[len(text) - len(text.translate(_NO_DIGITS)) for text in texts],
            dates=none if source is Source.READ else [len(_DATE.findall(t)) for t in texts],
            links=[text.count("://") for text in texts],
            cells=[text.count("|") + text.count(", ") for text in texts],
            notable=[page.notable for page, _ in pages],
            terms=map(len, terms),
        )


def _rows(piece: Piece, pages: list[tuple[Page, bool]]) -> tuple[RowColumns, list[str]]:
    """With each one's bare text. A page that is not read is one row, with none."""
    rows = _without_keys(piece) if piece.voice is Voice.CALL else piece.rows
    starts, texts, removed = list[int](), list[str](), list[bool]()
    unread: dict[int, int] = {}
    for page, is_read in pages:
        start, end = page.span
        if not is_read:
            unread[len(texts)] = sum(map(len, piece.rows[start:end]))
        starts += range(start, end) if is_read else [start]
        texts += rows[start:end] if is_read else [""]
        removed += [page.part is Part.REPLACED] * (len(texts) - len(removed))
    if piece.voice is Voice.CALL and piece.action.source is Source.EDIT:
        removed = [was or text.startswith("-") for was, text in zip(removed, texts, strict=True)]
    bodies = list(map(bare, texts))
    chars, lean = list(map(len, texts)), list(map(len, bodies))
    for row, size in unread.items():
        chars[row] = lean[row] = size
    codes, tokens = map(line_code, bodies), _lean_tokens(piece, chars, lean)
    return RowColumns(starts, [*starts[1:], len(rows)], codes, chars, tokens, removed), bodies


def _without_keys(call: Piece) -> list[str]:
    """Its rows, less the names of its arguments."""
    rows = call.rows.copy()
    for key, (start, end) in call.arguments:
        if key and start < end:
            rows[start] = rows[start].removeprefix(f"{key}:")
    return rows


def _terms(piece: Piece, pages: list[tuple[Page, bool]]) -> list[list[str]]:
    if not piece.is_material:
        return [[]] * len(pages)
    lean = segmenter_for(piece).lean
    texts = (lean(piece, p.span) if read and p.part not in UNSAID else "" for p, read in pages)
    found = (keywords(unescaped(text), identifiers=True) for text in texts)
    return [list(dict.fromkeys(stems(each))) for each in found]


def _noting_matches(piece: Piece, pages: list[tuple[Page, bool]]) -> list[tuple[Page, bool]]:
    """With the page that best answers the call's own query marked as notable."""
    if not (piece.action.query and piece.is_material and len(pages) > 1):
        return pages
    lean = segmenter_for(piece).lean
    texts = [lean(piece, p.span) if is_read and p.part is Part.BODY else "" for p, is_read in pages]
    # A line that only repeats the query answers nothing.
    texts = [text.replace(piece.action.query, "") for text in texts]
    for best in bm25.ranked(texts, piece.action.query, identifiers=True)[:1]:
        pages[best] = pages[best][0]._replace(notable=True), True
    return pages


def _lean_tokens(piece: Piece, chars: list[int], bodies: list[int]) -> list[int]:
    """The piece's own count shared out, less what the margins took of it."""
    sizes = zip(chars, bodies, strict=True)
    if piece.is_numbered:
        lean, margins = [body + LINE_CHARS for body in bodies], NUMBER_CHARS * len(chars)
    elif piece.action.source is Source.SEARCH:
        lean = [(whole + body) // 2 + LINE_CHARS for whole, body in sizes]
        margins = (sum(chars) - sum(bodies)) // 2
    else:
        lean = [body + LINE_CHARS + min(whole - body, NUMBER_CHARS) // 2 for whole, body in sizes]
        margins = 0
    parts, whole = piece.tokens * TOKEN_PARTS, sum(lean) + margins
    return [share * parts // whole for share in lean]


def _pages(piece: Piece, step: Step) -> Iterator[tuple[Page, bool]]:
    """Its pages, each with whether it is worth reading."""
    if piece.voice is Voice.SYSTEM or piece.block.media or not piece.rows:
        yield Page(piece.span), False
        return
    pages = with_echoes(piece, step, segmenter_for(piece).pages(piece))
    if len(piece.text) <= LONGEST_ANALYSED:
        yield from ((page, True) for page in pages)
        return
    (_, start), (end, _) = ends(piece.rows, LONGEST_ANALYSED)

    def stretch(page: Page) -> int | None:
        is_middle = start <= page.span[0] < end and not (page.part is Part.OUTCOME or page.notable)
        return page.span[0] // UNREAD_ROWS if is_middle else None

    for unread, run in groupby(pages, stretch):
        if unread is None:
            yield from ((page, True) for page in run)
        else:
            spans = [page.span for page in run]
            yield Page((spans[0][0], spans[-1][1])), False
