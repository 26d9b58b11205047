"""Tells a web page's text from its markup."""

import html
import re

from hotset.base.structure.segments import (
    Segment,
    SegmentKind,
    Structure,
    longest_preamble,
    summary_of,
    unusual,
)
from hotset.base.text import split_row

SEGMENT_CHARS, LONG_BLOCK = 300, 1_500
FENCED_SHARE = 0.9

_OPENING = re.compile(
    r"(?:^\W{0,8}|(?<=\?>)|(?<=-->))<(?:!doctype html|html|head|body)\b",
    re.IGNORECASE | re.MULTILINE,
)
_FRAGMENT = re.compile(
    r"\s*<(?:div|table|section|article|main|ul|p|h[1-6]|style)[\s>]", re.IGNORECASE
)
# What is never closed runs to the end, so that no stretch is scanned twice.
_MARKUP = re.compile(
    r"(?P<hidden><(?P<element>script|style|svg(?![^<>]*/>))(?=[\s>]).*?"
    r"(?:</(?P=element)\s*>|(?P<open>\Z))|<!--.*?(?:-->|(?P<open_comment>\Z)))"
    r"""|<(?P<closes>/?)(?P<tag>[a-z!][\w:-]*+)(?:=\s*+"[^"<]*+"|=\s*+'[^'<]*+'|[^<>])*+>""",
    re.IGNORECASE | re.DOTALL,
)
_ELEMENT = re.compile(r"<(?!html\b)[a-z][\w:.-]*+[\s>]", re.IGNORECASE)
_TITLE = re.compile(r"title|h[1-6]")
_BLOCK = re.compile(
    r"title|h[1-6]|p|div|li|tr|br|hr|d[dt]|[uod]l|pre|table|section|article|blockquote|nav|main"
    r"|header|footer|body|option|aside|summary|caption|figcaption|button"
)
# Without these, 10<sup>6</sup> would read as 106, and a price that was struck out as the price.
_SIGNS = {"sup": ("^", ""), "del": ("~~", "~~"), "s": ("~~", "~~")}
_NAVIGATION = re.compile(
    r"""<nav[\s>]|<[^<>]*\s(?:role|id|class)=["'](?:nav(?:bar|igation)?|menu|sidebar)["']""",
    re.IGNORECASE,
)
_LINK = re.compile(r"""\shref=["']((?:&#|[^"'#\s]){1,200}+)["'#]""", re.IGNORECASE)
_CELL = re.compile(r"<t([dh])[\s>]", re.IGNORECASE)
_PRE = re.compile(r"<(/?)pre[\s>]", re.IGNORECASE)
_SPACES = re.compile(r"[ \t\r\xa0]+")
_KEPT_SPACE = "\ufdd0"
"""A noncharacter, which stands for a space of indentation while the others are squeezed."""


def read_html(text: str) -> Structure | None:
    """A whole document may follow a client's own lines. A part of one must be all of the text."""
    fragment = _FRAGMENT.match(text) if text.rstrip().endswith(">") else None
    if not (opening := fragment or _OPENING.search(text, 0, longest_preamble(text))):
        return None
    if not _opens_a_page(text, opening):
        return None
    reader = _Reader(text, opening.start())
    for found in _MARKUP.finditer(text, opening.start()):
        if found["open"] is not None or found["open_comment"] is not None:
            return None
        reader.take(found)
    return reader.finish()


def _opens_a_page(text: str, opening: re.Match[str]) -> bool:
    """Not if it is a field of XML that has the same name, or a sample among prose."""
    above = text[: opening.start()]
    if opening[0].lower().endswith(("head", "body")) and _ELEMENT.search(above):
        return False
    is_fenced = "```" in above or "```" in opening[0]
    return not (is_fenced and 0 < text.find("\n```", opening.end()) < len(text) * FENCED_SHARE)


