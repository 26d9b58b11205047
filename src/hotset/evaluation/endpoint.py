"""A Messages or OpenAI-compatible endpoint."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp

from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.base.text import shorten
from hotset.errors import HotsetError
from hotset.evaluation.requests import Api
from hotset.evaluation.strategies import Send
from hotset.loop import recover

PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions"}
PATIENCE = 600


class _Refused(Exception):
    def __init__(self, response: aiohttp.ClientResponse, said: str) -> None:
        super().__init__(f"{response.status}: {said}")
        self.response = response


@asynccontextmanager
async def endpoint(base: str, api: Api, key: str | None) -> AsyncIterator[Send]:
    url = base.rstrip("/").removesuffix("/v1") + PATHS[api]
    headers = {"anthropic-version": "2023-06-01"} if api == "messages" else {}
    if key:
        headers |= {"x-api-key": key} if api == "messages" else {"authorization": f"Bearer {key}"}
    timeout = aiohttp.ClientTimeout(PATIENCE)

    async def post(request: Json) -> bytes:
        # Following a redirect would hand the key to whichever host it names.
        async with session.post(url, json=request, allow_redirects=False) as response:
            body = await response.read()
        if response.status == 200:
            return body
        said = body.decode(errors="replace")
        raise _Refused(response, said.replace(key, "<key>") if key else said)

    async def send(request: Json) -> Json:
        tried = 0
        while True:
            try:
                return _decoded(await post(request), url, api)
            except (_Refused, aiohttp.ClientError, TimeoutError) as error:
                recovery = recover(request, error, tried=tried)
                if recovery is None:
                    what = "answered" if isinstance(error, _Refused) else "cannot be reached:"
                    said = shorten(str(error) or "it timed out", 300)
                    raise HotsetError(f"{url} {what} {said}") from error
            tried += 1
            await asyncio.sleep(recovery.delay)

    # The user's HTTPS_PROXY is for the way out, never for a server on this machine.
    outward = url.startswith("https:")
    async with aiohttp.ClientSession(
        headers=headers, timeout=timeout, trust_env=outward
    ) as session:
        yield send


def _decoded(body: bytes, url: str, api: Api) -> Json:
    with suppress(ValueError, LookupError, TypeError):
        reply: Json = jsonio.loads(body)
        if api == "messages" and isinstance(reply["content"], list):
            return reply
        if api == "chat" and isinstance(reply["choices"][0]["message"], dict):
            return reply
    raise HotsetError(f"{url} did not answer in the {api} format. Check --api.")
