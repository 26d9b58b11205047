"""What the proxy costs, beside LiteLLM passing through and beside no proxy at all.

    python -m benchmarks.proxy PATH_TO_LITELLM

The provider is the tests' mock, on loopback, and token counts are its own. Its time on each
request is subtracted, since hotset sends it less to read. Replies are streamed.
"""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import cyclopts

from benchmarks.harness import cpu_seconds, in_turns, resident_mb, settle, show
from tests.providers import APIS, Agent, Call, Provider, Reply, file_text, free_port
from tests.providers.clients.answer import KEY
from tests.providers.process import wait_until_listening

SIZES = (25_000, 100_000, 400_000)
OLD_RESULT_TOKENS, NEW_RESULT_TOKENS = 1_200, 300
WARM_UP = 3
CLIENTS, CROWD_TOKENS = 8, 25_000
LITELLM_ROUTES = {"messages": "/anthropic", "chat": "/openai", "responses": "/openai_passthrough"}
LITELLM_OFFLINE = (
    "AUTOROUTER_PRESETS",
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)


@dataclass
class Entrant:
    name: str
    url: str
    pid: int | None = None
    start_seconds: float = 0

    def agent(self, api: str, task: str, tokens: int = 0) -> Agent:
        route = LITELLM_ROUTES[api] if self.name == "LiteLLM" else ""
        agent = Agent(self.url + route, api).say(task)
        for n in range(tokens // (OLD_RESULT_TOKENS + 40)):
            call = Call("Read", {"file_path": f"src/module_{n}.py"})
            agent.recite(call, file_text(f"{task} {n}", OLD_RESULT_TOKENS))
        return agent

    def settled_cpu(self) -> float:
        if self.pid is None:
            return 0
        settle(self.pid)
        return cpu_seconds(self.pid)


def model(prompt):
    return Reply("Let me look at the next file.", calls=[Call("Read", {"file_path": "next.py"})])


@contextmanager
def serve(name: str, command: list[str], env: dict[str, str]) -> Iterator[Entrant]:
    with TemporaryDirectory() as home, (Path(home) / "log").open("wb") as log:
        port, started = free_port(), time.perf_counter()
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
            entrant = Entrant(name, f"http://127.0.0.1:{port}", process.pid)
            entrant.agent("messages", "Hello.").send()
            entrant.start_seconds = time.perf_counter() - started
            yield entrant
        finally:
            process.kill()
            process.wait()


def hotset(upstream: str):
    return serve("hotset", [sys.executable, "-m", "hotset", "proxy", "--upstream", upstream], {})


def litellm(executable: Path, upstream: str):
    env = {f"LITELLM_LOCAL_{name}": "True" for name in LITELLM_OFFLINE}
    env |= {"DO_NOT_TRACK": "1", "LITELLM_TELEMETRY": "False", "LITELLM_MASTER_KEY": KEY}
    for vendor in ("ANTHROPIC", "OPENAI"):
        env |= {f"{vendor}_API_BASE": upstream, f"{vendor}_API_KEY": KEY}
    return serve("LiteLLM", [str(executable.absolute())], env)


def take_turn(agent: Agent, output: str) -> float:
    """The seconds from the request's first byte to the reply's last."""
    payload = json.dumps(agent.body()).encode()
    started = time.perf_counter()
    with agent.open(payload) as response:
        answer = agent.receive(response)
    seconds = time.perf_counter() - started
    agent.client.echo(agent.history, answer.items)
    agent.give(answer.calls[0], output)
    return seconds


def delays(provider: Provider, entrants: list[Entrant], api: str, size: int, rounds: int) -> list:
    opening = size - (rounds // 2 + WARM_UP) * NEW_RESULT_TOKENS
    agents = {e.name: e.agent(api, f"Review {api} at {size}.", opening) for e in entrants}
    wall, cpu = defaultdict(list), defaultdict(list)
    for number, entrant in in_turns(entrants, WARM_UP + rounds):
        output = file_text(f"{api} {size} {number}", NEW_RESULT_TOKENS)
        before = cpu_seconds(entrant.pid) if entrant.pid else 0
        seconds = take_turn(agents[entrant.name], output) - provider.last.seconds
        used = entrant.settled_cpu() - before
        if number >= WARM_UP:
            wall[entrant.name].append(seconds * 1e3)
            cpu[entrant.name].append(used * 1e3)
    direct = median(wall["direct"])
    added = beside(*(median(wall[name]) - direct for name in ("hotset", "LiteLLM")))
    busy = beside(*(median(cpu[name]) for name in ("hotset", "LiteLLM")))
    return [api, f"{size // 1000}k", direct, *added, *busy]


def requests_a_second(entrant: Entrant, batch: int, rounds: int) -> float:
    tasks = [f"Task {batch}.{n}" for n in range(CLIENTS)]
    agents = [entrant.agent(APIS[n % 3], task, CROWD_TOKENS) for n, task in enumerate(tasks)]
    outputs = [
        [file_text(f"{task}/{n}", NEW_RESULT_TOKENS) for n in range(rounds)] for task in tasks
    ]
    for agent in agents:
        take_turn(agent, "ok")
    entrant.settled_cpu()
    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda agent, own: [take_turn(agent, text) for text in own], agents, outputs))
    rate = CLIENTS * rounds / (time.perf_counter() - started)
    entrant.settled_cpu()
    return rate


def beside(ours: float, theirs: float) -> list[float]:
    return [ours, theirs, ours / theirs]


def main(litellm_executable: Path, *, rounds: int = 20, starts: int = 3) -> None:
    """Compare delay, start-up, memory and throughput.

    Parameters
    ----------
    litellm_executable
        The `litellm` command of an environment that has `litellm[proxy]`.
    rounds
        Timed requests for each format and size.
    starts
        How many times each proxy is started.
    """
    with Provider(model, keep=1) as provider, ExitStack() as running:
        start_seconds = []
        for _ in range(starts):
            running.close()
            ours = running.enter_context(hotset(provider.url))
            theirs = running.enter_context(litellm(litellm_executable, provider.url))
            start_seconds.append((ours.start_seconds, theirs.start_seconds))
        entrants = [Entrant("direct", provider.url), ours, theirs]

        def memory() -> list[float]:
            for entrant in entrants:
                entrant.settled_cpu()
            return beside(resident_mb(ours.pid), resident_mb(theirs.pid))

        fresh = memory()
        show(
            "Median milliseconds a request",
            [
                *("format", "tokens", "direct"),
                *("hotset adds", "LiteLLM adds", "ratio"),
                *("hotset CPU", "LiteLLM CPU", "ratio"),
            ],
            [delays(provider, entrants, api, size, rounds) for api in APIS for size in SIZES],
        )
        rates = defaultdict(list)
        for batch, entrant in in_turns(entrants, 3):
            rates[entrant.name].append(requests_a_second(entrant, batch, rounds // 2))
        direct, *proxied = (median(rates[entrant.name]) for entrant in entrants)
        crowd = f"Requests a second, {CLIENTS} clients at {CROWD_TOKENS // 1000}k"
        show(
            "The process",
            ["", "hotset", "LiteLLM", "ratio"],
            [
                [
                    "Seconds to first answer",
                    *beside(*map(median, zip(*start_seconds, strict=True))),
                ],
                ["Idle MB", *fresh],
                ["Idle MB after traffic", *memory()],
                [f"{crowd} (direct: {direct:.0f})", *beside(*proxied)],
            ],
        )


if __name__ == "__main__":
    cyclopts.run(main)
