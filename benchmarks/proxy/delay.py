"""What the proxy costs, beside LiteLLM passing through and beside no proxy at all.

    python -m benchmarks.proxy PATH_TO_LITELLM

Both proxies are pinned to one core, and the clients and the provider to another. All of them get
the same streamed conversations, by turns. What a proxy adds is its median less that of no proxy.
"""

import asyncio
import os
import subprocess
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import uvloop

from benchmarks.harness import Figure, cpu_seconds, in_turns, pinned, report, resident_mb, settle
from benchmarks.proxy.traffic import NEW_RESULT_TOKENS, Exchange, Stage, stage
from tests.providers import APIS, free_port
from tests.providers.clients.answer import KEY
from tests.providers.process import wait_until_listening

SIZES = (25_000, 100_000, 400_000)
WARM_UP = 3
CLIENTS, CROWD_TOKENS, BATCHES = 8, 25_000, 5
LITELLM_ROUTES = {"messages": "/anthropic", "chat": "/openai", "responses": "/openai_passthrough"}
LITELLM_OFFLINE = (
    "AUTOROUTER_PRESETS",
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)
DIRECT, OURS, PEER, BARE = "direct", "hotset", "LiteLLM", "aiohttp alone"


@dataclass
class Entrant:
    name: str
    stage: Stage
    url: str
    pid: int | None = None
    start_seconds: float = 0

    async def play(self, api: str, exchange: Exchange) -> float:
        return await self.stage.play(self.url + LITELLM_ROUTES[api] * (self.name == PEER), exchange)

    def settled_cpu(self) -> float:
        settle(self.pid or os.getpid())
        return cpu_seconds(self.pid) if self.pid else 0


