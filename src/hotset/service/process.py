"""The service itself: a proxy for this user alone, which `hotset run` can find and share."""

import os
import sys

from msgspec.structs import replace

from hotset.base.running import LOOPBACK
from hotset.base.settings import Settings
from hotset.proxy.listing import listed
from hotset.proxy.server import on_sigterm, serving
from hotset.proxy.upstream import Routes
from hotset.service import state


async def serve(settings: Settings) -> None:
    stop = on_sigterm()
    about = {
        "code": state.code_digest(),
        "settings": state.settings_digests(settings),
        "network": state.network_digest(os.environ),
    }
    own = replace(settings, host=LOOPBACK, token=None, tenants=(), workers=1, notice_seconds=0)
    async with serving(own, routes=Routes(state.routes_folder())) as (url, manager):
        with listed(url, manager.settings, service=about):
            # The dashboard's link holds a key, and this goes to a log.
            print(f"hotset is listening on {url}", file=sys.stderr, flush=True)
            await stop.wait()
