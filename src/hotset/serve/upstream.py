"""The way to the providers."""

from collections.abc import AsyncIterable, Mapping, Sequence
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from hotset.serve.guard import is_loopback

ANTHROPIC, OPENAI = "https://api.anthropic.com", "https://api.openai.com"
CHATGPT = "https://chatgpt.com/backend-api/codex"
CONNECT_SECONDS = 30
SILENT_SECONDS = 3600

_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"}
    | {"te", "trailer", "transfer-encoding", "upgrade", "host", "expect"}
    # Bodies are decoded on the way through, and may change.
    | {"content-length", "content-encoding", "accept-encoding"}
)


def passed_on(headers: Mapping[str, str]) -> CIMultiDict[str]:
    return CIMultiDict(
        (name, value)
        for name, value in headers.items()
        if (lower := name.lower()) not in _HOP_BY_HOP
        and not lower.startswith(("x-hotset-", "access-control-"))
    )


class Upstream:
    def __init__(self, base: str | None):
        self._base = base.rstrip("/").removesuffix("/v1") if base else None
        self._proxies = getproxies()
        self._routes: dict[URL, str | None] = {}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("User-Agent", "Content-Type"),
        )

    def url_for(self, request: web.Request) -> URL:
        path, headers = request.rel_url.raw_path_qs, request.headers
        if self._base:
            base = self._base
        elif "chatgpt-account-id" in headers:
            base, path = CHATGPT, path.removeprefix("/v1")
        else:
            claimed = "anthropic-version" in headers or "x-api-key" in headers
            base = ANTHROPIC if claimed or path.startswith(("/v1/messages", "/api/")) else OPENAI
        return URL(base + path, encoded=True)

    async def send(
        self,
        request: web.Request,
        body: bytes | AsyncIterable[bytes] | None,
        betas: Sequence[str] = (),
    ) -> aiohttp.ClientResponse:
        url, headers = self.url_for(request), passed_on(request.headers)
        theirs = ",".join(headers.getall("anthropic-beta", []))
        if missing := [beta for beta in betas if beta not in theirs]:
            headers["anthropic-beta"] = ",".join(filter(None, [theirs, *missing]))
        if body is request.content and request.content_length and not is_encoded(request):
            headers["content-length"] = str(request.content_length)
        return await self._session.request(
            request.method,
            url,
            data=body,
            headers=headers,
            allow_redirects=False,
            proxy=self._proxy(url),
        )

    def _proxy(self, url: URL) -> str | None:
        """The user's HTTPS_PROXY. aiohttp's own lookup takes a thread on every request."""
        origin, host = url.origin(), url.host or ""
        if origin not in self._routes:
            direct = is_loopback(host) or proxy_bypass(host)
            self._routes[origin] = None if direct else self._proxies.get(url.scheme)
        return self._routes[origin]

    async def close(self) -> None:
        await self._session.close()


def is_encoded(request: web.Request) -> bool:
    return request.headers.get("content-encoding", "identity").lower() != "identity"
