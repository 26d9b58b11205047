"""The real proxy, between the simulated agent and the simulated provider."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from math import inf
from threading import Event

from aiohttp import ClientSession
from msgspec.structs import replace

from hotset import dashboard
from hotset.base.settings import Settings
from hotset.demo import story
from hotset.demo.agent import Agent
from hotset.demo.provider import Provider
from hotset.proxy.server import listening, serving
from hotset.session import Manager
from hotset.store.steering import set_budget

SHORT_STEPS = 9
MOST_TIGHT_STEPS = 25
TIGHT_BUDGET = 50_000
HEAD_START = 150
"""Steps that are played at once, so that there is something to see."""


@dataclass
class Stage:
    link: str
    manager: Manager
    agent: Agent
    """The one that goes on working."""
    finished: Event

    async def play(self, steps: int, pause: float = 0) -> None:
        for _ in range(steps):
            await asyncio.sleep(pause)
            await self.agent.step()


@asynccontextmanager
async def staged(settings: Settings) -> AsyncIterator[Stage]:
    """Two side stories have been played by then: one too short to matter, and one that thrashes."""
    # These names are what marks the conversations as simulated: see `totals.is_simulated`.
    provider, run, finished = Provider(), secrets.token_hex(2), Event()
    # It may be given a real store, whose limits are the user's to set.
    settings = replace(settings, retention_days=inf, retention_mb=inf)
    async with (
        listening(provider.application(), "127.0.0.1", 0) as upstream,
        serving(replace(settings, upstream=upstream), finished=finished) as (url, manager),
        ClientSession(url) as http,
    ):
        short = Agent(f"demo-short-{run}", story.coding(2), provider, http)
        for _ in range(SHORT_STEPS):
            await short.step()
        tight = Agent(f"demo-tight-{run}", story.thrashing(), provider, http)
        set_budget(manager.store, tight.name, settings.budget or TIGHT_BUDGET)
        for _ in range(MOST_TIGHT_STEPS):
            await tight.step()
            if manager.store.sums().get(tight.name, {}).get("thrashing"):
                break
        agent = Agent(f"demo-long-{run}", story.coding(0), provider, http)
        yield Stage(dashboard.link(url, manager.settings), manager, agent, finished)