@asynccontextmanager
async def serve(name: str, on: Stage, command: list[str], env: dict) -> AsyncIterator[Entrant]:
    with TemporaryDirectory() as home, (Path(home) / "log").open("wb") as log:
        port, started = free_port(), time.perf_counter()
        with pinned(0):
            process = subprocess.Popen(
                [*command, "--host", "127.0.0.1", "--port", str(port)],
                env={"HOME": home, "PATH": os.environ["PATH"], **env},
                cwd=home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            if not wait_until_listening(process, port):
                raise SystemExit(f"{name} did not start:\n{Path(log.name).read_text()}")
            entrant = Entrant(name, on, f"http://127.0.0.1:{port}", process.pid)
            await entrant.play("messages", *on.conversation("messages", "Hello.", 0, 1))
            entrant.start_seconds = time.perf_counter() - started
            yield entrant
        finally:
            process.kill()
            process.wait()


def hotset(on: Stage):
    return serve(OURS, on, [sys.executable, "-m", "hotset", "proxy", "--upstream", on.url], {})


def bare(on: Stage):
    script = str(Path(__file__).with_name("passthrough.py"))
    return serve(BARE, on, [sys.executable, "-P", script, "--upstream", on.url], {})


def litellm(executable: Path, on: Stage):
    env = {f"LITELLM_LOCAL_{name}": "True" for name in LITELLM_OFFLINE}
    env |= {"DO_NOT_TRACK": "1", "LITELLM_TELEMETRY": "False", "LITELLM_MASTER_KEY": KEY}
    for vendor in ("ANTHROPIC", "OPENAI"):
        env |= {f"{vendor}_API_BASE": on.url, f"{vendor}_API_KEY": KEY}
    return serve(PEER, on, [str(executable.absolute())], env)


def figure(feature: str, size: str, unit: str, values: dict[str, float]) -> Figure:
    return Figure("proxy", feature, size, unit, values[OURS], PEER, values.get(PEER))


def medians(samples: dict[str, list[float]], less: float = 0) -> dict[str, float]:
    return {name: median(values) - less for name, values in samples.items()}


async def delays(entrants: list[Entrant], api: str, size: int, rounds: int, seed: int) -> list:
    opening = size - (rounds // 2 + WARM_UP) * NEW_RESULT_TOKENS
    task = f"Review {api} at {size}, part {seed}."
    script = entrants[0].stage.conversation(api, task, opening, WARM_UP + rounds)
    wall, cpu = defaultdict(list), defaultdict(list)
    for number, entrant in in_turns(entrants, len(script)):
        before = cpu_seconds(entrant.pid) if entrant.pid else 0
        seconds = await entrant.play(api, script[number])
        used = entrant.settled_cpu() - before
        if number >= WARM_UP:
            wall[entrant.name].append(seconds * 1e3)
            cpu[entrant.name].append(used * 1e3)
    tokens, added = f"{size:,} tokens", medians(wall, less=median(wall[DIRECT]))
    return [
        figure(f"{api}: delay added ({BARE}: {added[BARE]:.2f})", tokens, "ms", added),
        figure(f"{api}: a request", tokens, "CPU ms", medians(cpu)),
    ]


async def throughput(entrants: list[Entrant], rounds: int, seed: int) -> list[Figure]:
    """Each client has a conversation of its own, which the proxy has seen the opening of."""

    async def converse(entrant: Entrant, api: str, script: Sequence[Exchange]) -> None:
        for exchange in script:
            await entrant.play(api, exchange)

    apis, opening = (APIS * CLIENTS)[:CLIENTS], CROWD_TOKENS - rounds // 2 * NEW_RESULT_TOKENS
    wall, cpu, scripts = defaultdict(list), defaultdict(list), {}
    for batch, entrant in in_turns(entrants, BATCHES):
        if batch not in scripts:
            tasks = (f"Task {seed}.{batch}.{n}" for n in range(CLIENTS))
            made = zip(apis, tasks, strict=True)
            scripts = {batch: [entrant.stage.conversation(*m, opening, 1 + rounds) for m in made]}
        clients = list(zip(apis, scripts[batch], strict=True))
        await asyncio.gather(*(converse(entrant, api, script[:1]) for api, script in clients))
        before, started = entrant.settled_cpu(), time.perf_counter()
        await asyncio.gather(*(converse(entrant, api, script[1:]) for api, script in clients))
        wall[entrant.name].append(CLIENTS * rounds / (time.perf_counter() - started))
        if entrant.pid:
            cpu[entrant.name].append(CLIENTS * rounds / (entrant.settled_cpu() - before))
    size = f"{CLIENTS} clients, {CROWD_TOKENS:,} tokens"
    return [
        figure(f"requests (no proxy: {median(wall[DIRECT]):,.0f})", size, "/ s", medians(wall)),
        figure("requests", size, "/ CPU s", medians(cpu)),
    ]


async def compare(
    peer: Path | None, sizes: Sequence[int], rounds: int, starts: int, seed: int
) -> list[Figure]:
    async with stage() as on, AsyncExitStack() as running:
        start_seconds = defaultdict(list)
        for _ in range(starts):
            await running.aclose()
            servers = [hotset(on), *([litellm(peer, on)] if peer else [])]
            proxies = [await running.enter_async_context(server) for server in servers]
            for proxy in proxies:
                start_seconds[proxy.name].append(proxy.start_seconds)
        entrants = [Entrant(DIRECT, on, on.url), *proxies]

        def memory(when: str) -> Figure:
            for proxy in proxies:
                proxy.settled_cpu()
            return figure(f"memory {when}", "", "MB", {p.name: resident_mb(p.pid) for p in proxies})

        figures = [figure("start to first answer", "", "s", medians(start_seconds)), memory("then")]
        floor = await running.enter_async_context(bare(on))
        with pinned(-1):
            for api in APIS:
                for size in sizes:
                    figures += await delays([*entrants, floor], api, size, rounds, seed)
            figures += await throughput(entrants, rounds, seed)
        return [*figures, memory("after all of that")]


def measure(
    peer: Path | None, sizes: Sequence[int], rounds: int, starts: int = 1, seed: int = 0
) -> list[Figure]:
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        return uvloop.run(compare(peer, sizes, rounds, starts, seed))


def main(
    litellm_executable: Path | None = None,
    *,
    sizes: tuple[int, ...] = SIZES,
    rounds: int = 30,
    starts: int = 1,
    seed: int = 0,
) -> None:
    """Compare delay, start-up, memory and throughput.

    Parameters
    ----------
    litellm_executable
        The `litellm` command of an environment that has `litellm[proxy]`.
    sizes
        Tokens of history.
    rounds
        Timed requests for each format and size.
    starts
        How many times each proxy is started.
    """
    report(measure(litellm_executable, sizes, rounds, starts, seed))
