"""Sends the requests that warm the provider's cache, behind the client's back."""

import asyncio
import logging

from aiohttp import web

from hotset.manager import Turn
from hotset.manager.books import Books
from hotset.manager.manager import log_fault
from hotset.manager.warming import Warming
from hotset.serve.relay import MALFORMED, UNREACHABLE, decoded
from hotset.serve.upstream import Upstream
from hotset.serve.working import Worker

log = logging.getLogger("hotset")

CLOSING_SECONDS = 5


class Warmer:
    def __init__(self, upstream: Upstream):
        self._upstream = upstream
        self._running: set[asyncio.Task[None]] = set()

    def start(self, request: web.Request, turn: Turn, books: Books, work: Worker) -> None:
        """It goes out with the headers, and so the key, of the request that has just ended."""
        task = asyncio.create_task(self._warm(request, turn, books, work))
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def _warm(self, request: web.Request, turn: Turn, books: Books, work: Worker) -> None:
        try:
            warming = await work(lambda: Warming.after(turn, books), heavy=True)
            if not warming:
                return
            body = await work(warming.turn.body)
            async with await self._upstream.send(request, body, warming.turn.betas) as response:
                reply = decoded(await response.read()) or {}
            if response.status == 200:
                await work(lambda: warming.adopt(reply), shielded=True)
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
