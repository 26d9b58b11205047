"""hotset proxy"""

import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress

from msgspec.structs import replace

from hotset.base.settings import Settings, load_settings
from hotset.cli._options import UNSET, Managing


def command(
    *,
    port: int | None = None,
    managing: Managing = UNSET,
    host: str | None = None,
    token: str | None = None,
    workers: int | None = None,
    metrics: bool | None = None,
    log_format: str | None = None,
) -> None:
    """Manage the context window of every conversation that passes through.

    Parameters
    ----------
    port
        8787 by default; 0 takes a free one.
    host
        The address to listen on. Any but loopback needs a token.
    token
        Clients must send it in x-hotset-token. HOTSET_TOKEN keeps it out of the process list.
    workers
        Processes that share the port and the store. One by default.
    metrics
        Serve Prometheus metrics at /hotset/metrics.
    log_format
        With json, each line is an object, and each request has one.
    """
    flags = dict(locals())
    settings = load_settings(**vars(flags.pop("managing")), **flags)
    from hotset import dashboard
    from hotset.proxy import logs
    from hotset.proxy.listing import listed

    logs.configure(settings.log_format)
    keyed = dashboard.with_key(settings)

    stack = ExitStack()

    def announce(url: str) -> None:
        stack.enter_context(listed(url, keyed))
        if settings.log_format == "json":
            logging.getLogger("hotset").info("listening", extra={"fields": {"url": url}})
            return
        print(f"hotset is listening on {url}", file=sys.stderr)
        print(f"  ANTHROPIC_BASE_URL={url}  OPENAI_BASE_URL={url}/v1", file=sys.stderr)
        # A key of the user's own outlives the process, so it stays out of logs.
        hidden = replace(settings, dashboard_key="YOUR_DASHBOARD_KEY")
        link = dashboard.link(url, hidden if settings.dashboard_key else keyed)
        print(f"  Dashboard: {link}", file=sys.stderr, flush=True)

    with stack, suppress(KeyboardInterrupt):
        if settings.workers > 1:
            from hotset.proxy.workers import supervise

            supervise(keyed, announce)
        else:
            from hotset.proxy.server import run

            run(_serve(keyed, announce))


async def _serve(settings: Settings, announce: Callable[[str], None]) -> None:
    from hotset.proxy.server import on_sigterm, serving

    stop = on_sigterm()
    async with serving(settings) as (url, _):
        announce(url)
        await stop.wait()
