"""Cutting text into terms and passages."""

import unicodedata
from collections.abc import Iterator

import regex

PASSAGE_CHARS = 900

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_TERM = regex.compile(
    rf"(?V1)([{_UNSPACED}]+)|([\p{{L}}\p{{N}}][[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]*"
    r"|\p{Regional_Indicator}{2}|\p{Extended_Pictographic})"
)
_ASCII_TERM = regex.compile(r"[a-z0-9]+")
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{Mn}+")
_SPEAKER = regex.compile(r"(?:[\[(][^\])\n]{1,40}[\])] )?(\p{L}+)(?: \p{Lu}\p{L}+)?: ")

_STOP_WORDS = """
a about after again all also am an and any are as at be been before being both but by can could d
did do does doing don during each for from had has have having he her here hers herself him himself
his how i if in into is it its just ll m me might more most my myself of on once only or other our
ours re s she should so some such t than that the their theirs them then there these they this those
through to too us ve very was we were what when where which while who whom whose why will with would
you your yours
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())


def terms(text: str) -> list[str]:
    """Words without case or accents; emoji; and characters and pairs where spaces part no words."""
    if text.isascii():
        return _ASCII_TERM.findall(text.lower())
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", text.casefold()))
    found = []
    for run, word in _TERM.findall(unicodedata.normalize("NFC", plain).lower()):
        found += [word] if word else [*run, *map(str.__add__, run, run[1:])]
    return found


def keywords(text: str) -> list[str]:
    """The distinct terms that carry meaning, in order."""
    return [term for term in dict.fromkeys(terms(text)) if term not in STOP_WORDS]


def speaker(text: str) -> str | None:
    """Who is talking in a line such as `Ana: I have moved`, as a term."""
    match = _SPEAKER.match(text)
    return "".join(terms(match[1])) if match else None


def cut(text: str) -> Iterator[str]:
    """Pieces that join to give the text exactly, cut at the best boundary in reach."""
    start = 0
    while len(text) - start > PASSAGE_CHARS:
        earliest, end = start + PASSAGE_CHARS // 3, start + PASSAGE_CHARS
        for boundary in ("\n\n", "\n", ". ", "。", " ", ","):
            if (found := text.rfind(boundary, earliest, end)) >= 0:
                end = found + len(boundary)
                break
        yield text[start:end]
        start = end
    yield text[start:]


def storable(text: str) -> str:
    """Clients send halves of surrogate pairs, which no database takes."""
    return text if text.isascii() else text.encode(errors="replace").decode()
