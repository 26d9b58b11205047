"""What can be known of a page that bears on whether it will be wanted again.

A signal is a few facts, and a fact is a number for each page. No fact is an identity, so
the model that reads them can learn nothing of one repository's files.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotset.base.arrays import Floats, Ints, Mask, marked, most, total
from hotset.core.content.plain import Part
from hotset.core.conversation.history import Voice
from hotset.core.planning.columns import FileType
from hotset.core.planning.relevance import matches
from hotset.core.planning.table import Table
from hotset.core.policy import Source
from hotset.policies.facts import NEVER, Fact, Facts
from hotset.policies.tasks import task_starts
from hotset.policies.word_signals import WordSignals

PHASE_STEPS, OPENING_STEPS = 12, 8
PROGRAMMING_SHARES = 0.03, 0.12
"""Of all calls, those that read source, patch or use git: in other work, and in programming."""
_SOURCES = (Source.READ, Source.EDIT, Source.SEARCH, Source.COMMAND, Source.REPORT, Source.PLAN)


class Signals(Facts):
    def __init__(self, table: Table):
        super().__init__(table)
        pieces = table.pieces
        self.patches = self.edit & ~pieces.overwrites
        """Edits that must match what a file has."""
        self.match = matches(table)

    @cached_property
    def programming(self) -> float:
        """How far the work is on a repository of source files, from 0 to 1."""
        pieces, files = self.table.pieces, self.table.files
        is_code = (files.type == FileType.CODE) | (files.type == FileType.TEST)
        reads_code = marked(files.piece[is_code], pieces.count) & self.read
        on_code = self.call & (reads_code | self.patches | pieces.uses_git)
        return float(np.interp(on_code.sum() / max(self.call.sum(), 1), PROGRAMMING_SHARES, (0, 1)))

    @cached_property
    def _of_files(self) -> list[Fact]:
        """For each piece, of the file of its call that shows most."""
        table, files = self.table, self.table.files
        call = self.call[files.piece]
        changed = table.pieces.among(piece for piece in table.pieces.all if piece.changed_files)
        edit, read = changed[files.piece], call & self.read[files.piece]

        def latest(ids: Ints, chosen: Mask) -> Floats:
            return self._latest(ids, files.step, chosen)[ids]

        def count(chosen: Mask) -> Floats:
            return np.log1p(total(files.key, chosen, files.count)[files.key])

        def mentioned(by: Mask) -> Floats:
            steps = table.pieces.step[files.mentioned_by]
            return self._latest(files.mentioned, steps, by[files.mentioned_by], files.count)[
                files.base
            ]

        own, touched, edited = (
            self._recency[files.step],
            latest(files.key, call),
            latest(files.key, edit),
        )
        distinct = np.sort(touched[files.key == np.arange(files.count)])
        shifts = task_starts(table)
        runs = table.pieces.runs & table.pieces.changes
        planned = table.pieces.made_by(Source.PLAN, Source.REPORT)
        facts = [
            ("use", "file touched", touched),
            ("use", "file edited", edited),
            ("use", "file read", latest(files.key, read)),
            ("use", "edited since", edited > own),
            ("use", "read since", latest(files.key, read) > own),
            ("use", "file run", latest(files.key, call & runs[files.piece] & ~edit) >= own),
            ("use", "file patched", latest(files.key, edit & self.patches[files.piece]) > 0),
            ("use", "file's calls", count(call)),
            ("use", "file's edits", count(edit)),
            (
                "use",
                "files since",
                1 / np.sqrt(1 + len(distinct) - np.searchsorted(distinct, touched, "right")),
            ),
            ("task", "file in this task", files.last_use >= shifts.max(initial=0)),
            ("task", "file in this turn", files.last_use > table.turns.max(initial=0)),
            ("task", "file spoken of", mentioned(self.prose)),
            ("task", "file planned", mentioned(planned)),
            ("task", "file in output", mentioned(self.result & ~planned)),
            ("dependencies", "its test or source edited", latest(files.subject, edit)),
            ("dependencies", "its test or source touched", latest(files.subject, call)),
            ("dependencies", "folder edited", latest(files.folder, edit)),
            ("dependencies", "language edited", latest(files.extension, edit)),
            *(
                ("kind", f"{kind.name.lower()} file", files.type == kind)
                for kind in FileType
                if kind
            ),
        ]
        size = table.pieces.count
        return [
            (signal, name, most(files.piece, values.astype(float), size))
            for signal, name, values in facts
        ]

    @cached_property
    def _of_the_work(self) -> list[Fact]:
        table, pieces = self.table, self.table.pieces
        edits = pieces.step[self.call & self.edit]
        recent = self.call & (pieces.step > table.now - PHASE_STEPS)
        calls = max(self.call.sum(), 1)
        facts = {
            "editing": (recent & self.edit).sum() / max(recent.sum(), 1),
            "reading": (recent & self.read).sum() / max(recent.sum(), 1),
            "programming": self.programming,
            "running": (self.call & pieces.runs & pieces.changes).sum() / calls,
            "last edit": self._recency[edits.max(initial=NEVER)],
            "last turn": self._recency[table.turns.max(initial=NEVER)],
        }
        return [("task", name, np.array([value])) for name, value in facts.items()]

    def _of_pieces(self) -> Iterator[Fact]:
        table, pieces = self.table, self.table.pieces
        yield "kind", "call", self.call
        yield "kind", "result", self.result
        for source in _SOURCES:
            yield "kind", source, self.read if source is Source.READ else pieces.made_by(source)
        yield "kind", "failed", pieces.failed
        yield "kind", "changes", pieces.changes
        yield "kind", "runs", pieces.runs
        yield "kind", "changes and ran", pieces.changes & pieces.runs & self.result
        yield "kind", "edit's text", self.call & self.edit
        yield "kind", "whole file written", self.call & pieces.overwrites
        yield "kind", "script", self.call & pieces.runs & ~self.patches
        yield "kind", "narration", pieces.said_by(Voice.REPLY)
        yield "use", "asked again", pieces.asked_again
        yield "kind", "size", np.log1p(pieces.tokens)
        yield "kind", "files", np.log1p(pieces.files)
        yield "use", "age", np.log1p(table.now - pieces.step)
        yield "use", "youth", self._recency[pieces.step]
        yield (
            "task",
            "turns since",
            np.log1p(len(table.turns) - np.searchsorted(table.turns, pieces.step)),
        )
        yield "sleepers", "opening", pieces.step < OPENING_STEPS
        yield from self._of_files

    def of_pages(self) -> Iterator[Fact]:
        table, pages = self.table, self.table.pages
        for signal, name, values in self._of_pieces():
            yield signal, name, values[pages.piece]
        yield from self._of_the_work
        yield "kind", "opens", pages.opens
        yield "kind", "closes", pages.closes
        yield "kind", "tokens", np.log(table.page_tokens)
        yield "kind", "lines", np.log(pages.rows)
        yield "kind", "imports", pages.imports / pages.rows
        yield "kind", "comments", pages.comments / pages.rows
        yield "kind", "definitions", np.log1p(pages.definitions)
        for part in (Part.HEADING, Part.OUTCOME, Part.SUBJECT, Part.REPLACED):
            yield "kind", part.name.lower(), pages.part == part
        before = np.arange(pages.count) - np.flatnonzero(pages.opens)[pages.piece]
        yield "kind", "near the start", 1 / (1 + before)
        yield "kind", "near the end", 1 / (table.pieces.pages[pages.piece] - before)
        yield "kind", "place", before / table.pieces.pages[pages.piece]
        yield "kind", "after a heading", pages.heading == np.arange(pages.count) - 1
        yield "kind", "near an outcome", self._nearby(pages.are(Part.OUTCOME).astype(float))
        yield "kind", "trouble", np.log1p(pages.troubles)
        yield "kind", "counts", np.log1p(pages.counts)
        yield "kind", "wordiness", np.minimum(pages.spaces / table.page_tokens, 1)
        yield from self._of_lines()
        yield from WordSignals(table).of_pages()
        yield from self._of_data()

    def _of_data(self) -> Iterator[Fact]:
        """What tells findings, figures and ids from the text around them."""
        table, pages, words = self.table, self.table.pages, self.table.words
        tokens, size = table.page_tokens, pages.count
        material, structured = table.pieces.material, table.pieces.structured
        yield "kind", "material", material[pages.piece]
        yield "kind", "structured", structured[pages.piece]
        yield "kind", "stands out", pages.notable
        yield "kind", "digits", np.minimum(pages.digits / tokens, 1.5)
        yield "kind", "links", np.log1p(pages.links)
        yield "kind", "cells", np.minimum(4 * pages.cells / tokens, 1.5)
        yield "relevance", "answers the question", self.match
        yield "relevance", "near an answer", self._nearby(self.match)
        alone = self._spread[words.word] == 1
        names = np.log1p(total(words.page[words.names], alone[words.names], size))
        yield "kind", "names found nowhere else", names
        yield "kind", "ids found nowhere else", names * structured[pages.piece]
        yield "kind", "words found nowhere else", np.log1p(total(words.page, alone, size))
        is_newest = most(words.word, words.page, words.count)[words.word] == words.page
        yield "use", "words not seen again", total(words.page, is_newest, size) / (pages.words + 1)
        reading = table.pieces.tokens[material].sum() / max(table.pieces.tokens.sum(), 1)
        yield "task", "work on material", np.array([reading])

    def _of_lines(self) -> Iterator[Fact]:
        table, rows, pages = self.table, self.table.rows, self.table.pages
        firsts = pages.first_row
        distinctive = np.add.reduceat(rows.distinctive, firsts, dtype=float)
        own, call, result = self._recency[rows.step], self.call[rows.piece], self.result[rows.piece]
        copies = total(rows.line, rows.distinctive, rows.count)[rows.line]

        def latest(chosen: Mask) -> Floats:
            return self._latest(rows.line, rows.step, chosen)[rows.line]

        def share(values: NDArray[Any]) -> Floats:
            return np.add.reduceat(values * rows.distinctive, firsts, dtype=float) / np.maximum(
                distinctive, 1
            )

        yield "kind", "telling", distinctive / pages.rows
        yield "kind", "line length", np.log1p(share(rows.chars))
        written, found = (
            latest(call),
            result & table.pieces.made_by(Source.SEARCH, Source.COMMAND)[rows.piece],
        )
        later = {"quoted": written, "found": latest(found), "seen again": latest(result)}
        for name, recency in later.items():
            recency = recency * (recency > own)
            last = np.maximum.reduceat(recency, firsts)
            yield "use", name, last
            yield "use", f"share {name}", share(recency > 0)
            yield "use", f"neighbour {name}", self._nearby(last)
            yield "use", f"piece {name}", most(pages.piece, last, table.pieces.count)[pages.piece]
        yield "use", "replaced since", share(latest(rows.removed) > latest(~rows.removed))
        yield "use", "written by the model", share(written > 0)
        yield "use", "most copies", np.log1p(np.maximum.reduceat(copies, firsts))
        yield "use", "copies", share(np.log1p(copies))
        writes = total(rows.line, call, rows.count)[rows.line]
        yield "use", "most writes", np.log1p(np.maximum.reduceat(writes * rows.distinctive, firsts))
