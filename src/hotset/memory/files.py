"""Reading a file that a person may have saved."""

from pathlib import Path

from hotset.errors import HotsetError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise HotsetError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise HotsetError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
