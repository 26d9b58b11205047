"""The dashboard's door. What lies behind it is imported when someone first knocks.

Its key travels in the link's fragment, which browsers send to no server, and then in a header. A
cookie would go to every port of this host, and so to other users' programs.
"""

import secrets
from collections.abc import Awaitable, Callable, Iterable
from contextlib import ExitStack
from functools import cache
from threading import Event

from aiohttp import web
from msgspec.structs import replace

from hotset.base.access import fingerprint
from hotset.base.settings import Settings, Tenant
from hotset.store import Store

PREFIX = "/hotset"
ROUTE = "dashboard"
KEY_HEADER = "x-hotset-key"

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
FINISHED = web.AppKey("finished", Event)
"""Set once no more requests will come, as at the end of a demo."""


def with_key(settings: Settings) -> Settings:
    """A key that dies with the process is worthless to whoever takes the port next."""
    return replace(settings, dashboard_key=settings.dashboard_key or secrets.token_urlsafe(18))


def link(url: str, settings: Settings) -> str:
    """The address to open. `settings` are the running proxy's: `manager.settings`."""
    return f"{url}{PREFIX}/#key={settings.dashboard_key}"


@web.middleware
async def _way_in(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Someone who opens the proxy's own address in a browser is looking for the dashboard."""
    wants_page = request.path == "/" and "text/html" in request.headers.get("accept", "")
    if wants_page and request.method == "GET":
        return web.Response(status=302, headers={"location": PREFIX + "/"})
    return await handler(request)


def mount(
    app: web.Application, settings: Settings, store: Store, tenants: Iterable[Tenant] = ()
) -> None:
    """Nothing under the prefix goes upstream. The key says whose conversations are shown."""
    opened = ExitStack()
    keyed = {fingerprint(t.dashboard_key): t for t in tenants if t.dashboard_key}

    @cache
    def reader() -> Store:
        from hotset.store.upkeep import apart

        return opened.enter_context(apart(store))

    @cache
    def handler(tenant: Tenant | None) -> Handler:
        from hotset.dashboard.api import Dashboard

        own = settings.of(tenant) if tenant else settings
        view = reader().for_tenant(tenant.name) if tenant else reader()
        return Dashboard(own, view, app[FINISHED]).handle

    async def handle(request: web.Request) -> web.StreamResponse:
        return await handler(keyed.get(fingerprint(request.headers.get(KEY_HEADER, ""))))(request)

    async def close(_: web.Application) -> None:
        opened.close()

    app.setdefault(FINISHED, Event())
    app.middlewares.insert(0, _way_in)
    app.router.add_route("*", PREFIX + "{rest:(/.*)?}", handle, name=ROUTE)
    app.on_cleanup.append(close)
