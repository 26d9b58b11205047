"""The dashboard's door. What lies behind it is imported when someone first knocks.

Its key travels in the link's fragment, which browsers send to no server, and then in a header. A
cookie would go to every port of this host, and so to other users' programs.
"""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import cache

from aiohttp import web
from msgspec.structs import replace

from hotset.settings import Settings
from hotset.store import Store

PREFIX = "/hotset"
ROUTE = "dashboard"

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
SIMULATED = web.AppKey("simulated", bool)


def with_key(settings: Settings) -> Settings:
    """A key that dies with the process is worthless to whoever takes the port next."""
    return replace(settings, dashboard_key=settings.dashboard_key or secrets.token_urlsafe(18))


def link(url: str, settings: Settings) -> str:
    """The address to open. `settings` are the running proxy's: `manager.settings`."""
    return f"{url}{PREFIX}/#key={settings.dashboard_key}"


def mount(app: web.Application, settings: Settings, store: Store) -> None:
    """Nothing under the prefix goes upstream."""
    opened = ExitStack()

    @cache
    def handler() -> Handler:
        from hotset.serve.dashboard.api import Dashboard
        from hotset.store.upkeep import apart

        own = opened.enter_context(apart(store))
        return Dashboard(settings, own, simulated=app.get(SIMULATED, False)).handle

    async def handle(request: web.Request) -> web.StreamResponse:
        return await handler()(request)

    async def close(_: web.Application) -> None:
        opened.close()

    app.router.add_route("*", PREFIX + "{rest:(/.*)?}", handle, name=ROUTE)
    app.on_cleanup.append(close)
