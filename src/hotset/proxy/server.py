"""Starting and stopping the proxy."""

import asyncio
import errno
import logging
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, nullcontext
from threading import Event
from typing import Any

from aiohttp import web
from yarl import URL

from hotset import dashboard
from hotset.base.access import Guard
from hotset.base.settings import Settings
from hotset.base.tokens import count_tokens
from hotset.errors import HotsetError, log_fault
from hotset.providers import model_named
from hotset.proxy.monitor import Monitor
from hotset.proxy.routes import Proxy
from hotset.proxy.tenants import managers_for
from hotset.proxy.tuning import tune_process
from hotset.proxy.upstream import LONGEST_HEADER, ROUTES, Routes
from hotset.session import Manager
from hotset.store import Store, open_store
from hotset.store.sql import DEFAULT_TENANT
from hotset.store.sweeper import sweeper

log = logging.getLogger("hotset")

BACKLOG = 1024
THREADS = 16
"""With a remote store most of them are waiting for it."""
_NO_SUCH_ADDRESS = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)


@asynccontextmanager
async def serving(
    settings: Settings,
    *,
    finished: Event | None = None,
    routes: Routes | None = None,
    sockets: Sequence[socket.socket] = (),
    sweeps: bool = True,
) -> AsyncIterator[tuple[str, Manager]]:
    """Yields the proxy's URL once it is listening, and the default tenant's manager.

    `dashboard.link(url, manager.settings)` opens its dashboard, which says once it is `finished`.
    On leaving the block, requests that are under way are finished first.
    """
    managers = managers_for(dashboard.with_key(settings), open_store(settings.store))
    manager, proxy = managers[DEFAULT_TENANT], Proxy(managers)
    app = proxy.application()
    app[dashboard.FINISHED] = finished or Event()
    app[ROUTES] = routes or Routes()
    try:
        manager.journal.attempt(lambda: manager.store.steering(""))
        _warm_up()
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
        sockets = sockets or bound(settings.host, settings.port)
        async with _running(app, sockets) as sites:
            with sweeper(manager) if sweeps else nullcontext():
                try:
                    yield url_of(settings.host, sockets), manager
                finally:
                    await _drain(proxy.monitor, sites, settings)
    finally:
        for each in managers.values():
            each.close()


async def _drain(monitor: Monitor, sites: Sequence[web.BaseSite], settings: Settings) -> None:
    """aiohttp's own shutdown stops reading, which would strand a request that is still arriving."""
    monitor.draining = True
    log.info("draining")
    await asyncio.sleep(settings.notice_seconds)
    for site in sites:
        await site.stop()
    if left := await monitor.drained(settings.drain_seconds):
        log.warning("Stopping with requests still under way: %d. See drain_seconds.", left)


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
    sockets = bound(host, port)
    async with _running(app, sockets):
        yield url_of(host, sockets)


def bound(host: str, port: int) -> list[socket.socket]:
    """Listening, at each address that the host has."""
    with ExitStack() as undo:
        sockets = []
        try:
            found = socket.getaddrinfo(
                host or None, port, 0, socket.SOCK_STREAM, 0, socket.AI_PASSIVE
            )
            for family, (ip, _, *rest) in dict.fromkeys((each[0], each[4]) for each in found):
                try:
                    made = socket.create_server((ip, port, *rest), family=family, backlog=BACKLOG)
                except OSError as error:
                    # `localhost` also names ::1 on machines with IPv6 switched off.
                    if error.errno in _NO_SUCH_ADDRESS and family == socket.AF_INET6 and found[1:]:
                        continue
                    raise
                sockets.append(undo.enter_context(made))
                port = made.getsockname()[1]
        except OSError as error:
            address = f"{host}:{port}"
            if error.errno == errno.EADDRINUSE:
                raise HotsetError(f"{address} is in use. Choose another with --port.") from None
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise HotsetError(f"cannot listen on {address}: {reason}.") from None
        undo.pop_all()
    return sockets


def url_of(host: str, sockets: Sequence[socket.socket]) -> str:
    return str(URL.build(scheme="http", host=host, port=sockets[0].getsockname()[1]))


@asynccontextmanager
async def _running(
    app: web.Application, sockets: Sequence[socket.socket]
) -> AsyncIterator[list[web.SockSite]]:
    # aiohttp logs what it could not parse, and that can be a header with a key in it.
    logging.getLogger("aiohttp.server").addFilter(_without_details)
    runner = web.AppRunner(
        app,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=0.5,
        max_field_size=LONGEST_HEADER,
    )
    await runner.setup()
    try:
        sites = [web.SockSite(runner, each, backlog=BACKLOG) for each in sockets]
        for site in sites:
            await site.start()
        yield sites
    finally:
        await runner.cleanup()


def run(main: Coroutine[Any, Any, None]) -> None:
    """Runs a proxy that has this process to itself."""
    tune_process()
    if sys.platform == "win32":
        asyncio.run(main)
    else:
        import uvloop

        uvloop.run(main)


def on_sigterm() -> asyncio.Event:
    stop = asyncio.Event()
    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    return stop


def _warm_up() -> None:
    """Loads the vocabulary and the prices, so that the first request need not."""
    count_tokens("")
    model_named("claude-sonnet-4-6")


def _without_details(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, Exception):
        log_fault("A request failed", error)
    return error is None
