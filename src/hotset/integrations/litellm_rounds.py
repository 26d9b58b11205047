"""The rounds of one call through LiteLLM, given back as the one reply that LiteLLM expects."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from copy import copy
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any
from uuid import uuid4

import litellm
from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.litellm_core_utils.internal_call_metadata import without_budget_reservation
from litellm.llms.openai.responses.transformation import OpenAIResponsesAPIConfig
from litellm.proxy import proxy_server
from litellm.proxy.route_llm_request import route_request
from litellm.types.guardrails import GuardrailEventHooks

from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.errors import HotsetError
from hotset.session import Exchange, events
from hotset.session.events import Chunk, Data, Done, Failed, Job, NeedData, Reply, Send, Stream
from hotset.wire.chat import THINKING_FIELD
from hotset.wire.sse import Decoder, Event, encode

# LiteLLM keeps its own objects, and the caller's keys, in the same dict as the request.
EDITED = ("messages", "input", "system", "instructions", "tools", "tool_choice")
_OF_THE_FIRST_ROUND = ("litellm_logging_obj", "deployment", "_litellm_client_requested_model")


def _plain(value: Any) -> Json:
    """As LiteLLM would send it. Its replies to the Messages API are dicts already."""
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if key != "_hidden_params"}
    plain: Json = value.model_dump(mode="json", exclude_none=True, by_alias=True, warnings=False)
    return plain


def _edited(raw: bytes) -> Json:
    """The fields of a body that hotset may have changed."""
    body = jsonio.loads(raw)
    return {name: body[name] for name in EDITED if name in body}


@dataclass
class Rounds:
    callback: Any
    exchange: Exchange
    route: str
    key: Any
    data: Json
    _chunks: dict[bytes, Any] = field(default_factory=dict)
    """LiteLLM's own object for each event of this round, which goes on if the event does."""
    _thinking: list[Any] = field(default_factory=list)

    @staticmethod
    def first_round(exchange: Exchange) -> Json:
        """The changes to the request that LiteLLM is about to send."""
        return _edited(exchange.body())

    async def whole(self, response: Any) -> Any:
        """LiteLLM has sent the first round itself."""
        first = response
        async with self._closing():
            await self._next()
            self.exchange.receive(Reply(_plain(response)))
            while isinstance(event := await self._next(), Send):
                data, response = await self._ask_again(event)
                # Guardrails ran on the first round before this callback did, so they saw no other.
                known = _plain(response).get("id")
                hook = proxy_server.proxy_logging_obj.post_call_success_hook
                response = await hook(data=data, response=response, user_api_key_dict=self.key)
                if self.route == "aresponses":
                    # The hook that encrypts ids has yet to run on this call, and must do so once.
                    response.id = known
                self.exchange.receive(Reply(_plain(response)))
        if not isinstance(event, Done) or event.reply is None:
            return response
        if isinstance(response, dict):
            return response | event.reply
        rebuilt = type(response)(**event.reply)
        rebuilt._hidden_params = first._hidden_params
        return rebuilt

    async def streamed(self, stream: AsyncIterator[Any]) -> AsyncGenerator[Any]:
        async with self._closing(), AsyncExitStack() as opened:
            await self._next()
            decoder, chunks = self._begin(stream)
            while True:
                match event := await self._next():
                    case Send():
                        later: Any = self._guarded(*await self._ask_again(event))
                        # LiteLLM closes the first round's stream, and knows of no other.
                        if hasattr(later, "aclose"):
                            opened.push_async_callback(later.aclose)
                        decoder, chunks = self._begin(later)
                    case NeedData():
                        chunk = await anext(chunks, None)
                        found = [] if chunk is None else self._events(chunk, decoder)
                        self.exchange.receive(Chunk(found, last=chunk is None))
                    case Data():
                        for passed in self._as_chunks(event.events):
                            yield passed
                    case Failed():
                        # With no ending, the stream's own error has been passed on.
                        if event.ending:
                            raise HotsetError(f"hotset: {event.problem}")
                        return
                    case Done():
                        await self._close()
                        for passed in self._as_chunks(event.ending):
                            yield passed
                        return

    def _begin(self, stream: AsyncIterator[Any]) -> tuple[Decoder, AsyncIterator[Any]]:
        self._chunks, self._thinking = {}, []
        self.exchange.receive(Stream(self._with_thinking))
        return Decoder(), aiter(stream)

    async def _next(self) -> events.Event:
        while isinstance(event := self.exchange.next_event(), Job):
            running = asyncio.to_thread(event.run)
            await (asyncio.shield(running) if event.vital else running)
        return event

    async def _close(self) -> None:
        """Before the reply ends: the next request may reach another of LiteLLM's workers."""
        await asyncio.shield(asyncio.to_thread(self.exchange.close))

    @asynccontextmanager
    async def _closing(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self._close()

    async def _ask_again(self, send: Send) -> tuple[Json, Any]:
        """A call of its own, so that LiteLLM logs it and charges it to the same key."""
        data = {name: value for name, value in self.data.items() if name not in _OF_THE_FIRST_ROUND}
        data |= _edited(send.body) | {"litellm_call_id": str(uuid4())}
        bucket = "litellm_metadata" if "litellm_metadata" in data else "metadata"
        data[bucket] = without_budget_reservation(data.get(bucket) or {})
        data["proxy_server_request"] = copy(data.get("proxy_server_request"))
        # Recalled text has not been through the guardrails that mask or refuse a prompt.
        data = await proxy_server.proxy_logging_obj.pre_call_hook(
            self.key, data, self.route, guardrails_only=True
        )
        router, model = proxy_server.llm_router, proxy_server.user_model
        return data, await (await route_request(data, router, model, self.route, self.key))

    def _guarded(self, data: Json, stream: Any) -> Any:
        """Guardrails listed after this callback see every round through it. Others would not."""
        earlier = takewhile(lambda other: other is not self.callback, litellm.callbacks)
        guardrails = (other for other in earlier if isinstance(other, CustomGuardrail))
        if not any(g.should_run_guardrail(data, GuardrailEventHooks.post_call) for g in guardrails):
            return stream
        hook = proxy_server.proxy_logging_obj.async_post_call_streaming_iterator_hook
        return hook(response=stream, user_api_key_dict=self.key, request_data=data)

    def _events(self, chunk: Any, decoder: Decoder) -> list[Event]:
        if isinstance(chunk, bytes | str):
            raw = chunk if isinstance(chunk, bytes) else chunk.encode()
            return decoder.feed(raw) if raw else []
        data = _plain(chunk)
        event = Event(encode(data, named=self.route != "acompletion"), data)
        self._chunks[event.raw] = chunk
        if any(choice.get("delta", {}).get(THINKING_FIELD) for choice in data.get("choices", ())):
            self._thinking.append(chunk)
        return [event]

    def _with_thinking(self, reply: Json) -> Json:
        if self._thinking:
            built = _plain(litellm.stream_chunk_builder(self._thinking))["choices"][0]["message"]
            reply["choices"][0]["message"][THINKING_FIELD] = built.get(THINKING_FIELD)
        return reply

    def _as_chunks(self, data: bytes) -> Iterator[Any]:
        """Typed as the route's own chunks are, since guardrails and loggers read them next."""
        if data in self._chunks:
            # Nearly every chunk goes on as it came, and need not be read a second time.
            yield self._chunks.pop(data)
            return
        for event in Decoder().feed(data) if data else ():
            if event.raw in self._chunks:
                yield self._chunks.pop(event.raw)
            elif self.route == "anthropic_messages":
                yield event.raw
            elif event.data and self.route == "acompletion":
                yield litellm.ModelResponseStream(**event.data)
            elif event.data:
                yield OpenAIResponsesAPIConfig().transform_streaming_response("", event.data, None)


class Watcher(Rounds):
    """In watch mode the reply goes on untouched, and is only entered in the ledger."""

    @staticmethod
    def first_round(exchange: Exchange) -> Json:
        return {}

    async def whole(self, response: Any) -> Any:
        self.exchange.observe(_plain(response))
        await self._close()
        return response

    async def streamed(self, stream: AsyncIterator[Any]) -> AsyncGenerator[Any]:
        seen, decoder = [], Decoder()
        async for chunk in stream:
            seen += self._events(chunk, decoder)
            yield chunk
        if reply := self.exchange.format.reply_in(seen, self.exchange.request):
            self.exchange.observe(self._with_thinking(reply))
            await self._close()
