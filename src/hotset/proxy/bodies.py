"""Reading request bodies in bounded memory, however well they are compressed."""

import asyncio
from contextlib import AsyncExitStack, suppress

from aiohttp import web

from hotset.proxy.upstream import is_encoded

LARGEST_BODY = 128 * 2**20
LIGHT_BODY = 4 * 2**20
"""A larger one is worked on in a thread, so that other conversations go on meanwhile."""
INFLATING_SECONDS = 60


class Bodies:
    def __init__(self) -> None:
        # A few kilobytes can inflate to the limit, so only one body at a time may grow large.
        self._inflating = asyncio.Lock()

    async def read(self, request: web.Request) -> bytes:
        """aiohttp's own `read` inflates the whole limit in one step, and holds it twice over."""
        if (request.content_length or 0) > LARGEST_BODY:
            raise web.HTTPRequestEntityTooLarge(LARGEST_BODY, request.content_length or 0)
        chunks: list[bytes] = []
        if await _read_past(LIGHT_BODY, request, chunks):
            async with AsyncExitStack() as turn:
                if is_encoded(request):
                    await turn.enter_async_context(self._inflating)
                    await turn.enter_async_context(asyncio.timeout(INFLATING_SECONDS))
                if await _read_past(LARGEST_BODY, request, chunks):
                    chunks.clear()
                    raise web.HTTPRequestEntityTooLarge(LARGEST_BODY, LARGEST_BODY + 1)
        return b"".join(chunks)


async def _read_past(limit: int, request: web.Request, chunks: list[bytes]) -> bool:
    """False if the body ends first."""
    size = sum(map(len, chunks))
    while chunk := await request.content.readany():
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            return True
        if size > LIGHT_BODY:
            # Inflating never waits for the network, so it would never let others go on.
            await asyncio.sleep(0)
    return False


async def drop_the_rest(request: web.Request, response: web.StreamResponse) -> None:
    """After a refusal aiohttp reads the body to its end, which for a compressed one may be far."""
    if not request.content.is_eof() and is_encoded(request):
        response.force_close()
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write_eof()
        request.protocol.force_close()
