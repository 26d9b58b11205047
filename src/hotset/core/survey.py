"""What could leave the window, cut into the parts that a policy weighs."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from hotset.core import stubs
from hotset.core.dialogue import is_in_memory
from hotset.core.history import LONGEST_ANALYSED, Piece, Voice
from hotset.core.policy import Entry, Policy, Source
from hotset.core.render import View
from hotset.core.text import Page

RESTORABLE_STEPS = 20
"""What left may come back at a rewrite if it, or a call on its file, is no older than this."""


@dataclass(slots=True, eq=False)
class Part:
    """A page of a piece, or one name that an outline of the piece could keep."""

    piece: Piece
    tokens: int
    page: Page | None = None
    name: str = ""
    heat: float = 0.0
    absent: bool = False
    """It has left already, and could come back."""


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
        for name in piece.whole.names:
            self.names[name].append(piece.step)
        for line in piece.whole.lines:
            self.lines[line].append(piece.step)


class Survey:
    def __init__(
        self,
        views: Sequence[View],
        kept: Collection[Piece],
        promoted: Mapping[Piece, int],
        *,
        fine: bool = True,
        wanted: Collection[Piece] = (),
    ):
        """`kept` stay whatever is decided. Unless it is `fine`, results stay or go whole."""
        self.views, self.promoted, self.fine, self.wanted = views, promoted, fine, wanted
        self.now = views[-1].step.number
        self.activity = Activity()
        self.pages: dict[Piece, list[Page]] = {}
        """Of each piece that could leave: what is in the window, and what could come back."""
        self.absent: set[Page] = set()
        self.outlines: dict[Piece, Sequence[str]] = {}
        self.staying: list[Piece] = []
        for view in views:
            for piece in view.step.pieces:
                if piece.voice not in (Voice.RESULT, Voice.SYSTEM):
                    self.activity.add(piece)
        for view in views:
            for piece in () if is_in_memory(view) else view.step.pieces:
                self._sort(piece, view, piece in kept)
        self.staying_lines = {line for piece in self.staying for line in piece.whole.lines}
        self.staying_names = {name for piece in self.staying for name in piece.whole.names}

    def _sort(self, piece: Piece, view: View, kept: bool) -> None:
        edit = view.edit_of(piece)
        if kept or not (
            view.step.can_fold or (piece.voice is Voice.RESULT and not stubs.is_brief(piece))
        ):
            # What was paged is not all there.
            self.staying += [piece] * bool(not edit or edit.borrows)
            return
        pages = piece.pages(edit.shown if edit and not edit.borrows else None)
        if edit and self._may_return(piece):
            present, pages = pages, piece.pages()
            self.absent.update(set(pages).difference(present))
        self.pages[piece], self.outlines[piece] = pages, edit.names if edit else ()

    def last_touched(self, piece: Piece) -> int:
        """The step of the latest call on any of its files, or its own."""
        calls = (steps[-1] for file in piece.files if (steps := self.activity.files.get(file)))
        return max([piece.step, *calls])

    def _may_return(self, piece: Piece) -> bool:
        recent = self.now - self.last_touched(piece) <= RESTORABLE_STEPS
        likely = (
            recent or piece in self.wanted or (piece.voice is Voice.CALL and piece.tokens < 100)
        )
        return self.fine and likely and len(piece.text) <= LONGEST_ANALYSED

    def in_question(self) -> list[Piece]:
        """The pieces to weigh: all, or for a prefetch only those that are wanted."""
        return [
            piece
            for piece, pages in self.pages.items()
            if pages and (piece in self.wanted or not self.wanted)
        ]

    def entry(self, piece: Piece) -> Entry:
        uses = {step for file in piece.files for step in self.activity.files[file]}
        for page in self.pages[piece]:
            for line in page.lines & self.activity.lines.keys():
                uses.update(self.activity.lines[line])
        later = sorted(step for step in uses if step > piece.step)
        tokens = sum(page.tokens for page in self.pages[piece]) + piece.block.hidden_tokens
        path = next(iter(piece.action.paths), None)
        return Entry(piece.ref, max(tokens, 1), piece.step, later, piece.action.source, path)

    def page_part(self, piece: Piece, page: Page, heat: float) -> Part:
        return Part(piece, page.tokens, page, heat=heat, absent=page in self.absent)

    def name_parts(self) -> list[Part]:
        """Each name once, with the newest piece that shows it, or else that could."""
        present: dict[str, Piece] = {}
        absent: dict[str, Piece] = {}
        for piece, pages in self.pages.items():
            present |= dict.fromkeys(self.outlines[piece], piece)
            for page in pages:
                (absent if page in self.absent else present).update(
                    dict.fromkeys(page.names, piece)
                )
        return [
            Part(piece, 1 + len(name) // 4, name=name, absent=name not in present)
            for name, piece in (absent | present).items()
            if name not in self.staying_names
        ]

    def weighed(self, policy: Policy) -> list[Part]:
        if isinstance(policy, PartPolicy):
            return policy.weigh(self)
        pieces = self.in_question()
        heats = policy.rank([self.entry(piece) for piece in pieces], self.now)
        return [
            self.page_part(piece, page, heat)
            for piece, heat in zip(pieces, heats, strict=True)
            for page in self.pages[piece]
        ]


@runtime_checkable
class PartPolicy(Protocol):
    """A policy that looks inside results. With any other, a result stays or goes whole."""

    def weigh(self, survey: Survey) -> list[Part]:
        """The survey's parts, each with its heat."""
        ...
