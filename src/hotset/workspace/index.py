"""A keyword index of the tree. It holds no text, and only what has changed is read again."""

import re
import sqlite3
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import msgpack
from xxhash import xxh3_128_digest

from hotset.base.words import query_terms, split_humps, terms
from hotset.workspace.database import opened
from hotset.workspace.roots import UNSETTLED, Roots, Unavailable, is_same, read_text

LARGEST_INDEXED = 2**20
SECONDS_A_CALL = 15.0
MOST_TERMS = 32
MOST_NAMES = 4
LONGEST_NAME = 6
DEFINERS = ("def", "class", "fn", "func", "function", "struct", "enum", "interface", "type")
NAME_WEIGHT = 4.0
FEWEST_DEAD = 1_000

# Rows cannot be deleted from an index without their text. One that no file points to is dead.
_SCHEMA = """
CREATE TABLE files (id INTEGER PRIMARY KEY AUTOINCREMENT, path UNIQUE, stamp);
CREATE TABLE indexed (id INTEGER PRIMARY KEY, tree);
CREATE VIRTUAL TABLE words USING fts5(name, body, content = '', tokenize = 'porter ascii')
"""
_COMPOUND = re.compile(r"\w+")


def _parted(text: str) -> str:
    """SQLite parts ASCII at punctuation by itself, but not camelCase, nor other scripts."""
    text = split_humps(text)
    if text.isascii():
        return text
    return "\n".join(ln if ln.isascii() else " ".join(terms(ln)) for ln in text.split("\n"))


def names_in(query: str) -> list[list[str]]:
    """The words of each name that a query may mean: parse_header, or a short query as a whole."""
    names = [terms(word, identifiers=True) for word in _COMPOUND.findall(query) if word.isascii()]
    whole = [word for name in names for word in name]
    compounds = [name for name in names if len(name) > 1][:MOST_NAMES]
    return compounds or [whole] * (0 < len(whole) <= LONGEST_NAME)


class Index:
    def __init__(self, path: Path, roots: Roots) -> None:
        self._path, self._roots = path, roots

    def search(self, query: str, files: Mapping[str, int], limit: int) -> tuple[list[str], int]:
        """The best files, and how many of `files` there was no time to index."""
        names = [" ".join(name) for name in names_in(query)]
        definitions = [f"{definer} {name}" for name in names for definer in DEFINERS]
        words = query_terms(query, MOST_TERMS, identifiers=True)
        phrases = dict.fromkeys([*words, *names, *definitions])
        if not phrases:
            return [], 0
        with opened(self._path, _SCHEMA) as db:
            waiting = self._update(db, files)
            rows = db.execute(
                f"""SELECT path FROM words JOIN files ON files.id = words.rowid WHERE words MATCH ?
                ORDER BY bm25(words, {NAME_WEIGHT}, 1), path LIMIT ?""",
                (" OR ".join(f'"{phrase}"' for phrase in phrases), limit),
            )
            return [path for (path,) in rows], waiting

    def _update(self, db: sqlite3.Connection, files: Mapping[str, int]) -> int:
        tree = xxh3_128_digest(msgpack.encode(files))
        if db.execute("SELECT 1 FROM indexed WHERE tree = ?", (tree,)).fetchone():
            return 0
        known: dict[str, int] = dict(db.execute("SELECT path, stamp FROM files"))
        stale = [path for path, now in files.items() if not is_same(known.get(path), now)]
        gone = [(path,) for path in known.keys() - files.keys()]
        db.executemany("DELETE FROM files WHERE path = ?", gone)
        if stale or gone:
            (rows,) = db.execute("SELECT COUNT(*) FROM words_docsize").fetchone()
            if rows - len(known) + len(gone) > max(len(files), FEWEST_DEAD):
                db.execute("INSERT INTO words (words) VALUES ('delete-all')")
                db.execute("DELETE FROM files")
                stale = list(files)
        waiting = self._add(db, stale, files)
        complete = not waiting and UNSETTLED not in files.values()
        db.execute("REPLACE INTO indexed VALUES (1, ?)", (tree if complete else None,))
        return waiting

    def _add(self, db: sqlite3.Connection, paths: Sequence[str], files: Mapping[str, int]) -> int:
        deadline = time.monotonic() + SECONDS_A_CALL
        for done, path in enumerate(paths):
            if done and time.monotonic() > deadline:
                return len(paths) - done
            try:
                text = read_text(path, LARGEST_INDEXED)[0]
            except Unavailable:
                text = ""  # It can still be found by its name.
            row = db.execute("REPLACE INTO files (path, stamp) VALUES (?, ?)", (path, files[path]))
            db.execute(
                "INSERT INTO words (rowid, name, body) VALUES (?, ?, ?)",
                (row.lastrowid, _parted(self._roots.show(path)), _parted(text)),
            )
        return 0
