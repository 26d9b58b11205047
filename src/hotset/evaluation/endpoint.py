"""A Messages or OpenAI-compatible endpoint."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
import msgspec

from hotset.core.jsonio import Json
from hotset.core.text import shorten
from hotset.errors import HotsetError
from hotset.evaluation.requests import Api
from hotset.evaluation.strategies import Send

PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions"}
REPLY_FIELD = {"messages": "content", "chat": "choices"}
PAUSES = (1, 4, 15)
"""Seconds before each new try, where the provider names none."""
LONGEST_PAUSE = 60
PATIENCE = 600


@asynccontextmanager
async def endpoint(base: str, api: Api, key: str | None) -> AsyncIterator[Send]:
    url = base.rstrip("/").removesuffix("/v1") + PATHS[api]
    headers = {"anthropic-version": "2023-06-01"} if api == "messages" else {}
    if key:
        headers |= {"x-api-key": key} if api == "messages" else {"authorization": f"Bearer {key}"}
    timeout = aiohttp.ClientTimeout(PATIENCE)

    async def post(request: Json) -> tuple[aiohttp.ClientResponse, bytes]:
        try:
            # Following a redirect would hand the key to whichever host it names.
            async with session.post(url, json=request, allow_redirects=False) as response:
                return response, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise HotsetError(f"{url} cannot be reached: {error or 'timed out'}") from error

    async def send(request: Json) -> Json:
        response, body = await post(request)
        for pause in PAUSES:
            if response.status != 429 and response.status < 500:
                break
            named = response.headers.get("retry-after", "")
            await asyncio.sleep(min(int(named), LONGEST_PAUSE) if named.isdecimal() else pause)
            response, body = await post(request)
        if response.status != 200:
            said = body.decode(errors="replace")
            said = shorten(said.replace(key, "<key>") if key else said, 300)
            raise HotsetError(f"{url} answered {response.status}: {said}")
        try:
            reply = msgspec.json.decode(body, type=Json)
        except msgspec.DecodeError:
            reply = {}
        if not isinstance(reply.get(REPLY_FIELD[api]), list):
            raise HotsetError(f"{url} did not answer in the {api} format. Check --api.")
        return reply

    # The user's HTTPS_PROXY is for the way out, never for a server on this machine.
    outward = url.startswith("https:")
    async with aiohttp.ClientSession(
        headers=headers, timeout=timeout, trust_env=outward
    ) as session:
        yield send
