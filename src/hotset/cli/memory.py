"""`hotset memory`: long-term memory from the command line."""

import os
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from cyclopts import App, Parameter

from hotset.base.wording import counted
from hotset.cli._text import Flag, inert
from hotset.errors import HotsetError

if TYPE_CHECKING:
    from hotset.memory import Memory
    from hotset.memory.metadata import Value
    from hotset.memory.records import Tier

command = App(help="Add to, search and erase long-term memory.")

Text = Annotated[str, Parameter(allow_leading_hyphen=True)]
Pairs = Annotated[tuple[str, ...], Parameter(negative="")]
SHOWN_CHARS = 300


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Where:
    file: Annotated[str | None, Parameter(env_var="HOTSET_MEMORY_FILE")] = None
    """The memory file, or a postgresql:// URL. By default, your own, in hotset's data folder."""
    scope: Annotated[tuple[str, ...], Parameter(negative="", env_var="HOTSET_MEMORY_SCOPE")] = ()
    """Such as user:ana. Repeat it to read several. By default, this project, or with --file,
    `default`."""

    def open(self, *, to_write: bool = False) -> "Memory":
        from hotset.memory import Memory

        if to_write and len(self.scope) > 1:
            raise HotsetError("A memory is written to one scope. Give --scope once.")
        file = Path(self.file).expanduser() if self.file and "://" not in self.file else None
        if not to_write and file and not file.exists():
            raise HotsetError(f"There is no memory file at {self.file}.")
        return Memory(self.file or None, scope=next(iter(self.scope), None))

    def scopes(self, memory: "Memory", everywhere: bool) -> list[str]:
        return memory.scopes() if everywhere else list(self.scope) or [memory.scope]


HERE = Where()


@command.command
def add(
    text: Text,
    /,
    *,
    at: str | None = None,
    source: str | None = None,
    key: str | None = None,
    archive: Flag = False,
    expires: str | None = None,
    meta: Pairs = (),
    where: Where = HERE,
) -> None:
    """Remember a text, and print its id.

    Parameters
    ----------
    text
        The text, or - to read it from standard input.
    at
        When it was said, in ISO 8601. By default, now.
    source
        Where it came from.
    key
        What the fact is about. It replaces older facts with the same key.
    archive
        Keep it verbatim in the archive, out of ordinary searches.
    expires
        When to forget it, in ISO 8601.
    meta
        Metadata, as NAME=VALUE. Repeat it for several.
    """
    text, metadata = _given(text), _pairs(meta)
    with where.open(to_write=True) as memory:
        tier: Tier = "archive" if archive else "recall"
        print(memory.add(text, at, source, key=key, tier=tier, metadata=metadata, expires=expires))


@command.command
def update(id: str, text: Text, /, *, where: Where = HERE) -> None:
    """Replace a memory's text, and print its new id.

    Parameters
    ----------
    text
        The text, or - to read it from standard input.
    """
    with where.open() as memory:
        print(memory.update(id, _given(text), scope=where.scopes(memory, everywhere=False)))


@command.command
def profile(
    *,
    replace: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    where: Where = HERE,
) -> None:
    """Print the user's standing instructions and lasting facts, one a line.

    Parameters
    ----------
    replace
        A file whose lines become the whole profile, or - for standard input.
    """
    from hotset.memory.files import read_text

    with where.open(to_write=replace is not None) as memory:
        if replace is not None:
            memory.set_profile(_given("-") if replace == "-" else read_text(Path(replace)))
        lines = memory.profile()
    for line in lines:
        print(inert(line))
    if not lines:
        print(f"The profile of {memory.scope} is empty.", file=sys.stderr)


@command.command
def search(
    query: Text,
    /,
    *,
    budget: int = 1_000,
    since: str | None = None,
    until: str | None = None,
    meta: Pairs = (),
    tier: Literal["recall", "archive", "profile", "all"] = "recall",
    all_scopes: Flag = False,
    json: Flag = False,
    where: Where = HERE,
) -> None:
    """Print the memories that best answer a query, best first.

    Parameters
    ----------
    query
        Plain text. No character in it is search syntax.
    budget
        Tokens that the hits may take together.
    since
        Nothing older than this time, in ISO 8601.
    until
        Nothing newer than this time.
    meta
        Only those with this metadata, as NAME=VALUE.
    """
    with where.open() as memory:
        _catch_up(memory)
        scopes = where.scopes(memory, all_scopes)
        hits = memory.search(
            query,
            budget,
            scope=scopes,
            tier=tier,
            since=since,
            until=until,
            where={name: _readings(value) for name, value in _pairs(meta).items()},
        )
    if json:
        _print_json(map(asdict, hits))
    for hit in () if json else hits:
        notes = [hit.source, len(scopes) > 1 and hit.scope, hit.replaced and "replaced"]
        _show(hit.id, hit.at, notes, hit.text)
    if not hits and not json:
        print(f"Nothing found in {', '.join(scopes)}.", file=sys.stderr)


