"""The skill file, and putting it where an agent finds it."""

from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from hotset.errors import HotsetError

PROGRESS_FILE = ".hotset/progress.md"


def text() -> str:
    return files(__name__).joinpath("SKILL.md").read_text(encoding="utf-8")


def place_in(skills: Path) -> Path:
    return skills.expanduser() / "hotset" / "SKILL.md"


def install(file: Path, *, force: bool) -> None:
    try:
        _refuse_if_edited(file, force)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text(), encoding="utf-8")
    except OSError as error:
        raise HotsetError(f"cannot write {file}: {error.strerror}.") from None


def uninstall(file: Path, *, force: bool) -> bool:
    """Whether it was there. Other files in its folder stay."""
    try:
        _refuse_if_edited(file, force)
        file.unlink()
    except FileNotFoundError:
        return False
    except OSError as error:
        raise HotsetError(f"cannot remove {file}: {error.strerror}.") from None
    with suppress(OSError):
        file.parent.rmdir()
    return True


def _refuse_if_edited(file: Path, force: bool) -> None:
    if not force and file.exists() and file.read_text("utf-8-sig", "replace") != text():
        raise HotsetError(
            f"{file} differs from the skill that this hotset ships, and may hold your own edits. "
            "Add --force to lose them."
        )
