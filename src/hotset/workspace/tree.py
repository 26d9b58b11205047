"""The files under the roots that belong to the project: not ignored, hidden, linked or secret."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from hotset.workspace.roots import Roots, Unavailable, is_same, stamp

MOST_FILES = 200_000
# These give way to the project's own .gitignore, so `!.config/` there brings that folder in.
_SKIPPED = ".* !.github/ node_modules/ __pycache__/ venv/ *.pem *.key id_rsa id_ecdsa id_ed25519"


@dataclass
class _Rules:
    """The ignore rules in force in one folder and below, with the verdicts that they gave."""

    base: str
    spec: GitIgnoreSpec
    outer: "_Rules | None" = None
    stamp: int = 0
    verdicts: dict[str, bool] = field(default_factory=dict)

    def ignores(self, path: str) -> bool:
        verdict = self.verdicts.get(path)
        if verdict is None:
            verdict = self.verdicts[path] = self._judge(path)
        return verdict

    def _judge(self, path: str) -> bool:
        verdict = self.spec.check_file(path[len(self.base) :]).include
        if verdict is None:
            return self.outer is not None and self.outer._judge(path)
        return verdict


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

    def files(self) -> dict[str, os.stat_result]:
        """By absolute path. No file is opened but a changed .gitignore."""
        found = (entry for rules in self._defaults for entry in self._walk(rules))
        return dict(islice(found, MOST_FILES))

    def under(self, folder: Path) -> list[str]:
        """A folder that was asked for by name is listed even if the project ignores it."""
        prefix = f"{folder}{os.sep}"
        listed = [path for path in self.files() if path.startswith(prefix)]
        unlisted = islice(self._walk(_Rules(str(folder), self._skipped)), MOST_FILES)
        return sorted(listed or dict(unlisted))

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

    def _walk(self, rules: _Rules) -> Iterator[tuple[str, os.stat_result]]:
        pending = [(rules.base, rules)]
        while pending:
            folder, rules = pending.pop()
            try:
                with os.scandir(folder) as listing:
                    entries = {entry.name: entry for entry in listing}
            except OSError:
                continue
            if ".gitignore" in entries:
                rules = self._with_file(entries[".gitignore"], folder, rules)
            for name, entry in entries.items():
                if not name.isprintable():
                    continue
                try:
                    if entry.is_file(follow_symlinks=False):
                        if not rules.ignores(entry.path):
                            yield entry.path, entry.stat(follow_symlinks=False)
                    elif entry.is_dir(follow_symlinks=False) and not rules.ignores(
                        f"{entry.path}/"
                    ):
                        pending.append((entry.path, rules))
                except OSError:
                    continue

    def _with_file(self, file: os.DirEntry[str], folder: str, outer: _Rules) -> _Rules:
        known = self._rules.get(folder)
        try:
            if known and known.outer is outer and is_same(known.stamp, stamp(file.stat())):
                return known
            lines, stamped = self._roots.lines(file.path)
        except (OSError, Unavailable):
            return outer
        self._rules[folder] = _Rules(folder, _spec(lines), outer, stamped)
        return self._rules[folder]
