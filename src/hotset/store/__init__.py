"""Decisions, originals and the ledger."""

from pathlib import Path

from hotset.errors import HotsetError
from hotset.paths import data_dir
from hotset.store.sql import Store
from hotset.store.sqlite import IN_MEMORY, SqliteStore

__all__ = ["IN_MEMORY", "Store", "open_store"]


def open_store(url: str | Path | None = None, *, existing: bool = False) -> Store:
    """A path, `sqlite:///path` or `:memory:`. With none, the store in the user's data folder.

    With `existing`, a path that names no file is an error and not a new, empty store.
    """
    if url is None:
        return SqliteStore(data_dir() / "hotset.db")
    scheme, found, rest = str(url).partition("://")
    if found and scheme != "sqlite":
        raise HotsetError(f"hotset has no {scheme} store. Give a path or sqlite:///path.")
    path = rest if found else str(url)
    if path.lstrip("/") == IN_MEMORY:
        return SqliteStore(None)
    file = Path(path).expanduser()
    if existing and not file.exists():
        raise HotsetError(f"there is no store at {file}.")
    return SqliteStore(file)
