"""Finds the records of JSON and JSON Lines, however they are spaced."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from hotset.base.structure import quoted_page
from hotset.base.structure.markdown import read_markdown
from hotset.base.structure.segments import (
    FEWEST_RECORDS,
    LONGEST_RECORD,
    Segment,
    SegmentKind,
    Structure,
    longest_preamble,
    summary_of,
    unusual,
)
from hotset.base.structure.table import read_table
from hotset.base.text import Span

MANY_RECORDS = 10
DEEPEST = 10
"""Each level reads its text once more."""
MOST_BROKEN = 20
"""Values that fail to parse. Each failure reads all the text before it, to number its line."""
LONGEST_FRAME, FRAME_CHARS = 400, 600
"""Of one field beside a list, and of all of them together."""
LONGEST_CURSOR, FIRST_ERRORS = 2_000, 3

# The standard library's is the one that says where a value ends.
_decode = json.JSONDecoder(strict=False).raw_decode
_VALUE = r'(?=\[\s*+(?:[\[{"]|-?[\d.]++\s*+,)|\{\s*+")'
_OPENING = re.compile(rf'(?:^\ufeff?[ \t]*+|(?<=: )){_VALUE}|\A(?="[\[{{])', re.MULTILINE)
_AT_MARGIN = re.compile(rf"^{_VALUE}", re.MULTILINE)
_FOLLOWING = re.compile(r"[\s,]*+(?=[\[{])")
_BETWEEN = re.compile(r"[\s,:]*")
_TO_NEXT_ITEM = re.compile(r"[ \t]*,?(?:[ \t\r]*\n| *)")
_TITLE = re.compile(r"^(?:[-=]{2,9}|#{1,6}) [^\n]{1,200}+\s*+\Z", re.MULTILINE)
_ERRORS = re.compile(r"error|warning|failure", re.IGNORECASE)
_ABOUT_THE_LIST = re.compile(
    rf"{_ERRORS.pattern}|cursor|next|more|total|(?<!ac)count(?!r)|pag|meta|columns"
    r"|links|continu|scroll|lastevaluated",
    re.IGNORECASE,
)
_COLUMNS = ("columns", "column_names")
_ESCAPE = re.compile(r'\\\\(?:\\["\\])?|\\r\\n|\\["nt]')
_UNESCAPED = {'\\"': ' "', "\\n": " \n", "\\r\\n": "   \n", "\\t": " \t"}


class _Value(NamedTuple):
    parsed: Any
    start: int
    end: int


class _Shape(NamedTuple):
    """Lists of one shape are counted together."""

    fields: tuple[str, ...]
    """Of its first record."""
    name: str = ""
    """Of a list of plain values, which may be one column of a table."""


def read_json(text: str) -> Structure | None:
    """Other text may come before the JSON, after it, and between the lines of a log."""
    try:
        values = list(_outermost(text))
        if sum(end - start for _, start, end in values) < len(text) / 2:
            return None
        return _Reader(text).read(values)
    except (ValueError, RecursionError):
        return None


def _outermost(text: str) -> Iterator[_Value]:
    found, broken = _OPENING.search(text, 0, longest_preamble(text)), 0
    while found:
        try:
            parsed, end = _decode(text, found.end())
        except json.JSONDecodeError as error:
            if (broken := broken + 1) > MOST_BROKEN or error.pos - found.end() > LONGEST_RECORD:
                raise
            # What is indented may be a part of the broken value, and would pass for all of it.
            found = _AT_MARGIN.search(text, found.end() + 1)
        else:
            yield _Value(parsed, found.end(), end)
            found = _FOLLOWING.match(text, end) or _AT_MARGIN.search(text, end)


def _past(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


class _Reader:
    def __init__(self, text: str):
        self.text, self.segments = text, [Segment(0, SegmentKind.TEXT)]
        self._counts, self._chars, self._lists = (Counter[_Shape]() for _ in range(3))
        """The records in lists of each shape, their characters, and how many such lists."""
        self._quoted: Structure | None = None
        self._markup: list[Span] = []
        self._closings: list[int] = []
        self._frame_room = {True: FRAME_CHARS, False: FRAME_CHARS}
        """For the fields that are named as a cursor or an error is, and for the others."""
        self._header: int | None = None
        """The place of the latest header, while no record has followed it."""
        self._header_room = LONGEST_FRAME
        self._reached = 0

    def read(self, values: list[_Value]) -> Structure | None:
        lists = sum(end - start for parsed, start, end in values if _is_list_of_records(parsed))
        # A few lists are the answers to as many queries. Many are the lines of JSON Lines.
        are_answers = len(values) < MANY_RECORDS and lists >= len(self.text) / 2
        if len(values) >= FEWEST_RECORDS and not are_answers:
            for titled in self._under_each_title(values):
                self._records(titled, 0)
        else:
            for value in values:
                if value.end - value.start > LONGEST_FRAME or _is_list_of_records(value.parsed):
                    self._text_before(value.start)
                    self._large(value, 0, in_record=False)
        self.segments.append(Segment(self._reached, SegmentKind.TEXT))
        is_page = sum(end - start for start, end in self._markup) >= len(self.text) / 2
        if not (self._quoted or is_page or max(self._counts.values(), default=0) >= FEWEST_RECORDS):
            return None
        text_of, markup = (quoted_page.text_of, self._markup) if is_page else (None, [])
        summary = self._quoted.summary if self._quoted else self._summary()
        return Structure(self.segments, len(self.text), summary, text_of, markup, self._closings)

    def _summary(self) -> str:
        if max(self._counts.values(), default=0) < FEWEST_RECORDS:
            return ""
        shape = max(self._counts, key=lambda shape: self._chars[shape])
        # A short list inside one record says nothing of the whole.
        count, chars = self._counts[shape], self._chars[shape]
        is_list = count >= MANY_RECORDS or chars >= len(self.text) / 2
        return summary_of(count, shape.fields, self._lists[shape]) * is_list

    def _under_each_title(self, values: list[_Value]) -> Iterator[list[_Value]]:
        start = 0
        for number, (above, value) in enumerate(pairwise(values), 1):
            if _TITLE.search(self.text, above.end, value.start):
                yield values[start:number]
                start = number
        yield values[start:]

    def _add(self, end: int, kind: SegmentKind) -> None:
        """All from the last segment to there, with the comma and the line break that follow."""
        self.segments.append(Segment(self._reached, kind))
        self._reached = _past(_TO_NEXT_ITEM, self.text, end)

    def _text_before(self, at: int) -> None:
        """A script that prints several lists puts a title above each."""
        if self.text[self._reached : at].strip():
            self.segments.append(Segment(self._reached, SegmentKind.TEXT))
            if title := _TITLE.search(self.text, self._reached, at):
                self.segments.append(Segment(title.start(), SegmentKind.TITLE))
            self._reached = at

    def _takes_frame(self, end: int, *, named: bool) -> bool:
        size = end - self._reached
        fits = size <= min(LONGEST_FRAME, self._frame_room[named])
        self._frame_room[named] -= size * fits
        return fits

    def _open(self, at: int) -> None:
        """A header takes in the one above and a few plain fields, which say whose list it is."""
        if self._header is not None and at - self.segments[self._header].start <= self._header_room:
            self._reached = self.segments[self._header].start
            del self.segments[self._header :]
        self._header = len(self.segments)
        self._add(at, SegmentKind.HEADER)

    def _close(self, end: int, *, in_record: bool) -> None:
        self._header = None
        if self.segments[-1].kind is SegmentKind.FRAME:
            self._reached = _past(_TO_NEXT_ITEM, self.text, end)
        else:
            is_frame = not in_record and self._takes_frame(end, named=False)
            self._add(end, SegmentKind.FRAME if is_frame else SegmentKind.RECORD)
        self._closings.append(self._reached)

    def _large(self, value: _Value, depth: int, *, in_record: bool, name: str = "") -> None:
        parsed, start, end = value
        if isinstance(parsed, str):
            self._string(value, in_record=in_record)
        elif isinstance(parsed, dict | list) and depth < DEEPEST:
            self._open(start + 1)
            if isinstance(parsed, dict):
                self._fields(start + 1, depth + 1, in_record=in_record)
            elif in_record and all(isinstance(item, int | float) for item in parsed):
                self._add(end - 1, SegmentKind.TEXT)  # A vector's numbers are not records.
            else:
                self._header = None
                are_errors = not in_record and bool(_ERRORS.search(name))
                self._records(self._items(start + 1), depth + 1, name, are_errors=are_errors)
            self._close(end, in_record=in_record)
        else:
            self._add(end, SegmentKind.TEXT)

    def _string(self, value: _Value, *, in_record: bool) -> None:
        """It may hold a web page, or JSON or a table, which is read at the length that it has."""
        parsed, start, end = value
        quoted = self.text[start + 1 : end - 1]
        segments = quoted_page.segments_of(parsed, quoted, has_titles=not in_record)
        if segments:
            self._markup.append((start + 1, end - 1))
        if not segments and (inner := _quoted_records(quoted, among_prose=not in_record)):
            segments = [Segment(at, kind) for at, _, kind in inner.stretches()]
            self._closings += [start + 1 + at for at in (*inner.closings, inner.length)]
            if inner.length >= len(self.text) / 2:
                self._quoted = inner
        elif self._header is not None:
            # A passage of it is shown under its record's title and address.
            self._open(start + 1)
            self._header = None
        for at, kind in segments or [Segment(0, SegmentKind.TEXT)]:
            self.segments.append(Segment(start + 1 + at if at else self._reached, kind))
        self._reached = _past(_TO_NEXT_ITEM, self.text, end)

    def _items(self, at: int) -> Iterator[_Value]:
        while self.text[start := _past(_BETWEEN, self.text, at)] != "]":
            parsed, at = _decode(self.text, start)
            yield _Value(parsed, start, at)

    def _records(
        self, values: Iterable[_Value], depth: int, name: str = "", *, are_errors: bool = False
    ) -> None:
        places, chars = list[tuple[_Value, int | None]](), 0
        for value in values:
            chars += value.end - value.start
            if not depth:
                self._text_before(value.start)
            if are_errors and not places and self._takes_frame(value.end, named=True):
                places.append((value, None))
                self._add(value.end, SegmentKind.FRAME)
            elif value.end - value.start <= LONGEST_RECORD:
                places.append((value, len(self.segments)))
                self._add(value.end, SegmentKind.RECORD)
            else:
                places.append((value, None))
                before = self._chars.total()
                self._large(value, depth, in_record=True)
                chars -= self._chars.total() - before  # Those of the lists inside it.
        self._note(places, chars, name, FIRST_ERRORS * are_errors)

    def _fields(self, at: int, depth: int, *, in_record: bool) -> None:
        text, places = self.text, list[tuple[_Value, int | None]]()
        while text[at := _past(_BETWEEN, text, at)] != "}":
            name, at = _decode(text, at)
            parsed, end = _decode(text, at := _past(_BETWEEN, text, at))
            value, size = _Value(parsed, at, end), end - at
            is_id = name[-1:].isdigit()
            named = not (in_record or is_id) and bool(_ABOUT_THE_LIST.search(name))
            is_frame = named or not (in_record or isinstance(parsed, dict | list))
            if is_frame and self._takes_frame(end, named=named):
                self._add(end, SegmentKind.FRAME)
            elif _names_columns(name, parsed) and size <= LONGEST_CURSOR and not in_record:
                self._header_room = LONGEST_FRAME + size
                self._open(end)
            elif size > LONGEST_RECORD or (not in_record and self._is_bulk(parsed, size)):
                self._large(value, depth, in_record=in_record, name=name)
            elif named and size <= LONGEST_CURSOR:
                self._add(end, SegmentKind.UNUSUAL)
            else:
                if isinstance(parsed, dict):  # Records may be listed by their ids.
                    places.append((value, len(self.segments)))
                    self._header = None
                self._add(end, SegmentKind.RECORD)
            at = end
        # Unlike objects are the parts of one record.
        if places and _are_alike(places[0][0].parsed, places[-1][0].parsed):
            self._note(places, sum(value.end - value.start for value, _ in places))

    def _is_bulk(self, parsed: Any, size: int) -> bool:
        is_body = isinstance(parsed, str) and size >= len(self.text) / 2
        return size > LONGEST_FRAME and (is_body or _holds_a_list(parsed))

    def _note(
        self, places: list[tuple[_Value, int | None]], chars: int, name: str = "", errors: int = 0
    ) -> None:
        """Counts a list, and marks what stands out. A record with no place keeps its kind."""
        if not places:
            return
        records = [value.parsed for value, _ in places]
        fields = tuple(records[0]) if isinstance(records[0], dict) else ()
        shape = _Shape(fields, "" if isinstance(records[0], dict | list) else name)
        # A tool may put an object of its own below the rows that a script printed.
        rows = sum(isinstance(record, list) for record in records)
        self._counts[shape] += rows if rows > len(records) / 2 else len(records)
        self._lists[shape] += 1
        self._chars[shape] += chars
        for number in {*unusual(records), *range(min(errors, len(places)))}:
            if (place := places[number][1]) is not None:
                self.segments[place] = self.segments[place]._replace(kind=SegmentKind.UNUSUAL)


def _quoted_records(quoted: str, *, among_prose: bool) -> Structure | None:
    body = _ESCAPE.sub(lambda found: _UNESCAPED.get(found[0], "_" * len(found[0])), quoted)
    return read_json(body) or read_table(body) or (read_markdown(body) if among_prose else None)


def _are_alike(first: dict[str, Any], last: dict[str, Any]) -> bool:
    return len(first.keys() & last.keys()) * 2 > min(len(first), len(last))


def _names_columns(name: str, value: Any) -> bool:
    is_named = name.lower() in _COLUMNS and isinstance(value, list)
    return is_named and all(isinstance(item, str) for item in value)


def _is_list_of_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict | list) for item in value)


def _holds_a_list(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_a_list, value.values()))
    return isinstance(value, list) and len(value) >= FEWEST_RECORDS
