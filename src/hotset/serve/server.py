"""Starting and stopping the proxy."""

import asyncio
import errno
import gc
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from aiohttp import web
from yarl import URL

from hotset.core.models import model_named
from hotset.core.tokens import count_tokens
from hotset.errors import HotsetError
from hotset.manager import Manager
from hotset.manager.manager import log_fault
from hotset.serve import dashboard
from hotset.serve.guard import Guard
from hotset.serve.proxy import Proxy
from hotset.serve.sweeper import sweeper
from hotset.serve.upstream import ROUTES, Routes
from hotset.settings import Settings
from hotset.store import Store, open_store

DRAIN_SECONDS = 30


@asynccontextmanager
async def serving(
    settings: Settings, *, simulated: bool = False, routes: Routes | None = None
) -> AsyncIterator[tuple[str, Manager]]:
    """Yields the proxy's URL once it is listening.

    `dashboard.link(url, manager.settings)` opens its dashboard, which says if it is `simulated`.
    """
    manager = Manager(dashboard.with_key(settings), open_store(settings.store))
    app = Proxy(manager).application()
    app[dashboard.SIMULATED] = simulated
    app[ROUTES] = routes or Routes()
    try:
        manager.journal.attempt(lambda: manager.store.steering(""))
        _warm_up()
        async with listening(app, settings.host, settings.port) as url:
            with sweeper(manager):
                yield url, manager
    finally:
        manager.close()


def showing(settings: Settings, store: Store) -> AbstractAsyncContextManager[str]:
    """The dashboard alone, on a free port of loopback."""
    guard = Guard("127.0.0.1")

    @web.middleware
    async def guarded(request: web.Request, handler: dashboard.Handler) -> web.StreamResponse:
        if refusal := guard.foreign(request.headers):
            return web.Response(status=refusal[0], text=refusal[1])
        return await handler(request)

    app = web.Application(middlewares=[guarded])
    dashboard.mount(app, settings, store)
    return listening(app, guard.host, 0)


@asynccontextmanager
async def listening(app: web.Application, host: str, port: int) -> AsyncIterator[str]:
    # aiohttp logs what it could not parse, and that can be a header with a key in it.
    logging.getLogger("aiohttp.server").addFilter(_without_details)
    runner = web.AppRunner(
        app, access_log=None, handler_cancellation=True, shutdown_timeout=DRAIN_SECONDS
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=1024).start()
        except OSError as error:
            address = f"{host}:{port}"
            if error.errno == errno.EADDRINUSE:
                raise HotsetError(f"{address} is in use. Choose another with --port.") from None
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise HotsetError(f"cannot listen on {address}: {reason}.") from None
        yield str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))
    finally:
        await runner.cleanup()


def on_sigterm() -> asyncio.Event:
    stop = asyncio.Event()
    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    return stop


def _warm_up() -> None:
    count_tokens("")
    model_named("claude-sonnet-4-6")
    # What start-up made lives for good, so the collector need not keep walking it.
    gc.freeze()


def _without_details(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, Exception):
        log_fault("A request failed", error)
    return error is None
