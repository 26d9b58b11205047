"""The progress file: Markdown that a person or a model can edit between two windows."""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

from hotset.core.conversation.tools import RECALL_TOOL
from hotset.errors import HotsetError
from hotset.loop.transcript import tagged
from hotset.memory.files import read_text

FORMAT = 1
INTRODUCTION = (
    "This work continues from an earlier window, which is not shown. Go on with what is next."
    f" {RECALL_TOOL} gives the exact text behind each ref."
)

_HEADER = re.compile(r"\s*<!-- hotset progress, format (\d{1,9}) -->")
_BULLET = re.compile(r"(?:[-*+]|\d+[.)])(?:\s|$)")
_PROMPT = re.compile(r"<hotset-progress>\n.*?\n\n(.*)\n</hotset-progress>", re.DOTALL)


@dataclass(frozen=True)
class Progress:
    goal: str
    constraints: Sequence[str] = ()
    done: Sequence[str] = ()
    next: Sequence[str] = ()
    ruled_out: Sequence[str] = ()
    refs: Sequence[str] = ()
    """Each is `hotset:<id>`, and then what it is."""

    def __post_init__(self) -> None:
        if not self.goal.strip():
            raise HotsetError("Progress needs a goal.")
        object.__setattr__(self, "goal", self.goal.strip())
        for field in fields(self)[1:]:
            given = getattr(self, field.name)
            items = map(str.strip, [given] if isinstance(given, str) else given)
            object.__setattr__(self, field.name, tuple(dict.fromkeys(filter(None, items))))

    def markdown(self) -> str:
        lines = [f"<!-- hotset progress, format {FORMAT} -->", "# Progress"]
        for field in fields(self):
            items = [self.goal] if field.name == "goal" else getattr(self, field.name)
            lines += ["", f"## {field.name.replace('_', ' ').capitalize()}"]
            # Indented, an item's own headings and bullets stay inside it.
            lines += ["- " + re.sub(r"\r\n?|\n", "\n  ", item) for item in items]
        return "\n".join(lines) + "\n"

    @classmethod
    def parse(cls, text: str, name: str = "The progress") -> Self:
        if (header := _HEADER.match(text)) and int(header[1]) > FORMAT:
            raise HotsetError(
                f"{name} is in format {header[1]}, and this hotset reads format {FORMAT}."
            )
        sections: dict[str, list[str]] = {field.name: [] for field in fields(cls)}
        items: list[str] | None = None
        for number, line in enumerate(text.split("\n"), 1):
            if line.startswith("## "):
                items = sections.get("_".join(line[3:].lower().split()))
                if items is None:
                    known = ", ".join(sections).replace("_", " ")
                    raise HotsetError(f"{name}, line {number}: the sections are {known}.")
            elif items is None:
                if line.strip() and not line.startswith(("# ", "<!--")):
                    raise HotsetError(f"{name}, line {number}: this text is in no section.")
            elif bullet := _BULLET.match(line):
                items.append(line[bullet.end() :])
            elif items:
                items[-1] += "\n" + line.removeprefix("  ")
            elif line.strip():
                items.append(line)
        if not (goal := "\n".join(sections.pop("goal")).strip()):
            raise HotsetError(f"{name} has no goal. Write one under `## Goal`.")
        return cls(goal, **sections)

    def prompt(self) -> str:
        return tagged("progress", f"{INTRODUCTION}\n\n{self.markdown()}")

    @classmethod
    def from_prompt(cls, text: str) -> Self | None:
        match = _PROMPT.fullmatch(text)
        return cls.parse(match[1]) if match else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """A crash leaves the old file or the new one, and either is for its owner alone."""
        path = Path(path)
        try:
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, "progress")
                draft.touch(mode=0o600)
                draft.write_text(self.markdown(), encoding="utf-8", errors="replace")
                draft.replace(path)
        except OSError as error:
            raise HotsetError(f"Cannot write {path}: {error.strerror}.") from error

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls.parse(read_text(Path(path)), str(path))
