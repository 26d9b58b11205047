"""Sends the requests that warm the provider's cache, behind the client's back."""

import asyncio
import logging

from aiohttp import web

from hotset.base import jsonio
from hotset.errors import log_fault
from hotset.proxy.relay import UNREACHABLE
from hotset.proxy.threads import Worker
from hotset.proxy.upstream import Upstream
from hotset.session import Exchange
from hotset.session.events import MALFORMED
from hotset.session.warming import Warming

log = logging.getLogger("hotset")

CLOSING_SECONDS = 5


class Warmer:
    def __init__(self, upstream: Upstream):
        self._upstream = upstream
        self._running: set[asyncio.Task[None]] = set()

    def start(self, request: web.Request, ended: Exchange, work: Worker) -> None:
        """It goes out with the headers, and so the key, of the request that has just ended."""
        task = asyncio.create_task(self._warm(request, ended, work))
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def _warm(self, request: web.Request, ended: Exchange, work: Worker) -> None:
        try:
            warming = await work(lambda: Warming.after(ended), slow=True)
            if not warming:
                return
            body = await work(warming.exchange.body)
            async with await self._upstream.send(request, body, warming.exchange.betas) as response:
                reply = jsonio.object_in(await response.read()) or {}
            if response.status == 200:
                await work(lambda: warming.adopt(reply), vital=True)
            else:
                log.warning("The provider refused to warm its cache: HTTP %d.", response.status)
        except UNREACHABLE:
            log.warning("The provider could not be reached to warm its cache.")
        except MALFORMED as error:
            log_fault("The cache could not be warmed", error)

    async def close(self) -> None:
        """What has been sent is paid for, and belongs in the ledger."""
        if self._running:
            _, late = await asyncio.wait(self._running, timeout=CLOSING_SECONDS)
            for task in late:
                task.cancel()
