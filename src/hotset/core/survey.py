"""What could leave the window, cut into the parts that a policy weighs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from hotset.core import stubs
from hotset.core.history import Piece, Voice
from hotset.core.policy import Entry, Policy, Source
from hotset.core.render import View
from hotset.core.text import Page

LONGEST_READ = 100_000
"""Characters of a text outside the window that are searched for signs of use."""


@dataclass(slots=True, eq=False)
class Part:
    """A page of a piece, or one name that an outline of the piece could keep."""

    piece: Piece
    tokens: int
    page: Page | None = None
    name: str = ""
    heat: float = 0.0


@dataclass
class Activity:
    """The steps at which the model or the user wrote each thing."""

    files: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    edits: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    names: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    lines: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    turns: list[int] = field(default_factory=list)

    def add(self, piece: Piece) -> None:
        if piece.voice is Voice.USER:
            self.turns.append(piece.step)
        if piece.voice is Voice.CALL:
            for file in piece.files:
                self.files[file].append(piece.step)
                if piece.action.source is Source.EDIT:
                    self.edits[file].append(piece.step)
        if len(piece.text) <= LONGEST_READ:
            for name in piece.whole.names:
                self.names[name].append(piece.step)
            for line in piece.whole.lines:
                self.lines[line].append(piece.step)


class Survey:
    def __init__(
        self, views: Sequence[View], kept: Collection[Piece], promoted: Mapping[Piece, int]
    ):
        """`kept` are the pieces that stay whatever is decided."""
        self.views = views
        self.now = views[-1].step.number
        self.promoted = promoted
        self.activity = Activity()
        self.pages: dict[Piece, list[Page]] = {}
        """What is in the window of each piece that could leave."""
        self.outlines: dict[Piece, Sequence[str]] = {}
        self.staying_lines: set[str] = set()
        self.staying_names: set[str] = set()
        for view in views:
            for piece in view.step.pieces:
                if piece.voice not in (Voice.RESULT, Voice.SYSTEM):
                    self.activity.add(piece)
                self._sort(piece, view, piece in kept)

    def _sort(self, piece: Piece, view: View, kept: bool) -> None:
        edit = view.edit_of(piece)
        if view.folded and not view.plan.fold:
            return
        if kept or stubs.is_brief(piece) or not (piece.voice is Voice.RESULT or view.step.can_fold):
            if len(piece.text) <= LONGEST_READ:
                self.staying_lines |= piece.whole.lines
                self.staying_names.update(piece.whole.names)
            return
        self.pages[piece] = piece.pages(edit.shown if edit and not edit.borrows else None)
        self.outlines[piece] = edit.names if edit else ()

    def entry(self, piece: Piece) -> Entry:
        uses = {step for file in piece.files for step in self.activity.files[file]}
        for page in self.pages[piece]:
            for line in page.lines & self.activity.lines.keys():
                uses.update(self.activity.lines[line])
        later = sorted(step for step in uses if step > piece.step)
        tokens = sum(page.tokens for page in self.pages[piece]) + piece.block.hidden_tokens
        path = next(iter(piece.action.paths), None)
        return Entry(piece.ref, max(tokens, 1), piece.step, later, piece.action.source, path)

    def page_parts(self) -> list[Part]:
        return [
            Part(piece, page.tokens, page) for piece, pages in self.pages.items() for page in pages
        ]

    def name_parts(self) -> list[Part]:
        """Each name once, with the newest piece that shows it."""
        holders: dict[str, Piece] = {}
        for piece, pages in self.pages.items():
            holders |= dict.fromkeys(self.outlines[piece], piece)
            for page in pages:
                holders |= dict.fromkeys(page.names, piece)
        return [
            Part(piece, 1 + len(name) // 4, name=name)
            for name, piece in holders.items()
            if name not in self.staying_names
        ]

    def weighed(self, policy: Policy) -> list[Part]:
        """Hottest first, and of two alike the newer."""
        if isinstance(policy, PartPolicy):
            parts = policy.weigh(self)
        else:
            pieces = [piece for piece, pages in self.pages.items() if pages]
            ranks = policy.rank([self.entry(piece) for piece in pieces], self.now)
            heats = dict(zip(pieces, ranks, strict=True))
            parts = self.page_parts()
            for part in parts:
                part.heat = heats[part.piece]
        return sorted(parts, key=lambda part: (-part.heat, -part.piece.step))


@runtime_checkable
class PartPolicy(Protocol):
    """A policy that looks inside results. With any other, a result stays or goes whole."""

    def weigh(self, survey: Survey) -> list[Part]:
        """The survey's parts, each with its heat."""
        ...


@dataclass
class Selection:
    pages: dict[Piece, list[Page]] = field(default_factory=lambda: defaultdict(list))
    names: dict[Piece, list[str]] = field(default_factory=lambda: defaultdict(list))
    loss: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    """By step, the heat times the tokens of what was left out."""
    tokens: int = 0


def select(survey: Survey, parts: Iterable[Part], allowance: float, coldest: float) -> Selection:
    """Take parts, hottest first. Lines that are already taken add nothing to a page."""
    chosen = Selection()
    lines, shown = set(survey.staying_lines), set[str]()
    listed: dict[str, Part] = {}
    for part in parts:
        page, heat = part.page, part.heat
        if page is None and part.name in shown:
            continue
        repeated = False
        if page and page.lines and part.piece not in survey.promoted:
            new = len(page.lines - lines) / len(page.lines)
            heat, repeated = heat * new, coldest > 0 and not new
        if repeated or heat < coldest or chosen.tokens + part.tokens > allowance:
            chosen.loss[part.piece.step] += heat * part.tokens
            if heat >= coldest:
                # The allowance has run out, so nothing colder than this may come in after it.
                coldest = heat
            continue
        chosen.tokens += part.tokens
        if page is None:
            listed[part.name] = part
            continue
        chosen.pages[part.piece].append(page)
        lines |= page.lines
        shown.update(page.names)
        chosen.tokens -= sum(listed.pop(name).tokens for name in page.names if name in listed)
    for name, part in listed.items():
        chosen.names[part.piece].append(name)
    return chosen
