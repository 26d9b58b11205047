"""Splitting text into the terms that every search goes by, in any script."""

import re
import unicodedata
from collections.abc import Iterable

import regex
from Stemmer import Stemmer

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_TERM = regex.compile(
    rf"(?V1)([{_UNSPACED}]+)|([\p{{L}}\p{{N}}][[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]*"
    r"|\p{Regional_Indicator}{2}|\p{Extended_Pictographic})"
)
_ASCII_TERM = re.compile(r"[a-z0-9]+")
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{Mn}+")
_ESCAPE = re.compile(r"\\u(?![dD][89a-fA-F])([0-9a-fA-F]{4})")
_HUMP = re.compile(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z]{2}))")
_SCRIPTS = {
    "russian": regex.compile(r"\p{Cyrillic}"),
    "arabic": regex.compile(r"\p{Arabic}"),
    "greek": regex.compile(r"\p{Greek}"),
    "hindi": regex.compile(r"\p{Devanagari}"),
}
"""The stemmer for each: that of its most written language."""

_STOP_WORDS = """
a about after again all also am an and any are as at be been before being both but by can could d
did do does doing don during each for from had has have having he her here hers herself him himself
his how i if in into is it its just ll m me might more most my myself of on once only or other our
ours re s she should so some such t than that the their theirs them then there these they this those
through to too us ve very was we were what when where which while who whom whose why will with would
you your yours
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())


def terms(text: str, *, identifiers: bool = False) -> list[str]:
    """Words without case or accents; emoji; and characters and pairs where spaces part no words.

    An underscore always parts words. With `identifiers`, so does the hump of camelCase.
    Stored indexes hold these terms, so a change to them needs a migration.
    """
    if identifiers:
        text = split_humps(text)
    if text.isascii():
        return _ASCII_TERM.findall(text.lower())
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", text.casefold()))
    found = []
    for run, word in _TERM.findall(unicodedata.normalize("NFC", plain).lower()):
        found += [word] if word else [*run, *map(str.__add__, run, run[1:])]
    return found


def unescaped(text: str) -> str:
    """With the letters that JSON writes by their codes, as most encoders do all but ASCII."""
    return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text) if "\\u" in text else text


def split_humps(text: str) -> str:
    """Puts a space inside each identifier where its case changes: parseHTTPHeader has three."""
    return _HUMP.sub(r" \g<0>", text)


def keywords(text: str, *, identifiers: bool = False) -> list[str]:
    """The distinct terms that carry meaning, in order."""
    distinct = dict.fromkeys(terms(text, identifiers=identifiers))
    return [term for term in distinct if term not in STOP_WORDS]


def query_terms(query: str, most: int, *, identifiers: bool = False) -> list[str]:
    """What to search for: the keywords, or all the terms if the query has nothing else."""
    words = keywords(query, identifiers=identifiers)
    words = words or list(dict.fromkeys(terms(query, identifiers=identifiers)))
    if len(words) > most:  # What a long message asks is at one end or the other.
        return words[: most // 2] + words[-most // 2 :]
    return words


def stems(words: Iterable[str]) -> list[str]:
    """Each term's stem: "cached" and "caching" share one. The Latin script is taken for English."""
    # A stemmer has state, so threads must not share one.
    found: list[str] = Stemmer("porter", 0).stemWords(list(words))
    if not (joined := "".join(found)).isascii():
        for language, script in _SCRIPTS.items():
            if script.search(joined):
                stem = Stemmer(language, 0).stemWord
                found = [stem(word) if script.match(word) else word for word in found]
    return found
