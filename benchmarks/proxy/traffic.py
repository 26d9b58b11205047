"""Streamed conversations that are written out beforehand, and a provider that only plays them back.

The tests' strict mock spends milliseconds on a request, which would hide a quick proxy. It spells
the replies here, once. The provider finds a request's reply by a tag in its newest result, and
reports a usage in step with the size of what it was sent.
"""

import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count

import aiohttp
from aiohttp import web

from tests.providers import Agent, Call, Prompt, Reply, Usage, chat, file_text, messages, responses
from tests.providers.server import MAX_BODY, frame

OLD_RESULT_TOKENS, NEW_RESULT_TOKENS = 1_200, 300
BYTES_PER_TOKEN = 3.1
TAG, TAG_DIGITS = "end of turn ", 8
SOME_USAGE, OUTPUT_TOKENS = 777_777_000, 20
SPELLERS = {"messages": messages, "chat": chat, "responses": responses}


@dataclass
class Exchange:
    path: str
    headers: dict[str, str]
    body: bytes
    ending: bytes
    """What a whole reply has near its end."""


class Stage:
    def __init__(self, provider_url: str, replies: dict[int, bytes], client: aiohttp.ClientSession):
        self.url, self._replies, self._client = provider_url, replies, client
        self._turns = count()

    def conversation(self, api: str, task: str, tokens: int, turns: int) -> list[Exchange]:
        """It opens with this many tokens, and each turn adds a call and its result."""
        agent, exchanges = Agent("", api).say(task), []
        for n in range(tokens // (OLD_RESULT_TOKENS + 40)):
            call = Call("Read", {"file_path": f"src/module_{n}.py"})
            agent.recite(call, file_text(f"{task} {n}", OLD_RESULT_TOKENS))
        call = Call("Read", {"file_path": "next.py"})
        agent.client.echo(agent.history, agent.client.spell(call))
        for n in range(turns):
            turn = next(self._turns)
            output = file_text(f"{task} new {n}", NEW_RESULT_TOKENS)
            body = agent.give(call, f"{output}\n{TAG}{turn:0{TAG_DIGITS}}").body()
            call = Call("Read", {"file_path": "next.py"})
            prompt = Prompt(api, body, agent.headers, [])
            prompt.usage = Usage(cache_read=SOME_USAGE, output=OUTPUT_TOKENS)
            reply = Reply("Let me look at the next file.", calls=[call])
            whole = SPELLERS[api].respond(prompt, reply, {})
            self._replies[turn] = b"".join(map(frame, SPELLERS[api].events(prompt, whole)))
            ending = {"messages": b"message_stop", "chat": b"[DONE]"}.get(api, b".completed")
            exchanges.append(
                Exchange(agent.endpoint, agent.headers, json.dumps(body).encode(), ending)
            )
            agent.client.echo(agent.history, agent.client.read(whole).items)
        return exchanges

    async def play(self, url: str, exchange: Exchange) -> float:
        """The seconds from the request's first byte to the reply's last, on a kept connection."""
        started = time.perf_counter()
        async with self._client.post(
            url + exchange.path, data=exchange.body, headers=exchange.headers
        ) as response:
            stream = await response.read()
        seconds = time.perf_counter() - started
        assert response.status == 200 and exchange.ending in stream, stream[-500:]
        return seconds


@asynccontextmanager
async def stage() -> AsyncIterator[Stage]:
    replies: dict[int, bytes] = {}

    async def answer(request: web.Request) -> web.StreamResponse:
        body = await request.read()
        at = body.rindex(TAG.encode()) + len(TAG)
        stream, tokens = replies[int(body[at : at + TAG_DIGITS])], len(body) / BYTES_PER_TOKEN
        for more in (0, OUTPUT_TOKENS):
            stream = stream.replace(b"%d" % (SOME_USAGE + more), b"%d" % (tokens + more))
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        await response.write_eof(stream)
        return response

    app = web.Application(client_max_size=MAX_BODY)
    app.router.add_post("/{path:.*}", answer)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, keepalive_timeout=3600)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        # Below uvicorn's five seconds, so that no request meets a connection as it closes.
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(keepalive_timeout=4)
        ) as client:
            yield Stage(f"http://127.0.0.1:{runner.addresses[0][1]}", replies, client)
    finally:
        await runner.cleanup()
