"""A whole history as columns, so that every page of it can be weighed at once.

A piece has pages, a page has rows and words, and a row is one line. Equal lines share an id, which
is the index of the first row that has it. So do equal words.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from hotset.base.arrays import Ints, Mask, first_of_each, marked, most, owners, total
from hotset.core.conversation.history import Piece, Step, Voice
from hotset.core.planning.columns import PARTS, SOURCES, VOICES, Shape, StepColumns, columns_of
from hotset.core.planning.memo import Memo
from hotset.core.policy import Source


def _columns(arrays: Sequence[Ints]) -> Ints:
    return np.ascontiguousarray(np.concatenate(arrays).T)


class Pieces:
    def __init__(self, steps: Sequence[Step], by_step: Sequence[StepColumns]):
        self.all = [piece for step in steps for piece in step.pieces]
        self.count = len(self.all)
        self.step = owners(np.array([len(step.pieces) for step in steps]))
        columns = _columns([each.pieces for each in by_step])
        self.voice, self.source, self.tokens, self.error, back = columns[:5]
        self.pages, self.files, self.mentions = columns[5:]
        self.exchange = np.arange(self.count) - back
        """A result's call, and for any other piece itself."""

    @cached_property
    def index(self) -> dict[Piece, int]:
        return {piece: index for index, piece in enumerate(self.all)}

    def among(self, chosen: Iterable[Piece]) -> Mask:
        return marked(np.array([self.index[piece] for piece in chosen], int), self.count)

    def said_by(self, *voices: Voice) -> Mask:
        return _among(self.voice, [VOICES[voice] for voice in voices])

    def made_by(self, *sources: Source) -> Mask:
        return _among(self.source, [SOURCES[source] for source in sources])


def _among(codes: Ints, wanted: Sequence[int]) -> Mask:
    return (1 << codes) & sum(1 << code for code in wanted) > 0


class Pages:
    def __init__(self, by_step: Sequence[StepColumns], pieces: Pieces):
        self.piece = owners(pieces.pages)
        self.count, self.step = len(self.piece), pieces.step[self.piece]
        columns = _columns([each.pages for each in by_step])
        self.argument, self.imports, self.comments, self.commits, self.lines = columns[:5]
        self.rows, self.words, self.definitions = columns[5:]
        self.first_row = np.cumsum(self.rows) - self.rows
        self.opens = np.diff(self.piece, prepend=-1) > 0
        self.closes = np.roll(self.opens, -1)
        """It is the first page of its piece, or the last."""


class Rows:
    def __init__(self, by_step: Sequence[StepColumns], pages: Pages):
        self.page = owners(pages.rows)
        self.count, self.piece, self.step = (
            len(self.page),
            pages.piece[self.page],
            pages.step[self.page],
        )
        columns = _columns([each.rows for each in by_step])
        self.start, self.end, self.code, self.chars, parts, removed = columns
        self.tokens, self.removed = parts / PARTS, removed > 0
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
        self.count, self.piece, self.step = (
            len(self.page),
            pages.piece[self.page],
            pages.step[self.page],
        )
        codes = np.concatenate([s.words for s in by_step] + [s.definitions for s in by_step])
        ids = first_of_each(codes)
        self.code, self.word = codes[: self.count], ids[: self.count]
        known = ids[self.count :] < self.count
        self.defined, self.defined_on = ids[self.count :][known], owners(pages.definitions)[known]
        self.names = np.flatnonzero(self.code & int(Shape.NAME))
        """The indices of those that are names."""
        self.distinct_names = self.names[self.word[self.names] == self.names]
        self.name_tokens = 1 + (self.code[self.distinct_names] >> 8 & 0xFF) / 4.5


class Files:
    """Each file once for each piece whose call names it."""

    def __init__(self, by_step: Sequence[StepColumns], pieces: Pieces):
        self.piece = owners(pieces.files)
        self.count, self.step = len(self.piece), pieces.step[self.piece]
        key, base, subject, folder, extension, self.type = _columns(
            [each.files for each in by_step]
        )
        self.key, self.subject, self.folder, self.extension = map(
            first_of_each, (key, subject, folder, extension)
        )
        ids = first_of_each(np.concatenate([base, *(each.mentions for each in by_step)]))
        self.base, known = ids[: self.count], ids[self.count :] < self.count
        self.mentioned, self.mentioned_by = ids[self.count :][known], owners(pieces.mentions)[known]
        self.last_use = most(self.key, self.step, self.count)[self.key]
        """The step of the latest call on the same file."""


class Table:
    def __init__(self, steps: Sequence[Step], memo: Memo | None = None):
        self._columns = by_step = [(memo or Memo()).columns(step, columns_of) for step in steps]
        self.steps, self.now = steps, len(steps) - 1
        self.pieces = pieces = Pieces(steps, by_step)
        self.pages = pages = Pages(by_step, pieces)
        self.rows, self.words, self.files = (
            Rows(by_step, pages),
            Words(by_step, pages),
            Files(by_step, pieces),
        )
        self.page_tokens = np.maximum(total(self.rows.page, self.rows.tokens, pages.count), 1)
        self.turns = np.unique(pieces.step[pieces.said_by(Voice.USER)])
        """The steps at which the user spoke."""

    def spelled(self, indices: Ints) -> dict[Piece, list[str]]:
        """The names at those indices among the words, by their piece."""
        indices = np.sort(indices)
        holders, starts = np.unique(self.words.piece[indices], return_index=True)
        codes, names = self.words.code[indices].tolist(), {}
        for n, span in zip(holders.tolist(), pairwise([*starts.tolist(), len(codes)]), strict=True):
            piece = self.pieces.all[n]
            spellings = self._columns[piece.step].spellings
            names[piece] = [spellings[code] for code in codes[slice(*span)]]
        return names
