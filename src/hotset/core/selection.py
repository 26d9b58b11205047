"""Which lines and names stay: the hottest parts that are worth their room, each line once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from hotset.core.history import Piece, Voice
from hotset.core.policy import Source
from hotset.core.survey import Part, Survey
from hotset.core.text import Page, Span, merge_spans

SHORTEST_TRIM = 120
"""Characters. Cutting out less would save little beyond the mark that it leaves."""


@dataclass
class Selection:
    spans: dict[Piece, list[Span]] = field(default_factory=lambda: defaultdict(list))
    names: dict[Piece, list[str]] = field(default_factory=lambda: defaultdict(list))
    loss: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    """By step, heat times tokens: of what leaves, less that of what comes back."""
    tokens: float = 0


def select(survey: Survey, parts: Iterable[Part], price: Callable[[float], float]) -> Selection:
    """Parts come hottest first. `price` is the heat that the next must have, given those taken."""
    chosen = Selection()
    lines, shown = set(survey.staying_lines), set[str]()
    listed: dict[str, Part] = {}
    pages: dict[Piece, list[Part]] = defaultdict(list)
    full = False
    for part in parts:
        page, step = part.page, part.piece.step
        if page is None and part.name in shown:
            continue
        new = len(page.lines - lines) / len(page.lines) if page and page.lines else 1
        tokens = part.tokens * new
        full = full or part.heat < price(chosen.tokens + tokens)
        if full or (part.absent and not new):
            chosen.loss[step] += 0 if part.absent else part.heat * tokens
            continue
        chosen.tokens += tokens
        chosen.loss[step] -= part.heat * tokens * part.absent
        if page is None:
            listed[part.name] = part
            continue
        pages[part.piece].append(part)
        lines |= page.lines
        if not part.absent:
            shown.update(page.names)
            chosen.tokens -= sum(listed.pop(name).tokens for name in page.names if name in listed)
    for name, part in listed.items():
        chosen.names[part.piece].append(name)
    chosen.spans.update(_each_line_once(survey, pages))
    return chosen


def _is_read(piece: Piece) -> bool:
    return piece.voice is Voice.RESULT and piece.action.source in (Source.READ, Source.RECALL)


def _each_line_once(
    survey: Survey, taken: dict[Piece, list[Part]]
) -> Iterator[tuple[Piece, list[Span]]]:
    """A line stays in the newest read that has it, and failing that in the newest other text."""
    seen = {line for piece in survey.staying if _is_read(piece) for line in piece.whole.lines}
    newest_first = sorted(taken, key=lambda piece: (-piece.step, piece.key))
    reads = [piece for piece in newest_first if _is_read(piece)]
    for group in (reads, [piece for piece in newest_first if not _is_read(piece)]):
        for piece in group:
            pages = sorted((part.page for part in taken[piece] if part.page), key=lambda p: p.span)
            spans = merge_spans(page.span for page in pages)
            if survey.fine and piece not in survey.promoted:
                spans = _without(spans, list(_repeats(piece, pages, seen)))
            yield piece, spans
            # A page that is only now coming back may lie before the cut, and then it does not.
            seen.update(*(p.page.lines for p in taken[piece] if p.page and not p.absent))
        seen |= survey.staying_lines


def _repeats(piece: Piece, pages: Sequence[Page], seen: set[str]) -> Iterator[Span]:
    runs: list[Span] = []
    for page in pages:
        if page.lines.isdisjoint(seen):
            continue
        start = page.span[0]
        for number, key in enumerate([*page.keys, None], page.span[0]):
            if key is None or (key and key not in seen):
                runs += [(start, number)] * (number > start)
                start = number + 1
    for start, end in merge_spans(runs):
        if sum(map(len, piece.lines[start:end])) >= SHORTEST_TRIM:
            yield start, end


def _without(spans: list[Span], holes: list[Span]) -> list[Span]:
    """Each hole lies within a span."""
    edges = sorted(edge for span in (*spans, *holes) for edge in span)
    return [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]
