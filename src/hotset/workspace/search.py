"""What matters for a query: the index picks files, and the engine's ranking picks their pages."""

import re
from collections.abc import Sequence
from functools import lru_cache

from hotset.base.text import Page, Span, merge_spans
from hotset.core.prompt.originals import Original
from hotset.core.prompt.search import NEAREST, best_pages, fused
from hotset.workspace.copies import spelled
from hotset.workspace.index import DEFINERS, LARGEST_INDEXED, Index, names_in
from hotset.workspace.loading import numbered
from hotset.workspace.meaning import Meaning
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
    def __init__(self, roots: Roots, tree: Tree, index: Index, meaning: Meaning | None) -> None:
        self._roots, self._tree, self._index, self._meaning = roots, tree, index, meaning
        self._rank_once = lru_cache(QUERIES_KEPT)(self._rank)

    def write(self, query: str, room: Room) -> None:
        query, files = query[:LONGEST_QUERY], self._tree.stamps()
        paths, waiting = self._index.search(query, files, FILES_NAMED)
        if waiting:
            room.add(f"[{waiting:,} files are not indexed yet; ask again to search them too]")
        if len(files) >= MOST_FILES:
            room.add(f"[only {MOST_FILES:,} files are searched; the user can narrow the --root]")
        near, is_busy = (
            self._meaning.search(query, files, NEAREST) if self._meaning else ([], False)
        )
        if is_busy:
            room.add("[some files are searched only by keywords so far, and not yet by meaning]")
        if not (paths or near):
            room.add("No file matches. Hidden and git-ignored files are not searched.")
            return
        read = dict.fromkeys([*paths[:FILES_READ], *(path for path, _ in near)])
        best = tuple((path, files[path]) for path in read)
        rank = self._rank if UNSETTLED in dict(best).values() else self._rank_once
        excerpts = room.part(0.85)
        shown = _excerpts(rank(query, best, tuple(near)), excerpts)
        room.add(str(excerpts))
        if others := [self._roots.show(path) for path in paths if path not in shown]:
            room.add_list(["Other files that match:" if shown else "Files that match:", *others])

    def _rank(
        self, query: str, stamped: Sequence[tuple[str, int]], near: Sequence[tuple[str, Span]]
    ) -> list[tuple[Original, Page]]:
        return _ranked([self._original(path) for path, _ in stamped], query, near)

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


def _ranked(
    originals: Sequence[Original], query: str, near: Sequence[tuple[str, Span]]
) -> list[tuple[Original, Page]]:
    """Exact names come first. Then a page's words count together with its meaning."""
    names = "|".join("_?".join(name) for name in names_in(query))
    mention = re.compile(rf"(?:{names})\b")
    definition = re.compile(rf"\b(?:{'|'.join(DEFINERS)}) _*(?:{names})\b|(?m:^)(?:{names}) *[:=]")

    by_path = {original.ref: original for original in originals}

    def order(hit: tuple[Original, Page]) -> tuple[bool, bool]:
        text = hit[1].text.lower()
        named = bool(names and mention.search(text))
        defined = named and bool(definition.search(text))
        return not defined, not named

    spans = ((by_path[path], span) for path, span in fused(_by_words(originals, query), near))
    return sorted(((o, Page(s, "".join(o.lines[slice(*s)]))) for o, s in spans), key=order)


def _by_words(originals: Sequence[Original], query: str) -> list[tuple[str, Span]]:
    """A page's place among pages counts with its file's among files."""
    placed = enumerate(best_pages(originals, query))
    ordered = sorted(placed, key=lambda hit: hit[0] + 2 * originals.index(hit[1][0]))
    return [(original.ref, page.span) for _, (original, page) in ordered]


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
