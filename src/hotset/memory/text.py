"""Cutting text into passages, and finding who speaks in it."""

from collections.abc import Iterator

import regex

from hotset.base.words import terms

PASSAGE_CHARS = 900

_SPEAKER = regex.compile(r"(?:[\[(][^\])\n]{1,40}[\])] )?(\p{L}+)(?: \p{Lu}\p{L}+)?: ")
_ABBREVIATION = (
    r"(?<![\w'\u2019])(?:\p{Lu}|(?:\p{L}\.)+\p{L}|(?i:mrs?|ms|mx|dr|prof|rev|st|mt|ft|[js]r|ave|rd"
    r"|apt|inc|ltd|co|corp|dept|etc|approx|incl|excl|esp|vol|fig))\."
)
_OPENER = (
    r"(?:I|We|You|It|My|The|This|That|Always|Never|Please|Also|And|But|So|Do|Don|From|Call|Keep"
    r"|Use|Can|Could|What|How|Why|When|Where|Who|Is|Are|Thanks)\b"
)
"""An abbreviation may end a sentence too, which only the next word shows."""
_SENTENCE_END = regex.compile(
    rf"(?<=[.!?])(?= )(?<!\b(?i:e\.g|i\.e|cf|vs)\.)"
    rf"(?:(?<!{_ABBREVIATION}|\.\.\.) +| +(?={_OPENER}))"
    r"|(?<=[.!?][\"\u201d]) +(?=\p{Lu})|(?<=[。\uff01\uff1f])|\n"
)


def speaker(text: str) -> str | None:
    """Who is talking in a line such as `Ana: I have moved`, as a term."""
    match = _SPEAKER.match(text)
    return "".join(terms(match[1])) if match else None


def sentences(text: str) -> list[str]:
    """A line's end also ends a sentence."""
    return [sentence for part in _SENTENCE_END.split(text) if (sentence := part.strip())]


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
