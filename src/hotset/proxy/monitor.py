"""What an operator sees of a proxy: health, readiness, metrics and a log line for each request."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aiohttp import web

from hotset.base.access import TOKEN_HEADER, is_secret
from hotset.dashboard import PREFIX
from hotset.errors import ForeignStore, StoreError
from hotset.ledger.charges import Charge
from hotset.proxy import logs
from hotset.session import Manager
from hotset.store.sql import DEFAULT_TENANT

if TYPE_CHECKING:
    from hotset.proxy.metrics import Metrics

ROUTES = ("health", "ready", "metrics")
HUNG_UP = 499
PROBE_SECONDS = 0.8
FRESH_SECONDS = 1.0
_LOGGED = ("conversation", "tokens_sent", "tokens_without", "cache_read", "rewrites", "recalls")


@dataclass
class Visit:
    """One request. Its path, headers and body stay out: any of them can hold a secret."""

    api: str = "other"
    tenant: str = DEFAULT_TENANT
    status: int | None = None
    """A stream that fails has sent 200 by then, and is counted under what went wrong."""
    planning: float | None = None
    charge: Charge | None = None


visit = ContextVar[Visit]("visit")


class Monitor:
    def __init__(self, managers: Mapping[str, Manager]):
        own = managers[DEFAULT_TENANT]
        self.settings, self.store = own.settings, own.store
        self.draining, self.active, self._idle = False, 0, asyncio.Event()
        self._probe: asyncio.Future[str] | None = None
        self._probed = 0.0
        self._metrics: Metrics | None = None
        if self.settings.metrics:
            from hotset.proxy import metrics

            self._metrics = metrics.Metrics()
        for manager in managers.values():
            manager.on_charge = self._charged

    def mount(self, app: web.Application) -> None:
        for name, handler in zip(ROUTES, (self._health, self._ready, self._scrape), strict=True):
            app.router.add_get(f"{PREFIX}/{name}", handler, name=name)
        app.on_response_prepare.append(self._last_on_its_connection)

    @contextmanager
    def visiting(self) -> Iterator[Visit]:
        began, this = time.monotonic(), Visit()
        visit.set(this)
        self._count(1)
        try:
            yield this
        except web.HTTPException as refusal:
            this.status = refusal.status
            raise
        except Exception as error:
            this.status = HUNG_UP if isinstance(error, ConnectionError) else 500
            raise
        finally:
            self._count(-1)
            this.status = this.status or HUNG_UP
            self._report(this, time.monotonic() - began)

    def _count(self, change: int) -> None:
        self.active += change
        if self._metrics:
            self._metrics.active.set(self.active)
        if not self.active:
            self._idle.set()

    def _report(self, this: Visit, seconds: float) -> None:
        if self._metrics:
            self._metrics.visited(this.tenant, this.api, this.status, seconds, this.planning)
        if self.settings.log_format == "json":
            fields = {"tenant": this.tenant, "api": this.api, "status": this.status}
            line: dict[str, object] = {**fields, "ms": round(seconds * 1e3, 1)}
            if this.planning is not None:
                line["planning_ms"] = round(this.planning * 1e3, 1)
            if this.charge:
                line |= {name: getattr(this.charge, name) for name in _LOGGED}
            logs.requests.info("request", extra={"fields": line})

    def _charged(self, charge: Charge) -> None:
        this = visit.get(Visit())
        this.charge = charge
        if self._metrics:
            self._metrics.charged(this.tenant, charge)

    async def drained(self, seconds: float) -> int:
        """Waits for the requests under way. Returns how many are left."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.active:
                    self._idle.clear()
                    await self._idle.wait()
        return self.active

    async def _last_on_its_connection(self, _: web.Request, response: web.StreamResponse) -> None:
        if self.draining:
            response.force_close()
            response.headers["connection"] = "close"

    async def _health(self, _: web.Request) -> web.Response:
        return web.json_response({"alive": True})

    async def _ready(self, _: web.Request) -> web.Response:
        # Replicas serve on without their store. To call them all unready would be the outage.
        store = await self._state_of_store()
        ready = not self.draining and store != "refused"
        state = {"ready": ready, "draining": self.draining, "store": store}
        return web.json_response(state, status=200 if ready else 503)

    async def _state_of_store(self) -> str:
        """One probe at a time, which no caller waits long for: anyone may ask."""
        stale = time.monotonic() - self._probed > FRESH_SECONDS
        if not self._probe or (self._probe.done() and stale):
            self._probe = asyncio.ensure_future(asyncio.to_thread(self._ask_store))
            self._probed = time.monotonic()
        await asyncio.wait([self._probe], timeout=PROBE_SECONDS)
        return self._probe.result() if self._probe.done() else "down"

    def _ask_store(self) -> str:
        try:
            self.store.steering("")
        except StoreError as error:
            return "refused" if isinstance(error, ForeignStore) else "down"
        return "up"

    async def _scrape(self, request: web.Request) -> web.Response:
        token, headers = self.settings.token, request.headers
        given = headers.get(TOKEN_HEADER) or headers.get("authorization", "").partition(" ")[2]
        # They name every tenant, so a tenant's token will not do.
        if (token or self.settings.tenants) and not (token and is_secret(given, token)):
            return web.Response(status=401, text="hotset: metrics need the proxy's own token")
        if not self._metrics:
            return web.Response(status=404, text="hotset: start the proxy with --metrics")
        self._metrics.store_up.set(await self._state_of_store() == "up")
        body = await asyncio.to_thread(self._metrics.exposition)
        return web.Response(body=body, headers={"content-type": self._metrics.CONTENT_TYPE})
