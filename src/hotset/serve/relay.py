"""Carries one turn between the client and the provider, through all its rounds."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

import aiohttp
from aiohttp import web

from hotset.core import jsonio
from hotset.core.jsonio import Json
from hotset.core.tools import RECALL_TOOL
from hotset.manager import Turn
from hotset.manager.books import Books
from hotset.manager.manager import log_fault
from hotset.serve.bookkeeper import Bookkeeper
from hotset.serve.monitor import visit
from hotset.serve.upstream import Upstream, passed_on
from hotset.serve.working import Worker
from hotset.wire.base import Format, Splicer
from hotset.wire.sse import Decoder

T = TypeVar("T")

PING_SECONDS = 5
UNREACHABLE = (aiohttp.ClientError, TimeoutError)
MALFORMED = (LookupError, TypeError, ValueError, AttributeError)
"""What reading a reply raises when it breaks its API's grammar."""


def error_response(format: Format, status: int, message: str) -> web.Response:
    body = jsonio.dumps(format.error(status, f"hotset: {message}"))
    return web.Response(status=status, body=body, content_type="application/json")


def unreachable(error: Exception) -> str:
    """Only the kind of error: its text can hold the URL, and a URL can hold a key."""
    return f"the connection to the provider failed ({type(error).__name__})"


def decoded(body: bytes) -> Json | None:
    try:
        value = jsonio.loads_shallow(body)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def is_stream(response: aiohttp.ClientResponse, asked: bool) -> bool:
    """Some backends stream with no content type."""
    kind = response.content_type
    return kind == "text/event-stream" or (asked and kind != "application/json")


class _Outlet:
    """The reply to the client. What is ready together leaves in one write."""

    def __init__(self, request: web.Request, response: aiohttp.ClientResponse):
        self._request, self._headers = request, passed_on(response.headers)
        self._begun: web.StreamResponse | None = None
        self.ready: list[bytes] = []

    async def flush(self, more: bytes = b"") -> web.StreamResponse:
        if self._begun is None:
            self._begun = web.StreamResponse(headers=self._headers)
            await self._begun.prepare(self._request)
        if data := self._taken(more):
            await self._begun.write(data)
        return self._begun

    async def end(self, last: bytes) -> web.StreamResponse:
        data, response = self._taken(last), self._begun
        if response is None:
            response, data = web.Response(body=data, headers=self._headers), b""
            await response.prepare(self._request)
        # Clients hang up on the last event, before this handler has returned.
        visit.get().status = response.status
        await response.write_eof(data)
        return response

    def _taken(self, more: bytes) -> bytes:
        data, self.ready = b"".join([*self.ready, more]), []
        return data


class Relay:
    def __init__(
        self,
        request: web.Request,
        turn: Turn,
        upstream: Upstream,
        work: Worker,
        keeper: Bookkeeper | None,
    ):
        self.request, self.turn, self.upstream, self.work = request, turn, upstream, work
        self.format, self._keeper = turn.format, keeper
        self._response: aiohttp.ClientResponse | None = None
        self._refusal = b""
        self.books: Books | None = None
        """Once the client has been given a whole reply."""

    async def run(self) -> web.StreamResponse:
        try:
            response = await self._send()
            if response.status == 200 and is_stream(response, self.turn.request.stream):
                return await self._stream(response)
            return await self._whole(response)
        except UNREACHABLE as error:
            return error_response(self.format, 502, unreachable(error))
        finally:
            if self._response:
                # If the client has hung up, this is what stops the provider generating.
                self._response.close()
            if not self.books and self.turn.replies:
                await self.work(self.turn.abandoned().save, shielded=True)
            elif (layout := self.turn.placed.layout).pending:
                # The retry may reach another process, which must not plan it otherwise.
                await self.work(lambda: self.turn.manager.journal.settle(layout), shielded=True)

    async def _send(self) -> aiohttp.ClientResponse:
        while True:
            body = await self.work(self.turn.body)
            response = await self.upstream.send(self.request, body, self.turn.betas)
            self._response = response
            if response.status == 200:
                return response
            self._refusal = await response.read()
            if response.status != 400 or not await self.work(
                lambda: self.turn.recover(self._refusal)
            ):
                return response

    async def _take(self, reply: Json, live: _Outlet | None = None) -> bool:
        """A recall may search a great deal of text."""
        recalls = RECALL_TOOL.encode() in jsonio.dumps(self.format.as_declared(reply))
        if recalls and live:
            await live.flush()
        return await self.work(lambda: self.turn.take(reply), heavy=recalls)

    async def _finish(self, out: _Outlet, last: bytes) -> web.StreamResponse:
        # The next request may reach another process, which must find what came of this one.
        first = self.turn.recalls or not self.turn.manager.alone
        try:
            if first:
                await self._save(None)
            return await out.end(last)
        finally:
            if not first:
                await self._save(self._keeper)

    async def _save(self, keeper: Bookkeeper | None) -> None:
        books = self.books = self.turn.books()
        await (keeper.save(books, self.work) if keeper else self.work(books.save, shielded=True))

    async def _whole(self, response: aiohttp.ClientResponse) -> web.StreamResponse:
        while response.status == 200:
            body = await response.read()
            reply = decoded(body)
            try:
                if reply is None:
                    raise ValueError("not an object")
                if not await self._take(reply):
                    shown = self.format.as_declared(self.turn.merged() or reply)
                    body = body if shown is reply else jsonio.dumps(shown)
                    return await self._finish(_Outlet(self.request, response), body)
            except MALFORMED:
                return web.Response(body=body, headers=passed_on(response.headers))
            response = await self._send()
        return web.Response(
            status=response.status, body=self._refusal, headers=passed_on(response.headers)
        )

    async def _stream(self, response: aiohttp.ClientResponse) -> web.StreamResponse:
        out = _Outlet(self.request, response)
        splicer = self.format.splicer(self.turn.request)
        try:
            while (reply := await self._splice(response, splicer, out)) is not None:
                if not await self._take(reply, out):
                    return await self._finish(out, splicer.ending(self.turn.merged()))
                response = await self._pinging(self._send(), splicer, out)
                if response.status != 200:
                    error = decoded(self._refusal) or {}
                    if not isinstance(error.get("error"), dict):
                        error = self.format.error(response.status, f"HTTP {response.status}")
                    visit.get().status = response.status
                    return await out.flush(splicer.error(error))
            problem = "the provider's stream ended before the reply did"
        except UNREACHABLE as error:
            problem = unreachable(error)
        except MALFORMED as error:
            log_fault("The provider's stream could not be read", error)
            problem = "the provider's stream breaks the API's grammar"
        visit.get().status = 502
        failure = self.format.error(502, f"hotset: {problem}")
        return await out.flush(b"" if splicer.failed else splicer.error(failure))

    async def _splice(
        self, response: aiohttp.ClientResponse, splicer: Splicer, out: _Outlet
    ) -> Json | None:
        decoder = Decoder()
        splicer.begin(self.turn.check)
        while True:
            if not response.content.is_eof():
                await out.flush()
            chunk = await response.content.readany()
            out.ready += [splicer.feed(event) for event in decoder.feed(chunk)]
            if not chunk:
                return None if splicer.failed else splicer.reply()

    @staticmethod
    async def _pinging(waiting: Awaitable[T], splicer: Splicer, out: _Outlet) -> T:
        """Silence would trip the client's idle timeout."""
        task = asyncio.ensure_future(waiting)
        try:
            while not task.done():
                await out.flush(splicer.ping)
                await asyncio.wait([task], timeout=PING_SECONDS)
            return await task
        finally:
            task.cancel()
