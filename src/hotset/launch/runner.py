"""Finds or starts the proxy, then runs the client, and reports when that ends."""

import logging
import os
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from hotset import dashboard
from hotset.base.settings import Settings, load_settings
from hotset.errors import HotsetError, StoreError
from hotset.launch import claude, codex, gemini, opencode
from hotset.launch.child import supervise
from hotset.launch.plan import NeedsOwnProxy, Plan, Site, past_web_proxies
from hotset.launch.report import HeldLog, closing_lines
from hotset.ledger.charges import Charge
from hotset.proxy.listing import listed
from hotset.proxy.server import serving
from hotset.proxy.upstream import Routes
from hotset.service import state
from hotset.service.state import Service
from hotset.store import open_store
from hotset.store.totals import charges_since

CLIENTS = {"claude": claude, "codex": codex, "opencode": opencode, "gemini": gemini}


async def run(client: str, args: Sequence[str], settings: Settings) -> int:
    program, service = _find(client), state.find()
    if service:
        try:
            plan = _plan_for_service(service, client, args, settings)
        except NeedsOwnProxy as reason:
            _tell([f"this run has a proxy of its own, and not the service: {reason}."])
        else:
            return await _with_service(service, client, program, plan, settings)

    log, routes = HeldLog(), Routes()
    logging.basicConfig(handlers=[log])
    logging.captureWarnings(True)
    charges: list[Charge] = []
    async with serving(settings, routes=routes) as (url, manager):
        manager.on_charge = charges.append
        with TemporaryDirectory(prefix="hotset-") as scratch:
            site = Site(os.environ, url, routes, Path(scratch), statusline=_has_status(settings))
            site.watch = settings.watch
            site.service_port = service.port if service else state.installed_port()
            site.service_upstream = load_settings(user_only=True).upstream
            plan = CLIENTS[client].plan(args, site)
            # A client that takes the whole screen hides what was said before it started.
            with listed(url, manager.settings, notice=" ".join(plan.notices)):
                code = await _run_client(program, plan, dashboard.link(url, manager.settings))
    _tell(plan.afterwords)
    if not plan.detaches:
        _say([*log.lines, *closing_lines(charges, client, watched=settings.watch)])
    return code


def _plan_for_service(
    service: Service, client: str, args: Sequence[str], settings: Settings
) -> Plan:
    if not service.answers or service.is_outdated:
        raise NeedsOwnProxy("see `hotset service status`")
    if differing := service.differences(settings):
        raise NeedsOwnProxy(f"they differ in {', '.join(differing)}")
    site = Site(
        os.environ,
        service.url,
        Routes(state.routes_folder()),
        state.folder(),
        lasting=True,
        statusline=_has_status(settings),
        watch=settings.watch,
        service_port=service.port,
    )
    plan: Plan = CLIENTS[client].plan(args, site)
    if state.network_digest({**os.environ, **plan.network}) != service.network:
        raise NeedsOwnProxy("they differ in their web proxy or certificates")
    return plan


def _has_status(settings: Settings) -> bool:
    return settings.statusline and sys.stdout.isatty()


async def _with_service(
    service: Service, client: str, program: str, plan: Plan, settings: Settings
) -> int:
    began = time.time()
    code = await _run_client(program, plan, service.link)
    if plan.detaches:
        return code
    # It saves behind a reply, and answers this once it has.
    state.find()
    with suppress(StoreError), closing(open_store(settings.store)) as store:
        charges = charges_since(store, began, client, Path.cwd())
        _say(closing_lines(charges, f"{client} in this folder", watched=settings.watch))
    return code


async def _run_client(program: str, plan: Plan, link: str) -> int:
    env = {**os.environ, **past_web_proxies(os.environ), **plan.env}
    os.environ.update(plan.network)
    _tell([*plan.notices, f"dashboard at {link}"])
    try:
        return await supervise([program, *plan.args], env)
    except OSError as error:
        raise HotsetError(f"{program} cannot be run: {error.strerror}.") from None


def _find(client: str) -> str:
    if client not in CLIENTS:
        raise HotsetError(
            f"`hotset run` takes {', '.join(CLIENTS)}, not {client!r}. "
            "Point any other client at `hotset proxy`."
        )
    if program := shutil.which(client):
        return program
    raise HotsetError(f"{client} is not on your PATH. Install it: {CLIENTS[client].INSTALL}")


def _say(lines: Sequence[str]) -> None:
    # The terminal may have gone, which is no reason to lose the exit code.
    with suppress(OSError):
        print(*(f"hotset: {line}" for line in lines), sep="\n", file=sys.stderr, flush=True)


def _tell(lines: Sequence[str]) -> None:
    """For a person's eyes, and not for a log: the dashboard's link holds a key."""
    if sys.stderr.isatty():
        _say(lines)
