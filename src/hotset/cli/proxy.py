"""hotset proxy"""

import asyncio
import logging
import sys
from contextlib import suppress

from msgspec.structs import replace

from hotset.settings import Settings, load_settings


def command(
    *,
    port: int | None = None,
    upstream: str | None = None,
    budget: int | None = None,
    store: str | None = None,
    policy: str | None = None,
    watch: bool | None = None,
    keep_thinking: bool | None = None,
    host: str | None = None,
    token: str | None = None,
) -> None:
    """Hold every conversation that passes through under a token budget.

    Parameters
    ----------
    port
        8787 by default; 0 takes a free one.
    upstream
        The provider's URL, with no /v1. By default each API goes to its own vendor.
    budget
        Tokens in a prompt. By default 100,000, or 60% of a smaller window.
    store
        A path or URL. By default a SQLite file in your data folder.
    policy
        The ranking policy.
    watch
        Change nothing, and record what would have been saved.
    keep_thinking
        Never rewrite where that costs a thinking block, even to hold the budget.
    host
        The address to listen on. Any but loopback needs a token.
    token
        Clients must send it in x-hotset-token. HOTSET_TOKEN keeps it out of the process list.
    """
    settings = load_settings(**locals())
    logging.basicConfig(format="hotset: %(message)s")
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    from hotset.serve import dashboard
    from hotset.serve.server import on_sigterm, serving

    stop = on_sigterm()
    async with serving(settings) as (url, manager):
        print(f"hotset is listening on {url}", file=sys.stderr)
        print(f"  ANTHROPIC_BASE_URL={url}  OPENAI_BASE_URL={url}/v1", file=sys.stderr)
        # A key of the user's own outlives the process, so it stays out of logs.
        shown = replace(settings, dashboard_key="YOUR_DASHBOARD_KEY")
        link = dashboard.link(url, shown if settings.dashboard_key else manager.settings)
        print(f"  Dashboard: {link}", file=sys.stderr, flush=True)
        await stop.wait()
