"""The way to the providers."""

import logging
import os
import secrets
import ssl
from collections.abc import AsyncIterable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from hotset import clients, providers
from hotset.base.access import is_loopback
from hotset.base.paths import private_file
from hotset.wire import with_betas

log = logging.getLogger("hotset")

EXTRA_CAS = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")
CONNECT_SECONDS = 30
SILENT_SECONDS = 3600
LONGEST_HEADER = 2**16
"""aiohttp's own limit is 8 KB, which a company's login token or a gateway's cookie can pass."""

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
        rest = base.raw_path.rstrip("/") + given.raw_path.removeprefix(path)
        query = "&".join(filter(None, [base.raw_query_string, given.raw_query_string]))
        return URL(f"{base.with_path(rest, encoded=True)}?{query}", encoded=True)


ROUTES = web.AppKey("routes", Routes)


class Upstream:
    def __init__(self, base: str | None):
        self._base = base.rstrip("/").removesuffix("/v1") if base else None
        self._proxy_of: dict[tuple[str, str], str | None] = {}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENT_SECONDS),
            max_field_size=LONGEST_HEADER,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("User-Agent", "Content-Type"),
        )

    def url_for(self, request: web.Request) -> URL:
        path, headers = request.rel_url.raw_path_qs, request.headers
        if path.startswith("/via/") and (routes := request.app.get(ROUTES)):
            if url := routes.url_for(request):
                return url
            # A client of an earlier run: its key may be a gateway's, and is not for a vendor.
            raise web.HTTPNotFound(text="hotset: this address belongs to a run that has ended")
        if self._base:
            base = self._base
        elif backend := clients.backend_for(headers):
            base, path = backend, path.removeprefix("/v1")
        else:
            base = providers.addressed(path, headers).url
        return URL(base + path, encoded=True)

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
        return await self._session.request(
            request.method,
            url,
            data=body,
            headers=headers,
            allow_redirects=False,
            proxy=self._proxy(url),
            ssl=self._trust,
        )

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
            self._proxy_of[origin] = None if direct else getproxies().get(url.scheme)
        return self._proxy_of[origin]

    async def close(self) -> None:
        await self._session.close()


def is_encoded(request: web.Request) -> bool:
    return request.headers.get("content-encoding", "identity").lower() != "identity"
