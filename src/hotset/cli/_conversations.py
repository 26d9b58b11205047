"""Naming conversations on a terminal, and finding the one that a command is meant for."""

import os
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cyclopts import Parameter

from hotset.base.jsonio import Json
from hotset.base.settings import load_settings
from hotset.cli._text import inert
from hotset.errors import HotsetError

if TYPE_CHECKING:
    from hotset.store import Store

SESSION_VARIABLES = ("CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID")
"""A client gives these to the commands that are run from within it."""
SIMULATION = "The figures are invented: they come from `hotset demo`, which calls no provider."
_UUID_TAIL = re.compile(r"(?<=[0-9a-f]{8})(-[0-9a-f]{4}){4}[0-9a-f]{8}")


def short_id(row: Json) -> str:
    """Enough to name it in a command. A sub-agent's is set in under its parent's."""
    name = _UUID_TAIL.sub("", row["id"])
    return f"  {name}" if row["parent"] else name


def described(row: Json) -> str:
    """Its first prompt, after whatever is special about it."""
    marks = [f"[{mark}] " for mark in ("simulated", "paused") if row[mark]]
    return "".join(marks) + str(row["title"])


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Target:
    conversation: str | None = None
    """An id or its start. By default the one that this is run from, or else the last active."""
    store: str | None = None
    """A path or URL. By default the SQLite file in your data folder."""
    tenant: str | None = None
    """Whose conversations, in a store that has tenants."""

    def find(self) -> tuple["Store", str, str]:
        """The store, the conversation's id, and its name in words."""
        from hotset.store import open_store
        from hotset.store.steering import LATEST, conversation_named
        from hotset.store.totals import totals

        settings = load_settings(store=self.store, tenant=self.tenant)
        store = open_store(settings.store, existing=True, tenant=settings.tenant)
        within = next(filter(None, map(os.environ.get, SESSION_VARIABLES)), None)
        known = {conversation.id for conversation in store.conversations()}
        if within and not self.conversation and within not in known:
            raise HotsetError(
                "hotset has managed no request of the session that this is run from. "
                "Name another with --conversation."
            )
        name = conversation_named(store, self.conversation or within or LATEST)
        [row] = totals(store, [name])["conversations"]
        words = filter(None, (short_id(row).strip(), row["project"], row["title"]))
        return store, name, inert(" · ".join(words))


CURRENT = Target()