@command.command(name="list")
def list_(
    *ids: str,
    limit: int = 50,
    tier: Literal["recall", "archive", "profile", "all"] = "all",
    all_scopes: Flag = False,
    json: Flag = False,
    where: Where = HERE,
) -> None:
    """Print the newest memories, or in full those with the given ids.

    Parameters
    ----------
    limit
        How many to print; 0 for all.
    """
    if limit < 0:
        raise HotsetError("--limit cannot be negative.")
    with where.open() as memory:
        scopes = where.scopes(memory, all_scopes)
        _check_ids(memory, ids, scopes)
        records = [record for id in ids if (record := memory.get(id, scope=scopes))] or list(
            memory.records(scope=scopes, tier=tier, limit=limit or None)
        )
    if json:
        _print_json({"id": record.id, **msgspec.structs.asdict(record)} for record in records)
    for record in () if json else records:
        notes = [
            record.source,
            len(scopes) > 1 and record.scope,
            record.tier != "recall" and record.tier,
            record.count > 1 and f"said {record.count} times",
        ]
        cut = not ids and len(record.text) > SHOWN_CHARS
        _show(record.id, record.at, notes, f"{record.text[:SHOWN_CHARS]}…" if cut else record.text)
    if not records and not json:
        print(f"Nothing is remembered in {', '.join(scopes)}.", file=sys.stderr)


@command.command
def forget(
    *ids: str,
    source: str | None = None,
    containing: str | None = None,
    everything: Flag = False,
    all_scopes: Flag = False,
    where: Where = HERE,
) -> None:
    """Erase memories from every tier and from every index. A summary goes with its original.

    Parameters
    ----------
    source
        Those from this source.
    containing
        Those that contain this text, in any case.
    everything
        All that is in the scope.
    """
    with where.open() as memory:
        scopes = where.scopes(memory, all_scopes)
        _check_ids(memory, ids, scopes)
        gone = memory.forget(
            *ids, source=source, containing=containing, everything=everything, scope=scopes
        )
    print(f"Forgot {_memories(gone)}.")


@command.command
def export(output: Path | None = None, /, *, all_scopes: Flag = False, where: Where = HERE) -> None:
    """Write memories as JSON Lines.

    Parameters
    ----------
    output
        A new file. By default, standard output.
    """
    with where.open() as memory:
        scopes = where.scopes(memory, all_scopes)
        if output is None:
            memory.export(sys.stdout.buffer, scope=scopes)
            return
        try:
            with open(output, "xb", opener=lambda path, how: os.open(path, how, 0o600)) as file:
                count = memory.export(file, scope=scopes)
        except OSError as error:
            raise HotsetError(f"Cannot write {output}: {error.strerror}.") from error
    print(f"Exported {_memories(count)}.")


@command.command(name="import")
def import_(path: Path, /, *, where: Where = HERE) -> None:
    """Read an export: all of it, or none. Memories keep their scopes unless --scope is given."""
    with where.open(to_write=True) as memory:
        counts = memory.import_(path, scope=next(iter(where.scope), None))
        _catch_up(memory)
    for scope, count in counts.items() or [(memory.scope, 0)]:
        print(inert(f"Imported {_memories(count)} into {scope}."))


def _given(text: str) -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig") if text == "-" else text
    except UnicodeDecodeError as error:
        raise HotsetError("Standard input is not UTF-8 text.") from error


def _pairs(given: Iterable[str]) -> dict[str, str]:
    parts = [pair.partition("=") for pair in given]
    if not all(name and sign for name, sign, _ in parts):
        raise HotsetError("--meta takes NAME=VALUE, as in topic=billing.")
    return {name: value for name, _, value in parts}


def _readings(value: str) -> "list[Value]":
    """A flag's 7 or true may stand for a text, or for what a program stored."""
    try:
        return [value, msgspec.json.decode(value, type=int | float | bool)]
    except (msgspec.MsgspecError, UnicodeError):
        return [value]


def _catch_up(memory: "Memory") -> None:
    from rich.console import Console

    done = 0
    with Console(stderr=True).status("Indexing") as status:

        def advance(count: int) -> None:
            nonlocal done
            done += count
            status.update(f"Embedded {done:,} passages")

        memory.flush(advance)


def _check_ids(memory: "Memory", ids: Iterable[str], scopes: list[str]) -> None:
    for id in ids:
        if memory.get(id, scope=scopes) is None:
            raise HotsetError(
                f"No memory in {', '.join(scopes)} has the id {id}. `hotset memory list` shows ids."
            )


def _show(id: str, at: datetime, notes: Iterable[str | bool | None], text: str) -> None:
    heading = "  ".join([id, f"{at:%Y-%m-%d %H:%M}Z", *(str(note) for note in notes if note)])
    for line in [heading, *(f"  {line}" for line in text.strip().splitlines())]:
        print(inert(line.replace("\n", " ")))


def _print_json(rows: Iterable[object]) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(list(rows)) + b"\n")


def _memories(count: int) -> str:
    return counted(count, "memory", "memories")
