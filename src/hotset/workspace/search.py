"""What matters for a query: the index picks files, and the engine's ranking picks their pages."""

import re
from collections.abc import Sequence
from functools import lru_cache

from hotset.base.text import Page, Span, merge_spans
from hotset.core.prompt.originals import Original
from hotset.core.prompt.search import best_pages
from hotset.workspace.copies import spelled
from hotset.workspace.index import DEFINERS, LARGEST_INDEXED, Index, names_in
from hotset.workspace.loading import numbered
from hotset.workspace.room import Room
from hotset.workspace.roots import UNSETTLED, Roots, Unavailable
from hotset.workspace.tree import MOST_FILES, Tree

FILES_READ = 10
FILES_NAMED = 20
MOST_PAGES = 12
PAGES_A_FILE = 4
LINE_CHARS = 1_500
LONGEST_QUERY = 2_000
QUERIES_KEPT = 4


class Search:
    def __init__(self, roots: Roots, tree: Tree, index: Index) -> None:
        self._roots, self._tree, self._index = roots, tree, index
        self._rank_once = lru_cache(QUERIES_KEPT)(self._rank)

    def write(self, query: str, room: Room) -> None:
        query, files = query[:LONGEST_QUERY], self._tree.stamps()
        paths, waiting = self._index.search(query, files, FILES_NAMED)
        if waiting:
            room.add(f"[{waiting:,} files are not indexed yet; ask again to search them too]")
        if len(files) >= MOST_FILES:
            room.add(f"[only {MOST_FILES:,} files are searched; the user can narrow the --root]")
        if not paths:
            room.add("No file matches. Hidden and git-ignored files are not searched.")
            return
        best = tuple((path, files[path]) for path in paths[:FILES_READ])
        rank = self._rank if UNSETTLED in dict(best).values() else self._rank_once
        excerpts = room.part(0.85)
        shown = _excerpts(rank(query, best), excerpts)
        room.add(str(excerpts))
        if others := [self._roots.show(path) for path in paths if path not in shown]:
            room.add_list(["Other files that match:" if shown else "Files that match:", *others])

    def _rank(
        self, query: str, stamped: tuple[tuple[str, int], ...]
    ) -> list[tuple[Original, Page]]:
        return _ranked([self._original(path) for path, _ in stamped], query)

    def _original(self, path: str) -> Original:
        try:
            lines = self._roots.lines(path, LARGEST_INDEXED)[0]
        except Unavailable:
            lines = []
        original = Original(path, self._roots.show(path), 0, "")
        # The engine counts a very long line as several, which would shift the file's numbers.
        original.lines = [
            line + "\n" if len(line) <= LINE_CHARS else line[:LINE_CHARS] + " [… line cut]\n"
            for line in lines
        ]
        return original


def _ranked(originals: Sequence[Original], query: str) -> list[tuple[Original, Page]]:
    """A page's place among pages counts with its file's among files. Exact names come first."""
    names = "|".join("_?".join(name) for name in names_in(query))
    mention = re.compile(rf"(?:{names})\b")
    definition = re.compile(rf"\b(?:{'|'.join(DEFINERS)}) _*(?:{names})\b|(?m:^)(?:{names}) *[:=]")

    def order(placed: tuple[int, tuple[Original, Page]]) -> tuple[bool, bool, int]:
        place, (original, page) = placed
        text = page.text.lower()
        named = bool(names and mention.search(text))
        defined = named and bool(definition.search(text))
        return not defined, not named, place + 2 * originals.index(original)

    pages = best_pages(originals, query)
    return [hit for _, hit in sorted(enumerate(pages), key=order)]


def _excerpts(pages: Sequence[tuple[Original, Page]], room: Room) -> set[str]:
    def block(original: Original, span: Span) -> str:
        lines = [line.removesuffix("\n") for line in original.lines[slice(*span)]]
        heading = f"[{original.label}: lines {spelled(span)} of {len(original.lines)}]"
        return heading + numbered(lines, span[0])

    chosen: dict[Original, list[Span]] = {}
    trial, tried = room.part(1), 0
    for original, page in pages:
        if len(chosen.get(original, ())) < PAGES_A_FILE:
            if trial.add(block(original, page.span)):
                chosen.setdefault(original, []).append(page.span)
            if (tried := tried + 1) == MOST_PAGES:
                break
    for original, spans in chosen.items():
        for span in merge_spans(spans):
            room.add(block(original, span))
    return {original.ref for original in chosen}
