"""hotset purge"""

import shutil
import sys
import time
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from hotset.base.paths import analysis_cache_dir
from hotset.base.settings import load_settings
from hotset.base.wording import counted
from hotset.cli._text import Flag
from hotset.errors import HotsetError, StoreError

if TYPE_CHECKING:
    from hotset.store import Store


def command(
    *conversations: str,
    everything: Annotated[bool, Parameter(name="--all", negative="")] = False,
    older_than: float | None = None,
    yes: Annotated[bool, Parameter(name=["--yes", "-y"], negative="")] = False,
    dry_run: Flag = False,
    store: str | None = None,
    tenant: str | None = None,
) -> None:
    """Erase conversations for good: their text, decisions, ledger and long-term memories.

    Parameters
    ----------
    conversations
        Ids, their starts, or `last`. Sub-agents go with their conversation.
    everything
        Every conversation, and the saved results of `hotset analyze`.
    older_than
        Those with no request in this many days.
    yes
        Do not ask at a terminal.
    dry_run
        Say how many would go, and erase nothing.
    store
        A path or URL. By default the SQLite file in your data folder.
    tenant
        Whose conversations, in a store that has tenants.
    """
    from hotset.store import open_store

    if bool(conversations) + everything + (older_than is not None) != 1:
        raise HotsetError("say what to purge: conversations, --older-than DAYS or --all.")
    if older_than is not None and not older_than >= 0:
        raise HotsetError("--older-than must be a number of days, 0 or more.")
    if everything and not dry_run:
        # First, since someone who has only run `analyze` has no store to open.
        _drop_analyses()
    settings = load_settings(store=store, tenant=tenant)
    opened = open_store(settings.store, existing=True, tenant=settings.tenant)
    names = _chosen(opened, conversations, older_than or 0, everything)
    listed = counted(len({c.id for c in opened.conversations()} & set(names)), "conversation")
    if dry_run:
        print(f"Would purge {listed}.")
    elif yes or not (names and sys.stdin.isatty()) or _agreed(f"Erase {listed} for good?"):
        others = _forget(opened, names)
        _erase(opened, names)
        print(f"Purged {listed}.")
        if everything and others:
            print(
                "Long-term memory also holds what was added by hand or outlived its conversation. "
                "`hotset memory forget --everything --all-scopes` erases that."
            )


def _drop_analyses() -> None:
    folder = analysis_cache_dir()
    if folder.is_dir():
        try:
            shutil.rmtree(folder)
        except OSError as error:
            raise HotsetError(f"{folder} cannot be removed: {error.strerror}.") from error
        print("Removed the saved results of `hotset analyze`.")


def _agreed(question: str) -> bool:
    print(f"{question} [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _chosen(store: "Store", given: tuple[str, ...], days: float, everything: bool) -> list[str]:
    from hotset.store.erase import last_active, with_kin
    from hotset.store.retention import DAY
    from hotset.store.steering import conversation_named

    if given:
        return with_kin(store, [conversation_named(store, name) for name in given])
    since = time.time() - days * DAY
    return [name for name, at in last_active(store).items() if everything or at < since]


def _forget(store: "Store", names: list[str]) -> bool:
    """Whether long-term memory holds anything else."""
    from hotset.memory.purging import left_by, memories_beside

    others = False
    for memory in memories_beside(store):
        if ids := left_by(names, store, memory):
            memory.forget(*ids, scope=memory.scopes())
        others |= bool(memory.scopes())
    return others


def _erase(store: "Store", names: list[str]) -> None:
    from hotset.store import upkeep
    from hotset.store.erase import erasing

    for name in names:
        for _ in erasing(store, name):
            pass
    try:
        upkeep.rewrite(store)
        problem = None if upkeep.scrub(store) else "another program is using the store"
    except StoreError as error:
        problem = str(error)
    if problem:
        raise HotsetError(
            f"the conversations are gone, but their text may still be on disk: {problem}. "
            "Once that is put right, run `hotset purge --older-than 9999`."
        )
