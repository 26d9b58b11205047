"""Learns a model's window from its server's list of models."""

import asyncio
from collections.abc import Hashable
from contextlib import suppress

from aiohttp import web
from cachetools import LRUCache
from yarl import URL

from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.proxy.relay import UNREACHABLE
from hotset.proxy.upstream import Upstream, passed_on
from hotset.session import Caller, Manager, lessons
from hotset.wire.base import Request, count

ASK_EVERY, WAIT_SECONDS = 600, 3
_ROUTES = ("/chat/completions", "/responses", "/messages")
_WINDOW_FIELDS = (
    ("meta", "n_ctx"),  # llama.cpp
    ("max_model_len",),  # vLLM, SGLang
    ("context_length",),  # OpenRouter, Together, Fireworks, Kimi
    ("max_context_length",),  # Mistral
    ("context_window",),  # Groq
    ("max_input_tokens",),  # LiteLLM
)


class Listings:
    def __init__(self, upstream: Upstream):
        self._upstream = upstream
        self._asked = LRUCache[Hashable, tuple[float, int]](lessons.REMEMBERED)

    async def consult(
        self, request: web.Request, parsed: Request, caller: Caller, manager: Manager
    ) -> None:
        """Asks the server that this request goes to, with the request's own key."""
        if not (parsed.profile.window_varies and parsed.format.has_tools(parsed)):
            return
        about, now = (manager.store.tenant, lessons.subject(parsed, caller)), manager.clock()
        asked_at, before = self._asked.get(about, (-ASK_EVERY, 0))
        if now - asked_at < ASK_EVERY or not (url := _list_beside(self._upstream.url_for(request))):
            return
        self._asked[about] = now, before
        with suppress(*UNREACHABLE):
            async with (
                asyncio.timeout(WAIT_SECONDS),
                await self._upstream.fetch("GET", url, passed_on(request.headers)) as response,
            ):
                window = window_in(jsonio.object_in(await response.read()) or {}, parsed.model)
            # A refusal may have told better since, so only a change in the list counts.
            if window and window != before:
                self._asked[about] = now, window
                manager.lessons.learn(parsed, caller, window=window)


def _list_beside(url: URL) -> URL | None:
    path = url.raw_path.rstrip("/")
    if not (route := next((route for route in _ROUTES if path.endswith(route)), None)):
        return None
    return url.with_path(path.removesuffix(route) + "/models", encoded=True, keep_query=True)


def window_in(listing: Json, model: str) -> int:
    """Zero if the list does not say."""
    data = listing.get("data")
    entries = [entry for entry in data if isinstance(entry, dict)] if isinstance(data, list) else []
    # llama.cpp serves its one model under any name.
    only = entries if len(entries) == 1 and "meta" in entries[0] else []
    named = [entry for entry in entries if entry.get("id") == model] or only
    return next(filter(None, (count(e, *path) for e in named for path in _WINDOW_FIELDS)), 0)
