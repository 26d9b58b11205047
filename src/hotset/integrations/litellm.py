"""A callback for the LiteLLM proxy. Like hotset's own proxy, it answers recalls unseen.

litellm_settings:
  callbacks: hotset.integrations.litellm.callback
"""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import ExitStack, aclosing
from functools import cache
from typing import Any
from urllib.parse import parse_qsl
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from hotset import wire
from hotset.base import jsonio
from hotset.base.credentials import keys_among, keys_in
from hotset.base.jsonio import Json
from hotset.base.settings import Settings, load_settings
from hotset.core.conversation.blocks import digest
from hotset.errors import BadRequest, needs_extra
from hotset.session import Caller, Exchange, Manager, scopes
from hotset.store import open_store
from hotset.store.sweeper import sweeper
from hotset.wire.base import Request

with needs_extra("litellm"):
    from litellm.integrations.custom_logger import CustomLogger

    from hotset.integrations.litellm_host import PREVIOUS, concealed, deployed_model, revealed
    from hotset.integrations.litellm_rounds import EDITED, Rounds, Watcher

log = logging.getLogger("hotset")

_ROUTES = {
    "acompletion": wire.CHAT,
    "anthropic_messages": wire.MESSAGES,
    "aresponses": wire.RESPONSES,
}
_READ = (
    *("stream", "stream_options", "n", "thinking", "cache_control", "prompt_cache_options"),
    *("store", "thread", "previous_response_id", "conversation", "background", "prompt"),
)


class HotsetCallback(CustomLogger):  # type: ignore[misc, unused-ignore]
    """Settings come from `HOTSET_*` and `hotset.toml`, as the proxy's do."""

    def __init__(self, settings: Settings | None = None):
        super().__init__()
        settings = settings or load_settings()
        manager = self.manager = Manager(settings, open_store(settings.store))
        manager.journal.attempt(lambda: manager.store.steering(""))
        self._host = Watcher if settings.watch else Rounds
        self._upkeep = ExitStack()
        self._upkeep.enter_context(sweeper(manager))
        # Not by the call's id, which a client may choose. A failed call's entry goes with it.
        self._calls: WeakKeyDictionary[Any, tuple[Exchange, str]] = WeakKeyDictionary()

    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: Json, call_type: str
    ) -> Json:
        if call_type not in _ROUTES or data.get("litellm_logging_obj") is None:
            return data
        try:
            exchange = await asyncio.to_thread(self._begin, user_api_key_dict, data, call_type)
            if call_type == "aresponses" and isinstance(data.get(PREVIOUS), str):
                await self._resume(user_api_key_dict, data)
        except BadRequest as error:
            # LiteLLM accepts more than the APIs do, and has its own errors for the rest.
            log.warning("A request was left as it came: %s.", error)
            return data
        if exchange:
            self._calls[data["litellm_logging_obj"]] = exchange, call_type
            data.update(self._host.first_round(exchange))
        return data

    async def async_post_call_success_hook(
        self, data: Json, user_api_key_dict: Any, response: Any
    ) -> Any:
        rounds = self._rounds(data, user_api_key_dict)
        return await rounds.whole(response) if rounds else response

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: AsyncIterator[Any], request_data: Json
    ) -> AsyncGenerator[Any]:
        if rounds := self._rounds(request_data, user_api_key_dict):
            async with aclosing(rounds.streamed(response)) as chunks:
                async for chunk in chunks:
                    yield chunk
        else:
            async for chunk in response:
                yield chunk

    def _begin(self, key: Any, data: Json, route: str) -> Exchange | None:
        model = deployed_model(data.get("model"), key)
        format = _ROUTES[route].for_model(model)
        request = {name: data[name] for name in (*EDITED, *_READ) if data.get(name) is not None}
        parsed = self.manager.reader.read(jsonio.dumps(request | {"model": model}), format)
        if format.out_of_reach(parsed):
            return None
        return Exchange(self.manager, parsed, self._caller(key, data, parsed)).plan()

    def _caller(self, key: Any, data: Json, request: Request) -> Caller:
        """A client names its conversation and its memory, so both count only within its key."""
        caller = _as_sent(key, data)
        owner = digest(str(key.team_id), str(key.user_id or key.api_key))[:12]
        session, scope = caller.session, None
        if self.manager.settings.memory:
            # One key or team may serve many end users.
            scope = scopes.scope_of(request, caller, shared=True)
        return replace(
            caller,
            session=session and f"{owner}/{session}",
            scope=scope and f"{owner}/{scope}",
            sets_headers=False,
        )

    async def _resume(self, key: Any, data: Json) -> None:
        """A reply that recalled is several to the provider, and the client knows only one id."""
        request = {"input": data.get("input"), PREVIOUS: await revealed(data[PREVIOUS], key)}
        parsed = self.manager.reader.read(jsonio.dumps(request), wire.RESPONSES)
        if body := await asyncio.to_thread(self.manager.resumed, parsed, _as_sent(key, data)):
            resumed = jsonio.loads(body)
            data.update(
                {"input": resumed["input"], PREVIOUS: await concealed(resumed[PREVIOUS], key)}
            )

    def _rounds(self, data: Json, key: Any) -> Rounds | None:
        call = data.get("litellm_logging_obj")
        if call is None or call not in self._calls:
            return None
        exchange, route = self._calls.pop(call)
        return self._host(self, exchange, route, key, data)


def _as_sent(key: Any, data: Json) -> Caller:
    sent = data.get("proxy_server_request") or {}
    # LiteLLM takes the caller's keys out of the headers that it shows, and keeps them apart.
    raw = (data.get("secret_fields") or {}).get("raw_headers") or {}
    query = dict(parse_qsl(str(sent.get("url") or "").partition("?")[2]))
    keys = keys_in(_lowered(raw), query) + keys_among([data.get("api_key")])
    # It also knows an end user by headers of its own.
    options = data | {"user": key.end_user_id or data.get("user")}
    return Caller.of(_lowered(sent.get("headers") or {}), options, keys)


def _lowered(headers: Json) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}


@cache
def __getattr__(name: str) -> HotsetCallback:
    # Made on first use, so that importing this module opens no store.
    if name != "callback":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return HotsetCallback()
