"""The way to the providers."""

import asyncio
import logging
import os
import re
import secrets
import socket
import ssl
from collections.abc import AsyncIterable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from hotset import clients, providers
from hotset.base.access import is_loopback
from hotset.base.paths import private_file
from hotset.proxy import paths
from hotset.wire import with_betas

log = logging.getLogger("hotset")

EXTRA_CAS = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")
CONNECT_SECONDS = 30
SILENT_SECONDS = 3600
LONGEST_HEADER = 2**16
"""aiohttp's own limit is 8 KB, which a company's login token or a gateway's cookie can pass."""
KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 60, "TCP_KEEPCNT": 5}
"""As the vendors' SDKs have them. A firewall forgets a connection on which a model thinks long."""

_CLOSED = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError)
_VERSIONED = re.compile(r"/v\d\w*(?:/openai)?$|/deployments/[^/]+$")
_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"}
    | {"te", "trailer", "transfer-encoding", "upgrade", "host", "expect"}
    # Bodies are decoded on the way through, and may change.
    | {"content-length", "content-encoding", "accept-encoding"}
)


def passed_on(headers: Mapping[str, str]) -> CIMultiDict[str]:
    return CIMultiDict([header for header in headers.items() if _travels(header[0])])


@lru_cache(maxsize=256)
def _travels(name: str) -> bool:
    name = name.lower()
    return name not in _HOP_BY_HOP and not name.startswith(("x-hotset-", "access-control-"))


class Routes:
    """Paths on the proxy that stand for a client's own base URLs.

    Each is random, so it tells the process list nothing, and no stranger can pick a destination.
    """

    def __init__(self, folder: Path | None = None):
        """With a `folder` they are kept there, so that other processes can add to them."""
        self._folder = folder
        self._bases: dict[str, URL | None] = {}

    def add(self, base: URL | None) -> str:
        """The path. With no base, each request to it names its whole URL in `x-hotset-url`."""
        self._load()
        if known := [path for path, its in self._bases.items() if its == base]:
            return known[0]
        name = secrets.token_hex(12)
        self._bases[f"/via/{name}"] = base
        if self._folder:
            # An empty file would read as a route with no base.
            draft = private_file(self._folder / f"{name}.new")
            draft.write_text(str(base or ""))
            draft.replace(draft.with_suffix(".url"))
        return f"/via/{name}"

    def _load(self) -> None:
        for file in self._folder.glob("*.url") if self._folder else ():
            base = file.read_text()
            self._bases[f"/via/{file.stem}"] = URL(base, encoded=True) if base else None

    def url_for(self, request: web.Request) -> URL | None:
        given = request.rel_url
        path = "/".join(given.raw_path.split("/")[:3])
        if path not in self._bases:
            self._load()
        if path not in self._bases:
            return None
        if (base := self._bases[path]) is None:
            return URL(request.headers.get("x-hotset-url", ""), encoded=True)
        return _below(base, given.raw_path_qs.removeprefix(path))


def _below(base: URL, target: str) -> URL:
    path, _, asked = target.partition("?")
    query = "&".join(filter(None, [base.raw_query_string, asked]))
    url = base.with_path(base.raw_path.rstrip("/") + path, encoded=True)
    return URL(f"{url}?{query}", encoded=True) if query else url


VENDOR = URL("http://vendor.invalid")
"""As a route's base: its requests go where they would have gone with no route."""
ROUTES = web.AppKey("routes", Routes)


def _without_v1(base: URL) -> URL:
    """Clients add that themselves."""
    path = base.raw_path.rstrip("/").removesuffix("/v1")
    return base.with_path(path, encoded=True, keep_query=True)


def _names_its_version(base: URL) -> bool:
    """As Gemini's, GLM's and Azure's do. The client's own `/v1` then has no place."""
    return bool(_VERSIONED.search(base.raw_path)) or (
        "api-version" in base.query and base.raw_path.endswith("/openai")
    )


def _kept_alive(address: aiohttp.AddrInfoType) -> socket.socket:
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    for name, value in KEEP_ALIVE.items():
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


async def _note_reuse(session: aiohttp.ClientSession, trace: SimpleNamespace, _: object) -> None:
    trace.trace_request_ctx["reused"] = True


def _session(*, pooled: bool) -> aiohttp.ClientSession:
    tracing = aiohttp.TraceConfig()
    tracing.on_connection_reuseconn.append(_note_reuse)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=not pooled, socket_factory=_kept_alive),
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENT_SECONDS),
        max_field_size=LONGEST_HEADER,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("User-Agent", "Content-Type"),
        trace_configs=[tracing] if pooled else None,
    )


