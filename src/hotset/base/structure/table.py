"""Finds the header and the rows of CSV, and of a table that a database or a program printed."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, takewhile, zip_longest

from hotset.base.structure.segments import (
    FEWEST_RECORDS,
    Segment,
    SegmentKind,
    Structure,
    footer,
    listed,
    longest_preamble,
    summary_of,
)

FEWEST_ROWS = 5
MOST_LINES_AROUND, MOST_LINES_ABOVE_RULED = 8, 40
"""A rule under its header makes a table sure enough to be sought in a longer text."""
SAMPLED_ROWS, WIDEST_ALIGNED = 100, 2_000
SPACES = "  "

Rows = Iterator[tuple[int, list[str]]]
"""The cells of each row, with how many lines have been read. A cell may have several."""

_LINE = re.compile(r"[^\n]+\n?|\n")
_RULE = re.compile(r"(?=\s*+\S)[-=+|: \t\u2500-\u257f]{3,}+\s*\Z")
# Not what would make a line of source code pass for a header, such as a viewer's arrow.
_NAME = re.compile(r"(?:\x1b\[[\d;]*m|[\w .%/#()*$?&\0\x80-\u2191\u2193-\U0010ffff-]){0,60}")
_NUMBER = re.compile(r"\d+")
_TOTAL = re.compile(r"\W*(?:grand )?(?:total|sum)\b", re.IGNORECASE)
_NULLS = ("", "-", "null", "none", "nan", "na", "n/a")
_GAP = re.compile(r"[ \xa0]{2,}")
_GOES_ON = re.compile(r"\+\| |^ [^|]*+\|.*\+\r?$")
_RECORD_RULE = re.compile(r"^(?:-\[ RECORD \d+ \]|\*{9,}+ \d+\. row \*)", re.MULTILINE)
_FIELD = re.compile(r"^([^|:\n]++)[|:](.*)", re.MULTILINE)
_COUNT = re.compile(r"^(?:\(\d+ rows\)|\d+ rows in set)", re.MULTILINE)


def read_table(text: str) -> Structure | None:
    # Each replacement keeps the length, and so the places of the rows.
    if text.count("\r") > text.count("\n") * 2:
        text = text.replace("\r\n", " \n").replace("\r", "\n")
    if text.count("\n") < FEWEST_ROWS:
        return None
    text = text.replace("┆", "│").replace("\\|", "  ").replace("\ufeff", " ", 1)
    lines, tried = _LINE.findall(text), set()
    for row, (line, below) in enumerate(pairwise(lines[:MOST_LINES_ABOVE_RULED])):
        is_ruled = bool(_RULE.match(below))
        if row >= MOST_LINES_AROUND and not is_ruled:
            continue
        for separator in ("\t", "|", "│", ",", ";", SPACES):
            # A join repeats names and a survey asks questions, so their place vouches for them.
            is_placed = is_ruled if separator in "|│" else not row and separator in ",;"
            if separator not in line.strip() or not _are_names(
                line, separator, is_placed=is_placed
            ):
                continue
            if (start := (_top(lines, row, separator), separator)) in tried:
                continue
            tried.add(start)
            for rows in _readings(lines[start[0] :], separator):
                if table := _table(text, lines, *start, rows):
                    return table
    return _expanded(text)


def _cells(line: str, separator: str) -> list[str]:
    return next(_rows([line], separator), (0, []))[1]


def _top(lines: Sequence[str], row: int, separator: str) -> int:
    """The first line of its table. A record can look more like a header than the header does."""
    width = len(_cells(lines[row], separator))
    for above in reversed(range(row)):
        if lines[above].strip() and not _RULE.match(lines[above]):
            cells = _cells(lines[above], separator)
            # A spreadsheet pads its title to the table's width.
            if len(cells) != width or sum(map(bool, cells)) < 2:
                break
            row = above
    return row


def _are_names(line: str, separator: str, *, is_placed: bool) -> bool:
    names = list(filter(None, _cells(line, separator)))
    checked = names[:1] if is_placed else names
    return (
        len(names) > 1
        and len(set(checked)) == len(checked)
        and all(map(_NAME.fullmatch, checked))
        and any(name[0].isalpha() for name in names)
        # Numbered lines of source have a tab too.
        and not names[0].isdigit()
    )


def _readings(lines: Sequence[str], separator: str) -> Iterator[Rows]:
    if separator == SPACES:
        yield _aligned(lines)
    yield _rows(lines, separator)
    if separator in "\t|│":
        yield _unquoted(lines, separator)


def _rows(lines: Sequence[str], separator: str) -> Rows:
    if separator == SPACES:
        yield from ((read, _GAP.split(line.strip())) for read, line in enumerate(lines, 1))
        return
    # Where quotes are seldom meant as such, a stray one must not swallow the rows below.
    strict = separator not in ",;"
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        yield from ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    except csv.Error:
        return


def _unquoted(lines: Sequence[str], separator: str) -> Rows:
    """A database quotes nothing. A bar is part of a cell unless the header has one above it."""
    bars = [at for at, char in enumerate(lines[0]) if char == separator]
    for read, line in enumerate(lines, 1):
        cells = line.split(separator)
        if len(cells) > len(bars) + 1 and all(line[at : at + 1] == separator for at in bars):
            cells = [line[left + 1 : right] for left, right in pairwise([-1, *bars, len(line)])]
        yield read, [cell.strip() for cell in cells]


def _aligned(lines: Sequence[str]) -> Rows:
    """By position, since cells may be empty or one space apart. It takes a rule or even lines."""
    if len(lines) <= FEWEST_ROWS or len(lines[0]) > WIDEST_ALIGNED:
        return
    bare = (line.rstrip("\r\n") for line in lines)
    if _RULE.match(lines[1]):
        block = list(takewhile(str.strip, bare))
        ink = lines[1]
    else:
        block = list(takewhile(lambda line: len(line) == len(lines[0].rstrip("\r\n")), bare))
        ink = "".join(map(max, zip_longest(*block[:SAMPLED_ROWS])))
    starts = [column.start() for column in re.finditer(r"\S+", ink[:WIDEST_ALIGNED])]
    columns = list(pairwise([0, *starts[1:], None]))
    for read, line in enumerate(block if len(columns) > 1 else (), 1):
        yield read, [line[left:right].strip() for left, right in columns]


def _table(text: str, lines: list[str], first: int, separator: str, rows: Rows) -> Structure | None:
    read, names = next(rows, (0, []))
    reached, width, is_ruled = first + read, 0, False
    # A data frame prints an index, which has no name.
    widths = (len(names), len(names) + (separator == SPACES))
    records: list[tuple[int, list[str]]] = []
    for read, cells in rows:
        line = lines[reached]
        if _RULE.match(line) and not (records and _is_row_of_dashes(cells)):
            # Above the first full rule are the columns' types.
            if len(records) == 1 and not is_ruled and " " not in line.strip():
                records.clear()
            is_ruled = is_ruled or line.lstrip()[:1] != "│"
        elif any(cells):
            width = width or len(cells)
            if len(cells) != width or width not in widths:
                break
            # psql ends a cell with a plus where the next line has more of it.
            above = lines[reached - 1]
            if not (is_ruled and _GOES_ON.search(above) and not _RULE.match(above)):
                records.append((reached, cells))
        reached = first + read
    starts = list(accumulate(map(len, lines), initial=0)) if len(records) >= FEWEST_ROWS else []
    if not starts or starts[reached] - starts[first] < len(text) / 2:
        return None
    # Rows that go on after the end are a ragged table's, and its count would be wrong.
    if sum(separator in line or not is_ruled for line in lines[reached:]) > MOST_LINES_AROUND:
        return None
    if _is_total(records[-1][1]) and not _is_total(records[-2][1]):
        reached = records.pop()[0]
    has_digits = [bool(_NUMBER.search(lines[line])) for line, _ in records]
    if not has_digits[0] and all(has_digits[1:]) and _has_units(records[0][1], records[1][1]):
        del records[0]  # It gives the columns' units, or the second line of their names.
    elif not is_ruled and _is_like(names, records[0][1]):
        records.insert(0, (first, names))
    segments = [
        Segment(0, SegmentKind.TEXT),
        Segment(starts[first], SegmentKind.HEADER),
        *listed([starts[line] for line, _ in records], starts[reached], [c for _, c in records]),
        footer(text, starts[reached]),
    ]
    return Structure(segments, len(text), summary_of(len(records)))


def _is_row_of_dashes(cells: Sequence[str]) -> bool:
    return set(cells) <= {"-", ""} and any(cells)


def _is_total(cells: Sequence[str]) -> bool:
    """A firm may have the word in its name, but then it fills its row."""
    label = _TOTAL.match(cells[0])
    return bool(label and (not all(cells) or not cells[0][label.end() :].strip(" :*")))


def _has_units(top: Sequence[str], record: Sequence[str]) -> bool:
    """Whether words stand above a record's numbers, where a record of its own would have none."""
    above = (cell for cell, below in zip(top, record, strict=True) if _NUMBER.search(below))
    return any(cell.lower() not in _NULLS for cell in above)


def _is_like(top: Sequence[str], record: Sequence[str]) -> bool:
    """Whether a table has no header. Years may name columns, but seldom the first."""
    shapes = [_NUMBER.sub("0", cells[0]) for cells in (top, record)]
    return "0" in shapes[0] and shapes[0] == shapes[1]


def _expanded(text: str) -> Structure | None:
    """A line for each field, as after psql's \\x and with mysql's \\G."""
    first = _RECORD_RULE.search(text, 0, longest_preamble(text))
    starts = [rule.start() for rule in _RECORD_RULE.finditer(text)] if first else []
    if len(starts) < FEWEST_RECORDS:
        return None
    end = count.start() if (count := _COUNT.search(text, starts[-1])) else len(text)
    records = [dict(_FIELD.findall(text, *span)) for span in pairwise([*starts, end])]
    segments = [Segment(0, SegmentKind.TEXT), *listed(starts, end, records), footer(text, end)]
    return Structure(segments, len(text), summary_of(len(records), list(records[0])))
