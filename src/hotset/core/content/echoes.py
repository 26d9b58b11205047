"""Parts of a result that only say again what it or a call has said, in another spelling.

Tools often give their answer twice, as text and as JSON, whose line breaks are escaped. A terminal
shows what was typed into it, after a prompt. Either way no line of the copy equals the original's.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, takewhile
from string import punctuation, whitespace

from hotset.base.text import Span
from hotset.core.content.plain import BRIEF_CHARS, Page, Part, length_of
from hotset.core.conversation.history import LONGEST_ANALYSED, Piece, Step, Voice

SHORTEST_ECHO = 100
ECHOED_SHARE = 0.8
LONGEST_LABEL = 24
SHORTEST_PHRASE = 12

_BETWEEN_PHRASES = re.compile(r'\\+[nt]|\n|": ?"(?=[^"]{80})')
# A shell's prompt is `user@host:folder$`, and `>` for each line of a command but the first.
_PROMPT = re.compile(r">|(?:\(\S{1,40}\) )?[\w.-]{1,40}@\S{1,200}[#$](?!\S)")
_LABEL = re.compile(rf"\[[a-z ]{{1,{LONGEST_LABEL}}}\]")
_SIGNS_OF_PROMPTS = ("\n> ", "@")
_MARKS = (punctuation + whitespace).encode()


def with_echoes(result: Piece, step: Step, pages: Iterable[Page]) -> Iterable[Page]:
    if result.voice is not Voice.RESULT or len(result.text) > LONGEST_ANALYSED:
        return pages
    if is_shown_again(result, step):
        return _marked(pages, range(*result.span))
    # The calls of a step may share one terminal.
    typed = "\n".join(call.text for call, answer in step.pairs if answer)[:LONGEST_ANALYSED]
    if result.action.runs and any(sign in result.text for sign in _SIGNS_OF_PROMPTS):
        pages = _with_typed_lines(result, typed, pages)
    if rows := second_copy(result.rows):
        pages = _marked(pages, rows)
    return _with_copies_in_json(result, typed, pages)


def is_shown_again(result: Piece, step: Step) -> bool:
    """Commands that were typed together may each be answered with the same screen."""
    if not result.action.runs or len(result.text) <= BRIEF_CHARS:
        return False
    following = step.results[step.results.index(result) + 1 :][:1]
    return any(other.action.runs and other.text == result.text for other in following)


def second_copy(rows: Sequence[str]) -> range:
    """The rows that give all that is above them again, with any label that they have."""
    said = [number for number, row in enumerate(rows) if row.strip()]
    texts = [rows[number].rstrip() for number in said]
    # Indentation counts, but a tool may have stripped that of its first line.
    again = next((n for n in range(1, len(texts)) if texts[n].lstrip() == texts[0].lstrip()), 0)
    if not again:
        return range(0)
    same = 1 + sum(takewhile(bool, map(str.__eq__, texts[1:again], texts[again + 1 :])))
    is_whole = same == again or (same + 1 == again and _LABEL.fullmatch(texts[same]))
    if not is_whole or sum(map(len, texts[:same])) < SHORTEST_ECHO:
        return range(0)
    return range(said[again], said[again + same - 1] + 1)


def _runs(page: Page, is_echo: Callable[[int], bool]) -> Iterator[tuple[Span, bool]]:
    """The page, cut wherever its rows begin or cease to be an echo."""
    for echoed, run in groupby(range(*page.span), is_echo):
        rows = list(run)
        yield (rows[0], rows[-1] + 1), echoed


def _marked(pages: Iterable[Page], echoed: range) -> Iterator[Page]:
    for page in pages:
        for span, is_echo in _runs(page, echoed.__contains__):
            yield Page(span, Part.ECHO) if is_echo else page._replace(span=span)


def _with_typed_lines(result: Piece, typed: str, pages: Iterable[Page]) -> Iterator[Page]:
    lines = {line.strip() for line in typed.splitlines()} | {""}

    def was_typed(row: int) -> bool:
        prompt = _PROMPT.match(result.rows[row])
        return bool(prompt and result.rows[row][prompt.end() :].strip() in lines)

    for page in pages:
        if page.part is not Part.BODY:
            yield page
            continue
        for span, is_echo in _runs(page, was_typed):
            yield page._replace(span=span, part=Part.ECHO if is_echo else Part.BODY)


def _with_copies_in_json(result: Piece, typed: str, pages: Iterable[Page]) -> Iterator[Page]:
    said, reached, line_goes_on = bytearray(), 0, False
    for page in pages:
        start, end = page.span
        text = "".join(result.rows[start:end])
        is_echo = False
        if page.part is Part.BODY and "\n" not in text.strip():
            if length_of(text) < SHORTEST_ECHO:
                # It is too short to judge, and only closes the copy.
                is_echo = line_goes_on
            elif "\\n" in text or '",' in text:
                said += _letters("".join(result.rows[reached:start]) + typed)
                reached, typed = start, ""
                is_echo = _is_echo(text, said)
        line_goes_on = is_echo and not text.endswith("\n")
        yield page._replace(part=Part.ECHO) if is_echo else page


def _letters(text: str) -> bytes:
    return text.encode(errors="replace").translate(None, _MARKS)


def _is_echo(text: str, said: bytearray) -> bool:
    phrases = [p for p in map(_letters, _BETWEEN_PHRASES.split(text)) if len(p) >= SHORTEST_PHRASE]
    echoed = sum(len(phrase) for phrase in phrases if phrase in said)
    return echoed > ECHOED_SHARE * sum(map(len, phrases))
