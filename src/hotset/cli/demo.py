"""hotset demo"""

import asyncio
import logging
from contextlib import suppress
from threading import Thread
from typing import Annotated

from cyclopts import Parameter, validators

from hotset.base.settings import Settings, checked
from hotset.base.wording import counted, dollars
from hotset.cli._text import Flag

PAUSE_SECONDS = 1.5


def command(
    *,
    port: int = 0,
    budget: int | None = None,
    steps: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    store: str = ":memory:",
    browser: bool = True,
    once: Flag = False,
) -> None:
    """Watch hotset at work on a simulated conversation. It needs no key and calls no provider.

    Parameters
    ----------
    port
        By default a free one.
    budget
        Tokens in a prompt. With none, hotset acts only where that pays.
    steps
        How long the conversation gets. 600 by default, or 150 with --once.
    store
        A file to keep it in, to try `hotset show` and `hotset pin` on.
    browser
        Open the dashboard.
    once
        Play it all at full speed, print the result and exit.
    """
    settings = Settings(**checked({"port": port, "budget": budget, "store": store}, "--{flag}"))
    # Warnings are left to the dashboard, where it is clear which conversation they are about.
    logging.basicConfig(level=logging.ERROR, format="hotset: %(message)s")
    with suppress(KeyboardInterrupt):
        asyncio.run(_run(settings, steps or (150 if once else 600), browser, once))


async def _run(settings: Settings, steps: int, browser: bool, once: bool) -> None:
    import webbrowser

    from hotset.demo.agent import MODEL
    from hotset.demo.stage import HEAD_START, staged
    from hotset.store.totals import totals

    print(
        "This is a simulation: the real proxy, between a generated conversation and a scripted\n"
        f"provider. Nothing leaves this machine. Money is at the list prices of {MODEL}.",
        flush=True,
    )
    async with staged(settings) as stage:
        played = steps if once else min(steps, HEAD_START)
        await stage.play(played)
        if once:
            total = totals(stage.manager.store, [stage.agent.name])["total"]
            budget = settings.budget
            limit = f"under a budget of {budget:,} tokens" if budget else "with no budget"
            print(
                f"\n{total['requests']} requests {limit} sent"
                f" {total['tokens_sent']:,} tokens in place of {total['tokens_without']:,}."
                f"\nThey cost {dollars(total['cost'])} in place of"
                f" {dollars(total['cost_without'])}, with"
                f" {counted(total['rewrites'], 'cache rewrite')} and"
                f" {counted(total['recalls'], 'recall')} counted."
            )
            return
        print(f"\nDashboard: {stage.link}\nThe agent goes on working. Ctrl-C stops it.", flush=True)
        if browser:
            # A text-mode browser would not return.
            Thread(target=webbrowser.open, args=(stage.link,), daemon=True).start()
        await stage.play(steps - played, PAUSE_SECONDS)
        stage.finished.set()
        print("The agent has finished. The dashboard stays until Ctrl-C.", flush=True)
        await asyncio.Event().wait()
