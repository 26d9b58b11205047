"""Decisions, originals and the ledger."""

from pathlib import Path

from hotset.base.paths import data_dir
from hotset.errors import HotsetError
from hotset.store.sql import DEFAULT_TENANT, Store
from hotset.store.sqlite import IN_MEMORY, SqliteStore

__all__ = ["IN_MEMORY", "Store", "is_postgres", "open_store"]


def open_store(
    url: str | Path | None = None, *, existing: bool = False, tenant: str = DEFAULT_TENANT
) -> Store:
    """A path, `sqlite:///path`, `:memory:` or `postgresql://...`. With none, the user's own file.

    With `existing`, a place that holds no store is an error and not a new, empty store.
    """
    store = _opened(url, existing)
    if existing and tenant and tenant not in store.tenants():
        raise HotsetError(f"the store has nothing of a tenant named {tenant!r}.")
    return store.for_tenant(tenant)


def is_postgres(url: object) -> bool:
    return isinstance(url, str) and url.startswith(("postgresql://", "postgres://"))


def _opened(url: str | Path | None, existing: bool) -> Store:
    if url is None:
        return SqliteStore(data_dir() / "hotset.db")
    if is_postgres(url):
        from hotset.store.postgres import REPORT_SECONDS, PostgresStore

        if existing:
            return PostgresStore(str(url), patience=REPORT_SECONDS, create=False)
        return PostgresStore(str(url))
    scheme, found, rest = str(url).partition("://")
    if found and scheme != "sqlite":
        raise HotsetError(
            f"hotset has no {scheme} store. Give a path, sqlite:///path or postgresql://host/name."
        )
    path = rest if found else str(url)
    if path.lstrip("/") == IN_MEMORY:
        return SqliteStore(None)
    file = Path(path).expanduser()
    if existing and not file.exists():
        raise HotsetError(f"there is no store at {file}.")
    return SqliteStore(file)