class _Reader:
    def __init__(self, text: str, start: int):
        self.text, self.reached = text, start
        self.segments = [Segment(0, SegmentKind.TEXT), Segment(start, SegmentKind.RECORD)]
        self.said = 0
        """The characters of text in the last segment."""
        self.within = ""
        """The row or the listing that is open, which is cut only if it is very long."""
        self.tables: list[list[int]] = [[]]
        """The segments that are each table's rows."""
        self.closings: list[int] = []
        self.menus: list[range] = []
        self.menu_tag, self.menu_depth, self.menu_start = "", 0, 0

    def take(self, found: re.Match[str]) -> None:
        self._say(found.start())
        tag, closes, self.reached = (found["tag"] or "").lower(), found["closes"], found.end()
        self._follow_menu(found, tag)
        is_full = self.said >= (LONG_BLOCK if self.within else SEGMENT_CHARS)
        if found["hidden"]:
            # An icon or a comment does not end a sentence, a title or a row.
            if not (self.said or self.within) or len(found[0]) > LONG_BLOCK:
                kind = self.segments[-1].kind
                self._begin(found.start(), SegmentKind.MARKUP)
                self._begin(found.end(), kind)
        elif _TITLE.fullmatch(tag) and closes:
            self._begin(found.end())
        elif _TITLE.fullmatch(tag):
            self._begin(found.start(), SegmentKind.TITLE)
            self.within = ""
        elif tag in ("tr", "table"):
            self._in_table(found, tag)
        elif is_full and not closes and _BLOCK.fullmatch(tag):
            self._begin(found.start())
        if tag == "pre" and self.within != "tr":
            self.within = "" if closes else tag

    def finish(self) -> Structure:
        text, segments = self.text, self.segments
        self._say(len(text))
        self._begin(len(text), SegmentKind.TEXT)
        summaries = list(map(self._mark_rows, self.tables))
        hidden = {place for menu in self.menus for place in menu}
        # A page of little but menus is an index, and they are its text.
        if sum(s.kind is SegmentKind.RECORD for n, s in enumerate(segments) if n not in hidden) > 1:
            for place in hidden:
                self._mark(place, SegmentKind.MARKUP)
        markup = [(segments[1].start, len(text))]
        return Structure(segments, len(text), max(summaries), text_of, markup, self.closings)

    def _mark(self, place: int, kind: SegmentKind) -> None:
        self.segments[place] = self.segments[place]._replace(kind=kind)

    def _begin(self, at: int, kind: SegmentKind = SegmentKind.RECORD) -> None:
        # Tags with no text between them are markup too.
        if not self.said:
            self._mark(-1, SegmentKind.MARKUP)
        self.segments.append(Segment(at, kind))
        self.said = 0

    def _say(self, end: int) -> None:
        for row in split_row(self.text[self.reached : end]):
            if self.said > (LONG_BLOCK * 2 if self.within else SEGMENT_CHARS * 3):
                self._begin(self.reached)
            self.said += len(row.strip())
            self.reached += len(row)

    def _follow_menu(self, found: re.Match[str], tag: str) -> None:
        if self.menu_depth and tag == self.menu_tag:
            self.menu_depth += -1 if found["closes"] else 1
            if not self.menu_depth:
                self.menus.append(range(self.menu_start, len(self.segments)))
                self._begin(found.end())
        elif tag and not self.menu_depth and _NAVIGATION.match(found[0]):
            self._begin(found.start())
            self.menu_tag, self.menu_depth, self.menu_start = tag, 1, len(self.segments) - 1

    def _in_table(self, found: re.Match[str], tag: str) -> None:
        self.within = "tr" if tag == "tr" and not found["closes"] else ""
        if self.within:
            if self.said:
                self._begin(found.start())
            if self.tables[-1][-1:] != [len(self.segments) - 1]:
                self.tables[-1].append(len(self.segments) - 1)
        elif tag == "table":
            self.tables.append([])
            if self.said:
                self._begin(found.end() if found["closes"] else found.start())

    def _mark_rows(self, places: list[int]) -> str:
        """Marks a table's header and its unusual rows. Gives its count if it is the page's bulk."""
        segments = self.segments
        places = [place for place in places if segments[place].kind is SegmentKind.RECORD]
        rows = [self.text[segments[n].start : segments[n + 1].start] for n in places]
        if len(rows) > 1 and set(_CELL.findall(rows[0].lower())) == {"h"}:
            self._mark(places.pop(0), SegmentKind.HEADER)
            del rows[0]
            self.closings.append(segments[places[-1] + 1].start)
            for number in unusual([text_of(row).split("|") for row in rows]):
                self._mark(places[number], SegmentKind.UNUSUAL)
            if sum(map(len, rows)) > len(self.text) / 2:
                return summary_of(len(rows))
        return ""


def text_of(markup: str) -> str:
    """What a reader would see, with a line for each block or row, and the address of each link."""
    parts, reached, in_row = [], 0, False
    in_pre = bool((first := _PRE.search(markup)) and first[1])
    for found in [*_MARKUP.finditer(markup), None]:
        said = markup[reached : found.start() if found else None]
        if in_pre:
            said = said.expandtabs(4).replace(" ", _KEPT_SPACE)
        parts.append(said.replace("\n", " ") if in_row and not in_pre else said)
        if found:
            tag, reached = (found["tag"] or "").lower(), found.end()
            parts.append(_in_place_of(found, tag, in_row=in_row))
            in_row = tag == "tr" and not found["closes"] if tag in ("tr", "table") else in_row
            in_pre = not found["closes"] if tag == "pre" else in_pre
    lines = (_SPACES.sub(" ", line).strip() for line in html.unescape("".join(parts)).split("\n"))
    return "\n".join(line for line in lines if line.strip("| ")).replace(_KEPT_SPACE, " ")


def _in_place_of(found: re.Match[str], tag: str, *, in_row: bool) -> str:
    if tag == "a" and (link := _LINK.search(found[0])):
        return f" [{link[1]}] "
    if tag in ("td", "th"):
        return "" if found["closes"] else " | "
    if _BLOCK.fullmatch(tag):
        return " " if in_row and tag not in ("tr", "table", "pre") else "\n"
    return _SIGNS.get(tag, ("", ""))[bool(found["closes"])]
