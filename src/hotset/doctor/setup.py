"""Checks of hotset's own settings, store and service."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from hotset import policies
from hotset.base.paths import config_dir
from hotset.base.settings import FILE_NAME, Settings
from hotset.base.wording import counted
from hotset.doctor.finding import Finding, Level, problem
from hotset.errors import HotsetError
from hotset.service.health import health
from hotset.store import is_postgres, open_store
from hotset.store.sqlite import SqliteStore

SMALL_BUDGET = 30_000
"""Claude Code's system text and tools alone take about two thirds of this."""
LITTLE_ROOM = 200 * 2**20


def settings(chosen: Settings) -> Iterator[Finding]:
    policies.load(chosen.policy)
    files = dict.fromkeys([config_dir() / FILE_NAME, Path.cwd() / FILE_NAME])
    sources = [str(file) for file in files if file.exists()]
    sources += sorted(name for name in os.environ if name.startswith("HOTSET_"))
    budget = f"a budget of {chosen.budget:,} tokens" if chosen.budget else "no budget set"
    yield Finding("settings", "ok", f"From {', '.join(sources) or 'the defaults'}, with {budget}.")
    if chosen.budget and chosen.budget < SMALL_BUDGET:
        text = "A coding client's system text and tools may take most of that budget."
        yield Finding("settings", "warning", text, "Raise `budget`, or leave it out.")
    if chosen.watch:
        text = "`watch` is on, so requests go out unchanged and nothing is saved."
        yield Finding("settings", "note", text, "Set `watch = false` to have hotset act.")


def store(chosen: Settings) -> Iterator[Finding]:
    try:
        with closing(open_store(chosen.store, existing=is_postgres(chosen.store))) as opened:
            path = opened.path if isinstance(opened, SqliteStore) else None
            if path and not path.exists():
                yield Finding("store", "ok", f"{path} will be made with the first request.")
            else:
                count = counted(len(opened.conversations()), "conversation")
                yield Finding("store", "ok", f"{opened} holds {count}.")
    except HotsetError as error:
        yield problem("store", error, "Repair it, move it away, or name another with `store`.")
        return
    if path:
        yield from _file(path)


def _file(path: Path) -> Iterator[Finding]:
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        text = f"It cannot be written, because of {nearest}."
        yield Finding("store", "problem", text, "Make it writable, or name another with `store`.")
    elif (free := shutil.disk_usage(nearest).free) < LITTLE_ROOM:
        text = f"Its disk has {free >> 20} MB free."
        yield Finding("store", "warning", text, "Make room, as with `hotset purge --older-than 7`.")
    if os.name == "posix" and nearest == path and path.stat().st_mode & 0o077:
        text = "Other users may be able to read it."
        yield Finding("store", "warning", text, f"Run `chmod 600 {path}`.")


def service() -> Finding:
    running, summary, fix = health()
    if fix:
        level: Level = "warning" if running and running.answers else "problem"
        return Finding("service", level, summary, fix)
    if not running:
        fix = "For editors and background sessions, run `hotset service install`."
        return Finding("service", "note", summary, fix)
    return Finding("service", "ok", summary)