class Upstream:
    def __init__(self, base: str | None):
        self._base = _without_v1(URL(base, encoded=True)) if base else None
        self._proxy_of: dict[tuple[str, str], str | None] = {}
        self._pooled, self._fresh = _session(pooled=True), _session(pooled=False)

    def url_for(self, request: web.Request) -> URL:
        path, headers = request.rel_url.raw_path_qs, request.headers
        if path.startswith("/via/") and (routes := request.app.get(ROUTES)):
            if not (url := routes.url_for(request)):
                # A client of an earlier run: its key may be a gateway's, and is not for a vendor.
                raise web.HTTPNotFound(text="hotset: this address belongs to a run that has ended")
            if url.host != VENDOR.host:
                return url
            path = url.raw_path_qs
        if self._base:
            versioned = _names_its_version(self._base) and path.startswith("/v1/")
            return _below(self._base, path.removeprefix("/v1") if versioned else path)
        if backend := clients.backend_for(headers):
            base, path = backend, path.removeprefix("/v1")
        else:
            base = paths.cloud_for(request, path) or providers.addressed(path, headers).url
        return URL(base + path, encoded=True)

    async def check_signature(self, request: web.Request, body: bytes, region: str) -> None:
        """Only the user's own client knows a route, and a login may give it another key."""
        from hotset.proxy import bedrock

        routes = request.app.get(ROUTES)
        if not (routes and routes.url_for(request)):
            await asyncio.to_thread(bedrock.check_signature, request, body, region)

    async def send(
        self,
        request: web.Request,
        body: bytes | AsyncIterable[bytes] | None,
        betas: Sequence[str] = (),
    ) -> aiohttp.ClientResponse:
        url, headers = self.url_for(request), passed_on(request.headers)
        if betas:
            theirs = ",".join(headers.getall("anthropic-beta", []))
            headers["anthropic-beta"] = with_betas(theirs, betas)
        if body is request.content and request.content_length and not is_encoded(request):
            headers["content-length"] = str(request.content_length)
        if (region := paths.signed_region(request)) and isinstance(body, bytes):
            from hotset.proxy import bedrock

            sign = partial(bedrock.signed, request.method, url, headers, body, region)
            headers = await asyncio.to_thread(sign)
        return await self.fetch(request.method, url, headers, body)

    async def fetch(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | AsyncIterable[bytes] | None = None,
    ) -> aiohttp.ClientResponse:
        """A server may close an idle connection at any time, so one that fails gets a new one."""
        options: dict[str, Any] = {"data": body, "headers": headers, "allow_redirects": False}
        options |= {"proxy": self._proxy(url), "ssl": self._trust}
        # A body that is read as it arrives could not be sent again.
        if not isinstance(body, AsyncIterable):
            seen: dict[str, bool] = {}
            try:
                return await self._pooled.request(method, url, trace_request_ctx=seen, **options)
            except _CLOSED:
                if not seen:
                    raise
        return await self._fresh.request(method, url, **options)

    @cached_property
    def _trust(self) -> ssl.SSLContext | bool:
        """hotset now makes the connections that a client was told to trust a company's CA for."""
        files = [file for name in EXTRA_CAS if (file := os.environ.get(name))]
        if not files:
            return True
        context = ssl.create_default_context()
        for file in files:
            try:
                context.load_verify_locations(file)
            except OSError:
                log.warning("%s holds no certificates that can be read, and is left out.", file)
        return context

    def _proxy(self, url: URL) -> str | None:
        """The user's HTTPS_PROXY. aiohttp's own lookup takes a thread on every request."""
        origin = url.scheme, url.raw_authority
        if origin not in self._proxy_of:
            host = url.host or ""
            direct = is_loopback(host) or proxy_bypass(host)
            self._proxy_of[origin] = None if direct else _web_proxy(url.scheme)
        return self._proxy_of[origin]

    async def close(self) -> None:
        await self._pooled.close()
        await self._fresh.close()


def _web_proxy(scheme: str) -> str | None:
    proxies = getproxies()
    if scheme in proxies or not (for_all := proxies.get("all")):
        return proxies.get(scheme)
    if for_all.startswith("socks"):
        log.warning("ALL_PROXY names a SOCKS proxy, which hotset cannot use. Set HTTPS_PROXY.")
        return None
    return for_all if "://" in for_all else f"http://{for_all}"


def is_encoded(request: web.Request) -> bool:
    return request.headers.get("content-encoding", "identity").lower() != "identity"
