"""Starts the proxy, then the client, and reports when that ends."""

import logging
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from hotset import dashboard
from hotset.base.settings import Settings
from hotset.errors import HotsetError
from hotset.launch import claude, codex, opencode
from hotset.launch.child import supervise
from hotset.launch.plan import Site, past_web_proxies
from hotset.launch.report import HeldLog, closing_lines
from hotset.ledger.charges import Charge
from hotset.proxy.server import serving
from hotset.proxy.upstream import Routes

CLIENTS = {"claude": claude, "codex": codex, "opencode": opencode}


async def run(client: str, args: Sequence[str], settings: Settings) -> int:
    program = _find(client)
    log, routes = HeldLog(), Routes()
    logging.basicConfig(handlers=[log])
    logging.captureWarnings(True)
    charges: list[Charge] = []
    async with serving(settings, routes=routes) as (url, manager):
        manager.on_charge = charges.append
        with TemporaryDirectory(prefix="hotset-") as scratch:
            plan = CLIENTS[client].plan(args, Site(os.environ, url, routes, Path(scratch)))
            env = {**os.environ, **past_web_proxies(os.environ), **plan.env}
            os.environ.update(plan.network)
            # The link holds a key, so it is for a person's eyes and not for a log.
            if sys.stderr.isatty():
                _say([f"dashboard at {dashboard.link(url, manager.settings)}"])
            try:
                code = await supervise([program, *plan.args], env)
            except OSError as error:
                raise HotsetError(f"{program} cannot be run: {error.strerror}.") from None
    _say([*log.lines, *closing_lines(charges, client, watched=settings.watch)])
    return code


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
