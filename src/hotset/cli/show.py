"""hotset show"""

import asyncio
import re
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from hotset.base import jsonio
from hotset.base.settings import Settings, load_settings
from hotset.base.wording import counted, dollars
from hotset.cli._conversations import SIMULATION, described, short_id
from hotset.cli._text import Flag, inert, print_table
from hotset.errors import HotsetError

if TYPE_CHECKING:
    from hotset.store import Store

_DIGITS = re.compile(r"[0-9a-fA-F]{4,12}")


def command(
    name: str | None = None,
    /,
    *,
    evicted: Flag = False,
    json: Flag = False,
    web: Flag = False,
    last: int = 20,
    store: str | None = None,
    tenant: str | None = None,
) -> None:
    """List conversations, list what one has in its window and why, or print a block's original.

    Parameters
    ----------
    name
        A conversation's id, its start or `last`; or a block's ref, such as hotset:3fa9c2d41b07.
    evicted
        Only the blocks that are not whole in the window.
    json
        Everything, as JSON.
    web
        Serve the dashboard for the store on a free port, with no proxy.
    last
        How many of the latest conversations are listed.
    store
        A path or URL. By default the SQLite file in your data folder.
    tenant
        Whose conversations, in a store that has tenants.
    """
    from hotset.store import open_store
    from hotset.store.steering import conversation_named

    settings = load_settings(store=store, tenant=tenant)
    opened = open_store(settings.store, existing=True, tenant=settings.tenant)
    if web:
        with suppress(KeyboardInterrupt):
            asyncio.run(_serve(opened, settings))
    elif name is None:
        _conversations(opened, last, json)
    elif _is_ref(opened, name):
        _original(opened, name, json)
    else:
        _window(opened, conversation_named(opened, name), evicted, json)


def _is_ref(store: "Store", name: str) -> bool:
    if name.startswith("hotset:"):
        return True
    ids = (conversation.id for conversation in store.conversations())
    return bool(_DIGITS.fullmatch(name)) and not any(known.startswith(name) for known in ids)


def _print_json(value: Any) -> None:
    sys.stdout.buffer.write(jsonio.dumps(msgspec.to_builtins(value)) + b"\n")


def _conversations(store: "Store", last: int, json: bool) -> None:
    from hotset.store.totals import families, totals

    rows = totals(store)["conversations"]
    if json:
        return _print_json(rows)
    if not rows:
        return print("No conversations yet. Start a client with `hotset run`.")
    print_table(
        ("Conversation", "Project", "Last active", ">Steps", ">Saved", "First prompt"),
        (
            (
                *(short_id(row), row["project"]),
                time.strftime("%b %d %H:%M", time.localtime(row["updated"])),
                *(f"{row['steps']:,}", dollars(row["saved"]), described(row)),
            )
            for family in families(rows)[: max(last, 0)]
            for row in family
        ),
    )


def _window(store: "Store", conversation: str, evicted: bool, json: bool) -> None:
    from hotset.core.prompt.decisions import State
    from hotset.ledger.watching import WATCHED
    from hotset.store.timeline import timeline
    from hotset.store.totals import is_simulated

    built = timeline(store, conversation)
    blocks = [block for block in built.blocks if not (evicted and block.state == State.WHOLE)]
    if json:
        rows = [msgspec.to_builtins(block) | {"state": block.state} for block in blocks]
        about = {"id": conversation, "simulated": is_simulated(conversation)}
        history = {"warnings": built.warnings, "requests": built.requests, "blocks": rows}
        return _print_json(about | history)
    if not built.requests:
        return print("Its requests passed through untouched, so there is no window to show.")
    now = built.requests[-1]
    print_table(
        ("Ref", ">Step", "State", ">Tokens", ">of", "Block", "Why"),
        (
            (
                *(block.ref.removeprefix("hotset:"), str(block.step), block.state),
                *(f"{round(n * now.ratio):,}" for n in (block.changes[-1].tokens, block.tokens)),
                f"{block.voice}: {block.label}"[:40],
                block.why,
            )
            for block in blocks
        ),
    )
    verb = "would have had" if conversation.startswith(WATCHED) else "had"
    limit = f"with no budget and a limit of {now.budget:,}"
    limit = f", {limit}" if now.automatic else f" of a budget of {now.budget:,}"
    print(
        f"\n{inert(conversation)}: the last of {counted(len(built.requests), 'request')} {verb}"
        f" {now.sent:,} tokens{limit}; {now.without:,} without hotset."
    )
    if is_simulated(conversation):
        print(SIMULATION)
    if store.is_paused(conversation):
        print("It is paused, so requests now pass through untouched. `hotset resume` undoes that.")
    for warning in built.warnings:
        print(f"Warning: {warning}")


def _original(store: "Store", name: str, json: bool) -> None:
    from hotset.store.steering import block_named

    conversation, ref = block_named(store, name)
    original = store.original(ref, conversation)
    if original is None:
        raise HotsetError(f"{ref} has just been purged.")
    if json:
        fields = ("ref", "label", "step", "text", "media")
        _print_json({field: getattr(original, field) for field in fields})
    elif sys.stdout.isatty():
        print(inert(original.text.replace("\r\n", "\n")))
    else:
        sys.stdout.buffer.write(original.text.encode(errors="surrogatepass"))


async def _serve(store: "Store", given: Settings) -> None:
    from hotset import dashboard
    from hotset.proxy.server import on_sigterm, showing

    stop, settings = on_sigterm(), dashboard.with_key(Settings(store=given.store))
    store.conversations()
    async with showing(settings, store) as url:
        print(f"Dashboard: {dashboard.link(url, settings)}\nCtrl-C stops it.", flush=True)
        await stop.wait()
