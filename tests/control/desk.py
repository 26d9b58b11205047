"""The real proxy and command line, in the test's own process, where they cost little to start."""

import asyncio
import json
import time
from concurrent.futures import Future
from threading import Thread
from urllib.parse import urlencode

from hotset import dashboard
from hotset.base.settings import load_settings
from hotset.proxy.server import serving
from tests.providers import PATIENCE, Agent, request
from tests.proxy.scene import BUDGET, Scene

DAY = 86_400


class Desk:
    """Reads hotset.toml and the environment, as `hotset proxy` does."""

    def __init__(self, provider, *, sweeps=False, **flags):
        """A sweep comes by the real clock, which on a slow machine is in the midst of a test."""
        self.provider, self.offset, self._sweeps = provider, 0, sweeps
        self.settings = load_settings(
            **{"upstream": provider.url, "port": 0, "budget": BUDGET} | flags
        )

    def __enter__(self):
        started = Future()
        self._thread = Thread(target=lambda: asyncio.run(self._serve(started)))
        self._thread.start()
        started.result(PATIENCE)
        return self

    def __exit__(self, *exception):
        self._stop()
        self._thread.join()

    async def _serve(self, started):
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        self._stop = lambda: loop.call_soon_threadsafe(stop.set)
        self._loop = loop
        try:
            async with serving(self.settings, sweeps=self._sweeps) as (self.url, self.manager):
                self.manager.clock = lambda: time.time() + self.offset
                self.store, self.key = self.manager.store, self.manager.settings.dashboard_key
                self.link = dashboard.link(self.url, self.manager.settings)
                started.set_result(None)
                await stop.wait()
        except Exception as error:
            started.set_exception(error)

    def begin(self, name, task=None, api="messages", **options):
        """With None for a name, the client names no conversation."""
        headers = ({"x-hotset-conversation": name} if name else {}) | options.pop("headers", {})
        agent = Agent(self.url, api, headers=headers, **options)
        return Scene(self.provider, agent.say(task or f"Work on {name}."))

    def settle(self):
        """The proxy saves behind its reply, and answers this only once it has."""
        request(f"{self.url}/hotset")

    def api(self, route, method="GET", **query):
        url = f"{self.url}/hotset/api/{route}?{urlencode(query)}"
        status, _, body = request(url, method, None, {"x-hotset-key": self.key})
        return status, json.loads(body or "null")

    def blocks(self, name):
        return self.api("conversation", id=name)[1]["blocks"]

    def result_of(self, name, call):
        subject = next(iter(call.arguments.values()))
        results = (block for block in self.blocks(name) if block["voice"] == "result")
        return next(block for block in results if subject in block["label"])


def state(block):
    return block["changes"][-1]["state"]
