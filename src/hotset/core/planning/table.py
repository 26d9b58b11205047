"""A history as columns, so that every page of it can be scored at once.

A piece has pages, a page has rows and words, and a row is a line or part of a long one. Equal
lines share an id, which is the index of the first row that has it. So do equal words. Steps are
counted from the first that the table is given.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from hotset.base.arrays import Ints, Mask, first_of_each, marked, most, owners, total
from hotset.core.content.plain import Part
from hotset.core.conversation.history import Piece, Step, Voice
from hotset.core.planning.columns import (
    NAME_BIT,
    SOURCES,
    TOKEN_PARTS,
    VOICES,
    FileColumns,
    PageColumns,
    PieceColumns,
    RowColumns,
    StepColumns,
    columns_of,
)
from hotset.core.planning.memo import Memo
from hotset.core.policy import Source

MOST_KINDS = max(len(Part), len(Source), len(Voice))


def _joined(arrays: Iterable[Ints], fields: Sequence[str]) -> dict[str, Ints]:
    return dict(zip(fields, np.concatenate(list(arrays), axis=1), strict=True))


def _among(codes: Ints, wanted: Sequence[int]) -> Mask:
    return marked(np.array(wanted), MOST_KINDS)[codes]


class Pieces:
    def __init__(self, steps: Sequence[Step], by_step: Sequence[StepColumns]):
        self.all = [piece for step in steps for piece in step.pieces]
        self.count = len(self.all)
        self.step = owners(np.array([len(step.pieces) for step in steps]))
        column = _joined((each.pieces for each in by_step), PieceColumns._fields)
        self.voice, self.source, self.tokens = column["voice"], column["source"], column["tokens"]
        self.pages, self.files, self.mentions = column["pages"], column["files"], column["mentions"]
        self.changes, self.runs = column["changes"] > 0, column["runs"] > 0
        self.material, self.structured = column["material"] > 0, column["structured"] > 0
        self.overwrites, self.uses_git = column["overwrites"] > 0, column["uses_git"] > 0
        self.ids = column["ids"]
        """How many its stub or its entry lists."""
        self.call = np.arange(self.count) - column["since_call"]
        """A result's call, and for any other piece itself."""
        self.failed = marked(self.call[column["failed"] > 0], self.count)[self.call]
        """Of a call and of its result alike."""
        request = first_of_each(column["request"])
        self.asked_again = most(request, self.step, self.count)[request] > self.step
        """A later call has asked for the same thing."""

    @cached_property
    def index(self) -> dict[Piece, int]:
        return {piece: index for index, piece in enumerate(self.all)}

    def among(self, chosen: Iterable[Piece]) -> Mask:
        known = [self.index[piece] for piece in chosen if piece in self.index]
        return marked(np.array(known, int), self.count)

    def said_by(self, *voices: Voice) -> Mask:
        return _among(self.voice, [VOICES[voice] for voice in voices])

    def made_by(self, *sources: Source) -> Mask:
        return _among(self.source, [SOURCES[source] for source in sources])


class Pages:
    def __init__(self, by_step: Sequence[StepColumns], pieces: Pieces):
        self.piece = owners(pieces.pages)
        self.count, self.step = len(self.piece), pieces.step[self.piece]
        column = _joined((each.pages for each in by_step), PageColumns._fields)
        self.part, self.rows, self.words = column["part"], column["rows"], column["words"]
        self.imports, self.comments = column["imports"], column["comments"]
        self.definitions, self.commits = column["definitions"], column["commits"]
        self.troubles, self.counts, self.spaces = (
            column["troubles"],
            column["counts"],
            column["spaces"],
        )
        self.digits, self.links, self.cells = column["digits"], column["links"], column["cells"]
        self.dates = column["dates"]
        self.notable, self.terms = column["notable"] > 0, column["terms"]
        self.heading = np.arange(self.count) - column["since_heading"]
        """The page that must be shown with it, or itself."""
        self.first_row = np.cumsum(self.rows) - self.rows
        self.opens = np.diff(self.piece, prepend=-1) > 0
        self.closes = np.roll(self.opens, -1)
        """It is the first page of its piece, or the last."""

    def are(self, *parts: Part) -> Mask:
        return _among(self.part, parts)


class Rows:
    def __init__(self, by_step: Sequence[StepColumns], pages: Pages):
        self.page = owners(pages.rows)
        self.count = len(self.page)
        self.piece, self.step = pages.piece[self.page], pages.step[self.page]
        column = _joined((each.rows for each in by_step), RowColumns._fields)
        self.start, self.end, self.chars = column["start"], column["end"], column["chars"]
        self.code, self.removed = column["code"], column["removed"] > 0
        self.tokens = column["lean"] / TOKEN_PARTS
        self.distinctive = self.code != 0
        """It says something by itself."""
        self.line = np.where(self.distinctive, first_of_each(self.code), np.arange(self.count))
        said = total(self.page, self.distinctive, pages.count)[self.page]
        self.weight = np.where(
            said, self.distinctive / np.maximum(said, 1), 1 / pages.rows[self.page]
        )
        """Its share of what its page says."""


class Words:
    """Each word once for each page that has it."""

    def __init__(self, by_step: Sequence[StepColumns], pages: Pages):
        self.page = owners(pages.words)
        self.count = len(self.page)
        self.piece, self.step = pages.piece[self.page], pages.step[self.page]
        codes = np.concatenate([s.words for s in by_step] + [s.definitions for s in by_step])
        ids = first_of_each(codes)
        self.code, self.word = codes[: self.count], ids[: self.count]
        known = ids[self.count :] < self.count
        self.defined, self.defined_on = ids[self.count :][known], owners(pages.definitions)[known]
        self.names = np.flatnonzero(self.code & NAME_BIT)
        """The indices of those that are names."""


class Files:
    """Each file once for each piece whose call names it."""

    def __init__(self, by_step: Sequence[StepColumns], pieces: Pieces):
        self.piece = owners(pieces.files)
        self.count, self.step = len(self.piece), pieces.step[self.piece]
        column = _joined((each.files for each in by_step), FileColumns._fields)
        self.type = column["type"]
        self.key, self.subject = first_of_each(column["key"]), first_of_each(column["subject"])
        self.folder, self.extension = (
            first_of_each(column["folder"]),
            first_of_each(column["extension"]),
        )
        ids = first_of_each(np.concatenate([column["base"], *(each.mentions for each in by_step)]))
        self.base, known = ids[: self.count], ids[self.count :] < self.count
        self.mentioned, self.mentioned_by = ids[self.count :][known], owners(pieces.mentions)[known]
        self.last_use = most(self.key, self.step, self.count)[self.key]
        """The step of the latest call on the same file."""


class Table:
    def __init__(self, steps: Sequence[Step], memo: Memo | None = None):
        memo = memo or Memo()
        by_step = [memo.columns(step, columns_of) for step in steps]
        self.steps, self.now = steps, len(steps) - 1
        self.pieces = Pieces(steps, by_step)
        self.pages = Pages(by_step, self.pieces)
        self.rows = Rows(by_step, self.pages)
        self.words = Words(by_step, self.pages)
        self.terms = np.concatenate([each.terms for each in by_step])
        self.files = Files(by_step, self.pieces)
        self.page_tokens = np.maximum(total(self.rows.page, self.rows.tokens, self.pages.count), 1)
        self.turns = np.unique(self.pieces.step[self.pieces.said_by(Voice.USER)])
        """The steps at which the user spoke."""
