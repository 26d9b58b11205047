"""Agent logs of every supported format, told apart by their content."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from hotset.errors import HotsetError
from hotset.logs.events import Conversation
from hotset.logs.readers import (
    benchmark_runs,
    chat,
    claude_code,
    codex,
    gemini_cli,
    harbor,
    hotset_store,
    opencode,
    openhands,
    otel,
    pi,
)
from hotset.logs.readers.records import READ_ERRORS, Members, Records, Tally, Unreadable, open_utf8
from hotset.store import open_store
from hotset.store.upkeep import own_size

__all__ = ["FORMATS", "Log", "Unreadable", "logs_at", "logs_in"]

SQLITE = b"SQLite format 3\0"


class Format(NamedTuple):
    recognises: Callable[[Members], bool]
    read: Callable[[Records], Iterator[Conversation]]


def _having(*keys: str) -> Callable[[Members], bool]:
    return lambda record: all(key in record for key in keys)


# The more particular first: several formats have `messages`, `steps` or `history`.
FORMATS = {
    "claude-code": Format(claude_code.recognises, claude_code.read),
    "codex": Format(codex.recognises, codex.read),
    "pi": Format(pi.recognises, pi.read),
    "gemini-cli": Format(gemini_cli.recognises, gemini_cli.read),
    "mini-swe-agent": Format(_having("trajectory_format"), benchmark_runs.read_mini_swe_agent),
    "swe-agent": Format(_having("trajectory", "history"), benchmark_runs.read_swe_agent),
    "tau-bench": Format(_having("task_id", "traj"), benchmark_runs.read_tau),
    "tau2-bench": Format(_having("simulations"), benchmark_runs.read_tau2),
    "openhands-output": Format(openhands.recognises, openhands.read),
    "atif": Format(_having("schema_version", "steps"), harbor.read_atif),
    "harbor-viewer": Format(_having("steps", "verifierLog"), harbor.read_viewer),
    "opencode": Format(opencode.recognises, opencode.read),
    "otel": Format(otel.recognises, otel.read),
    "openai-chat": Format(chat.recognises, chat.read),
}
DATABASES: dict[str, ModuleType] = {"opencode": opencode, "hotset": hotset_store}


@dataclass
class Log(Tally):
    """A file, or one conversation of a database. `format` and the tally fill in as it is read."""

    path: Path | str
    """A string is the URL of a store."""
    format: str = ""
    member: str | None = None

    def conversations(self) -> Iterator[Conversation]:
        """Raises `Unreadable`, possibly after some conversations were given."""
        try:
            if isinstance(self.path, str):
                with closing(open_store(self.path, existing=True)) as db, db.transaction() as sql:
                    conversation = hotset_store.read_one(sql, str(self.member), self)
                yield conversation
                return
            if self.member is not None:
                with closing(_connect(self.path)) as database:
                    yield DATABASES[self.format].read_one(database, self.member, self)
                return
            with open_utf8(self.path) as stream:
                records = Records(stream, self)
                self.format = self.format or _detect(records)
                yield from FORMATS[self.format].read(records)
        except (*READ_ERRORS, sqlite3.Error) as error:
            raise _unreadable(error) from error


def logs_in(path: Path, format: str = "") -> list[Log]:
    """A database is split by conversation, so that its parts can be read side by side."""
    try:
        with path.open("rb") as stream:
            if stream.read(len(SQLITE)) != SQLITE:
                return [Log(path, format)]
        with closing(_connect(path)) as database:
            tables = {row[0] for row in database.execute("SELECT name FROM sqlite_master")}
            for name, reader in DATABASES.items():
                if reader.owns(tables):
                    if members := reader.names_in(database):
                        logs = [Log(path, name, member) for member in members]
                        if reader is opencode:
                            opencode.report_unread(database, logs[0])
                        return logs
                    raise Unreadable("holds no conversation yet")
    except (OSError, sqlite3.Error) as error:
        raise _unreadable(error) from error
    raise Unreadable("is a database of neither opencode nor hotset")


def logs_at(url: str) -> tuple[str, list[Log], int]:
    """A store's name, which has no password in it, its conversations and their bytes in all."""
    with closing(open_store(url, existing=True)) as store:
        size = sum(own_size(store.for_tenant(tenant)) for tenant in store.tenants())
        with store.transaction() as sql:
            members = hotset_store.listed(sql)
    if not members:
        raise HotsetError(f"the store {store} holds no conversation yet.")
    return str(store), [Log(url, "hotset", member) for member in members], size


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)


def _unreadable(error: Exception) -> Unreadable:
    return Unreadable(f"cannot be read: {getattr(error, 'strerror', None) or error}")


def _detect(records: Records) -> str:
    keys: list[str] = []
    for record in records.samples():
        for name, format in FORMATS.items():
            if format.recognises(record):
                return name
        keys = keys or list(record)[:6]
    if records.flaw:
        raise Unreadable(f"is cut short or is not valid JSON ({records.flaw})")
    found = f"top-level keys: {', '.join(key[:30] for key in keys)}" if keys else "no JSON object"
    raise Unreadable(f"is not an agent log that hotset recognises ({found})")
