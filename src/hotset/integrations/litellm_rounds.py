"""The rounds of one call through LiteLLM, given back as the one reply that LiteLLM expects."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager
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

from hotset.core.jsonio import Json
from hotset.integrations.bridged import THINKING_FIELD
from hotset.manager import Turn
from hotset.wire.base import Splicer
from hotset.wire.sse import Decoder, Event, encode

_OF_THE_FIRST_ROUND = ("litellm_logging_obj", "deployment", "_litellm_client_requested_model")


def _plain(value: Any) -> Json:
    """As LiteLLM would send it. Its replies to the Messages API are dicts already."""
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if key != "_hidden_params"}
    plain: Json = value.model_dump(mode="json", exclude_none=True, by_alias=True, warnings=False)
    return plain


@dataclass
class Rounds:
    callback: Any
    turn: Turn
    route: str
    key: Any
    data: Json
    edited: Callable[[], Json]
    """The fields of the next round's request."""
    _chunks: dict[bytes, Any] = field(default_factory=dict)
    """LiteLLM's own object for each event of this round, which goes on if the event does."""
    _thinking: list[Any] = field(default_factory=list)
    _settled: bool = False

    async def whole(self, response: Any) -> Any:
        first = response
        async with self._paid_for():
            while await self._take(_plain(response)):
                data, response = await self._ask_again()
                # Guardrails ran on the first round before this callback did, so they saw no other.
                known = _plain(response).get("id")
                hook = proxy_server.proxy_logging_obj.post_call_success_hook
                response = await hook(data=data, response=response, user_api_key_dict=self.key)
                if self.route == "aresponses":
                    # The hook that encrypts ids has yet to run on this call, and must do so once.
                    response.id = known
            reply = self.turn.replies[-1]
            shown = self.turn.format.as_declared(await self._settle() or reply)
        if shown is reply or self._watching:
            return response
        if isinstance(response, dict):
            return response | shown
        rebuilt = type(response)(**shown)
        rebuilt._hidden_params = first._hidden_params
        return rebuilt

    async def streamed(self, stream: AsyncIterator[Any]) -> AsyncGenerator[Any]:
        splicer = self.turn.format.splicer(self.turn.request)
        async with self._paid_for():
            while True:
                async with aclosing(self._spliced(stream, splicer)) as chunks:
                    async for chunk in chunks:
                        yield chunk
                if (reply := self._reply(splicer)) is None:
                    ending = b"".join(event.raw for event in splicer.held)
                elif await self._take(reply):
                    stream = self._guarded(*await self._ask_again())
                    continue
                else:
                    ending = splicer.ending(await self._settle())
                for chunk in () if self._watching else self._as_chunks(ending):
                    yield chunk
                return

    @property
    def _watching(self) -> bool:
        return self.turn.manager.settings.watch

    async def _take(self, reply: Json) -> bool:
        if self._watching:
            self.turn.observe(reply)
            return False
        return await asyncio.to_thread(self.turn.take, reply)

    async def _settle(self) -> Json | None:
        """Saved before the reply ends: the next request may reach another worker."""
        books, self._settled = self.turn.books(), True
        await asyncio.shield(asyncio.to_thread(books.save))
        return self.turn.merged()

    @asynccontextmanager
    async def _paid_for(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            if not self._settled and self.turn.replies:
                await asyncio.shield(asyncio.to_thread(self.turn.abandoned().save))

    async def _ask_again(self) -> tuple[Json, Any]:
        """A call of its own, so that LiteLLM logs it and charges it to the same key."""
        data = {name: value for name, value in self.data.items() if name not in _OF_THE_FIRST_ROUND}
        data |= self.edited() | {"litellm_call_id": str(uuid4())}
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

    async def _spliced(self, stream: Any, splicer: Splicer) -> AsyncGenerator[Any]:
        splicer.begin(self.turn.check)
        self._chunks, self._thinking, decoder = {}, [], Decoder()
        try:
            async for chunk in stream:
                shown = b"".join(map(splicer.feed, self._events(chunk, decoder)))
                for passed in [chunk] if self._watching else self._as_chunks(shown):
                    yield passed
        finally:
            # LiteLLM closes the first round's stream, and knows of no other.
            if splicer.rounds > 1 and hasattr(stream, "aclose"):
                await stream.aclose()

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

    def _reply(self, splicer: Splicer) -> Json | None:
        reply = splicer.reply()
        if reply and self._thinking:
            built = _plain(litellm.stream_chunk_builder(self._thinking))["choices"][0]["message"]
            reply["choices"][0]["message"][THINKING_FIELD] = built.get(THINKING_FIELD)
        return reply

    def _as_chunks(self, events: bytes) -> Iterator[Any]:
        """Typed as the route's own chunks are, since guardrails and loggers read them next."""
        if events in self._chunks:
            # Nearly every chunk goes on as it came, and need not be read a second time.
            yield self._chunks.pop(events)
            return
        for event in Decoder().feed(events) if events else ():
            if event.raw in self._chunks:
                yield self._chunks.pop(event.raw)
            elif self.route == "anthropic_messages":
                yield event.raw
            elif event.data and self.route == "acompletion":
                yield litellm.ModelResponseStream(**event.data)
            elif event.data:
                yield OpenAIResponsesAPIConfig().transform_streaming_response("", event.data, None)
