"""The folders that may be read, and the one place where files are opened."""

import os
import re
import stat
import time
from collections.abc import Sequence
from pathlib import Path

from hotset.errors import HotsetError

LARGEST_FILE = 10 * 2**20
LONGEST_PATH = 4_096
UNSETTLED = 0
"""The stamp of a file that could change again with no change to its times."""

UNSPEAKABLE = re.compile(r"[\0-\x1f\x7f\ud800-\udfff]")
"""A name with a control character could pass for a line of the reply, or not be stored at all."""

# A pipe must not block the open, nor a link swapped in after the check be followed.
_FLAGS = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)


class Unavailable(HotsetError):
    """Says what is wrong with a path and what to do instead, without naming the path."""


class Missing(Unavailable):
    pass


def stamp(status: os.stat_result) -> int:
    """Changes when the file does. The change time catches tools that restore the other one."""
    changed = status.st_ctime_ns
    tick = 20_000_000 if changed % 10**9 else 2 * 10**9
    if 0 <= time.time_ns() - changed < tick:
        return UNSETTLED
    return hash((status.st_mtime_ns, changed, status.st_size, status.st_ino))


def is_same(earlier: int | None, now: int) -> bool:
    return earlier == now != UNSETTLED


class Roots:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = list(dict.fromkeys(Path(os.path.realpath(f.expanduser())) for f in folders))
        for folder in self.folders:
            if not folder.is_dir():
                raise HotsetError(f"the root {folder} is not a folder.")

    def resolve(self, name: str | Path) -> Path:
        """A relative name is looked for under each root in turn."""
        if UNSPEAKABLE.search(str(name)) or len(str(name)) > LONGEST_PATH:
            raise Unavailable("is not a valid path")
        typed = os.path.expanduser(name) if str(name).startswith("~/") else name  # noqa: PTH111
        places = [Path(os.path.realpath(folder / typed)) for folder in self.folders]
        inside = [place for place in places if any(map(place.is_relative_to, self.folders))]
        if not inside:
            roots = ", ".join(map(str, self.folders))
            raise Unavailable(f"leads outside the roots ({roots}); the user adds one with --root")
        return next(filter(os.path.lexists, inside), inside[0])

    def show(self, path: str | Path) -> str:
        return str(path).removeprefix(f"{self.folders[0]}{os.sep}")

    def stamp(self, path: str | Path) -> int:
        try:
            return stamp(self.resolve(path).stat())
        except (OSError, Unavailable):
            return UNSETTLED

    def lines(self, path: str | Path, limit: int = LARGEST_FILE) -> tuple[list[str], int]:
        """As editors count them: `str.splitlines` also breaks at form feeds and the like."""
        text, stamped = read_text(self.resolve(path), limit)
        return text.removesuffix("\n").split("\n") if text else [], stamped


def read_text(resolved: str | Path, limit: int) -> tuple[str, int]:
    """A file's text, and its stamp from before the read."""
    try:
        with open(
            resolved, encoding="utf-8-sig", opener=lambda name, flags: os.open(name, flags | _FLAGS)
        ) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise Unavailable("is not a regular file, so it cannot be loaded")
            if status.st_size > limit:
                raise Unavailable(
                    f"is {status.st_size / 2**20:,.1f} MB, over the limit of "
                    f"{limit // 2**20} MB; take part of it with grep, head or tail"
                )
            stamped, text = stamp(status), file.read()
    except (FileNotFoundError, NotADirectoryError):
        raise Missing("does not exist") from None
    except OSError as error:
        raise Unavailable(f"cannot be read ({error.strerror})") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise Unavailable(
            "is binary, or text that is not UTF-8; use a tool for its type, or convert with iconv"
        )
    return text, stamped
