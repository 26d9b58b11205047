"""The files under the roots that belong to the project: not ignored, hidden, linked or secret."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from hotset.workspace.roots import UNSETTLED, UNSPEAKABLE, Roots, Unavailable, is_same, stamp

MOST_FILES = 200_000
IGNORE_FILE = ".gitignore"
# These give way to the project's own .gitignore, so `!.config/` there brings that folder in.
_SKIPPED = ".* !.github/ node_modules/ __pycache__/ venv/ *.pem *.key id_rsa id_ecdsa id_ed25519"


@dataclass(eq=False)
class _Rules:
    """The ignore rules in force in one folder and below."""

    base: str
    spec: GitIgnoreSpec
    outer: "_Rules | None" = None
    stamp: int = UNSETTLED

    def ignores(self, path: str) -> bool:
        verdict = self.spec.check_file(path[len(self.base) :]).include
        if verdict is None:
            return self.outer is not None and self.outer.ignores(path)
        return verdict


class _Listing(NamedTuple):
    """Good for as long as the folder's stamp and its rules are the same."""

    stamp: int
    rules: _Rules
    has_own_rules: bool
    files: list[str]
    folders: list[str]


def _spec(lines: list[str]) -> GitIgnoreSpec:
    """Git passes over a malformed line, where pathspec raises."""
    patterns: list[Any] = []
    for line in lines:
        with suppress(ValueError, re.error):
            patterns += GitIgnoreSpec.from_lines([line]).patterns
    return GitIgnoreSpec(patterns)


class Tree:
    def __init__(self, roots: Roots) -> None:
        self._roots = roots
        self._skipped = _spec(_SKIPPED.split())
        self._defaults = [_Rules(str(folder), self._skipped) for folder in roots.folders]
        self._rules: dict[str, _Rules] = {}
        self._listings: dict[str, _Listing] = {}

    def files(self) -> list[str]:
        """Absolute paths. Only a folder or a .gitignore that has changed is read again."""
        found = chain.from_iterable(map(self._walk, self._defaults))
        return list(islice(found, MOST_FILES))

    def stamps(self) -> dict[str, int]:
        stamps = {}
        for path in self.files():
            try:  # noqa: SIM105  # `suppress` would cost a tenth of a repeated search.
                stamps[path] = stamp(os.lstat(path))
            except OSError:
                pass
        return stamps

    def under(self, folder: Path) -> list[str]:
        """A folder that was asked for by name is listed even if the project ignores it."""
        listed = [path for path in self.files() if path.startswith(f"{folder}{os.sep}")]
        return sorted(listed or islice(self._walk(_Rules(str(folder), self._skipped)), MOST_FILES))

    def matching(self, glob: str) -> list[str]:
        """As in a .gitignore: `*.py` matches at any depth, and `src/*.py` only there."""
        found: set[str] = set()
        paths = self.files()
        for folder in self._roots.folders:
            prefix = f"{folder}{os.sep}"
            spec = _spec([glob.removeprefix(str(folder)).removeprefix("./")])
            inside = (path.removeprefix(prefix) for path in paths if path.startswith(prefix))
            found.update(prefix + str(name) for name in spec.match_files(inside))
        return sorted(found)

    def _walk(self, rules: _Rules) -> Iterator[str]:
        pending = [(rules.base, rules)]
        while pending:
            with suppress(OSError):
                listing = self._list(*pending.pop())
                pending += [(folder, listing.rules) for folder in listing.folders]
                yield from listing.files

    def _list(self, folder: str, outer: _Rules) -> _Listing:
        known, stamped = self._listings.get(folder), stamp(os.lstat(folder))
        if known and is_same(known.stamp, stamped):
            rules = self._own_rules(folder, outer) if known.has_own_rules else outer
            if rules is known.rules:
                return known
        with os.scandir(folder) as scan:
            entries = [entry for entry in scan if not UNSPEAKABLE.search(entry.name)]
        has_own_rules = any(entry.name == IGNORE_FILE for entry in entries)
        rules = self._own_rules(folder, outer) if has_own_rules else outer
        files = [entry.path for entry in entries if entry.is_file(follow_symlinks=False)]
        folders = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
        self._listings[folder] = _Listing(
            stamped,
            rules,
            has_own_rules,
            [path for path in files if not rules.ignores(path)],
            [path for path in folders if not rules.ignores(f"{path}/")],
        )
        return self._listings[folder]

    def _own_rules(self, folder: str, outer: _Rules) -> _Rules:
        file, known = Path(folder, IGNORE_FILE), self._rules.get(folder)
        try:
            if known and known.outer is outer and is_same(known.stamp, stamp(file.stat())):
                return known
            lines, stamped = self._roots.lines(file)
        except (OSError, Unavailable):
            return outer
        self._rules[folder] = _Rules(folder, _spec(lines), outer, stamped)
        return self._rules[folder]
