"""The proxy under load on loopback, against the tests' mock provider.

python -m benchmarks.proxy.load streams|soak|huge|bombs|sizing [--postgres]
"""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import mean, median, quantiles
from tempfile import TemporaryDirectory
from threading import Event

import cyclopts

from benchmarks.harness import cpu_seconds, resident_mb, settle, show
from tests.providers import APIS, Agent, Call, Provider, Proxy, Reply, file_text, request
from tests.providers.process import STACK_FRAME
from tests.team.probes import until

CLIENTS = 4
SOAK_TURNS, SOAK_TOKENS, SOAK_SAMPLES = 5, 300, 10
RESULT_TOKENS = 1_200

app = cyclopts.App(help=__doc__)


def reading(**faults) -> Reply:
    return Reply("Next file.", calls=[Call("Read", {"file_path": "next.py"})], **faults)


@contextmanager
def running(postgres: bool) -> Iterator[tuple]:
    with ExitStack() as stack:
        database = None
        if postgres:
            from tests.full.team.servers import Postgres

            database = stack.enter_context(Postgres())
        provider = stack.enter_context(Provider(lambda prompt: reading(), keep=1))
        home = stack.enter_context(TemporaryDirectory())
        proxy = stack.enter_context(Proxy(provider.url, home, store=database and database.url()))
        turn(conversation(proxy.url, "Warm up.", 5_000), "ok")
        yield provider, proxy, database
        assert not provider.rejected and STACK_FRAME not in proxy.log, proxy.log
        assert "Planning in memory" not in proxy.log, proxy.log


def conversation(url: str, task: str, tokens: int = 0, api: str = "messages") -> Agent:
    agent = Agent(url, api).say(task)
    for n in range(tokens // RESULT_TOKENS):
        call = Call("Read", {"file_path": f"src/module_{n}.py"})
        agent.recite(call, file_text(f"{task} {n}", RESULT_TOKENS))
    return agent


def turn(agent: Agent, output: str, on_event=None) -> float:
    """Milliseconds. The reply's grammar is checked."""
    began = time.perf_counter()
    answer = agent.send(on_event)
    agent.give(answer.calls[0], output)
    return (time.perf_counter() - began) * 1e3


def held_open(provider: Provider, proxy: Proxy, agents: list[Agent]) -> tuple[float, float]:
    """Every stream has begun before any may end. The MB then, and the CPU seconds in all."""
    release, begun, pid = Event(), set(), proxy.process.pid
    provider.script = lambda prompt: reading(stall=release)
    before = cpu_seconds(pid)
    with ThreadPoolExecutor(len(agents)) as pool:
        turns = [pool.submit(turn, a, "ok", lambda _, a=a: begun.add(id(a))) for a in agents]
        try:
            until(lambda: len(begun) == len(agents))
            assert provider.active == len(agents)
            megabytes = resident_mb(pid)
        finally:
            release.set()
    for each in turns:
        each.result()
    settle(pid)
    return megabytes, cpu_seconds(pid) - before


@app.command
def streams(*, count: int = 200, tokens: int = 5_000, postgres: bool = False) -> None:
    """So many conversations, in three formats, all in mid-stream at once."""
    with running(postgres) as (provider, proxy, _):
        idle = resident_mb(proxy.process.pid)
        agents = [conversation(proxy.url, f"Task {n}", tokens, APIS[n % 3]) for n in range(count)]
        megabytes, seconds = held_open(provider, proxy, agents)
        booked = proxy.stats()["total"]["requests"] - 1
    show(
        f"{count} streams open at once, {tokens:,} tokens each",
        ["finished whole", "in the ledger", "idle MB", "MB with all open", "CPU ms each"],
        [[len(agents), booked, idle, megabytes, seconds * 1e3 / count]],
    )


@app.command
def soak(*, requests: int = 50_000, postgres: bool = False) -> None:
    """Short conversations, one after another. One in ten ends by hanging up in mid-stream."""

    def converse(number: int) -> None:
        agent = conversation(proxy.url, f"Task {number}", api=APIS[number % 3])
        hangs_up = number % 10 == 0
        for n in range(SOAK_TURNS - hangs_up):
            turn(agent, file_text(f"{number} {n}", SOAK_TOKENS))
        if hangs_up:
            agent.headers["x-test-stall"] = "yes"
            with agent.open() as response:
                response.readline()

    with running(postgres) as (provider, proxy, _), ThreadPoolExecutor(CLIENTS) as pool:
        never, pid = Event(), proxy.process.pid
        provider.script = lambda p: reading(stall=never if "x-test-stall" in p.headers else None)
        each, rows = requests // SOAK_TURNS // SOAK_SAMPLES, []
        for part in range(SOAK_SAMPLES):
            before = cpu_seconds(pid)
            list(pool.map(converse, range(part * each, (part + 1) * each)))
            settle(pid)
            cpu = (cpu_seconds(pid) - before) * 1e3 / each / SOAK_TURNS
            files = len(list(Path(f"/proc/{pid}/fd").iterdir()))
            rows.append([(part + 1) * each * SOAK_TURNS, resident_mb(pid), files, cpu])
            print(*rows[-1], flush=True)
    show("A soak", ["requests", "MB", "open files", "CPU ms a request"], rows)


@app.command
def huge(*, megabytes: int = 20, postgres: bool = False) -> None:
    """Small requests, one after another, before and while another conversation sends a giant."""

    def small(stop: Event, least: int) -> list[float]:
        times = []
        while len(times) < least or not stop.is_set():
            agent = conversation(proxy.url, f"Task {time.time()}", 2_400)
            times += [turn(agent, "ok") for _ in range(3)]
        return times

    with running(postgres) as (_, proxy, _), ThreadPoolExecutor(1) as pool:
        giant = conversation(proxy.url, "Read the log.")
        lines = (f"{n} worker_{n % 997} wrote {n * 7919 % 10**6} rows" for n in range(2**21))
        giant.recite(Call("Bash", {"command": "cat log"}), "\n".join(lines)[: megabytes * 2**20])
        payload, done = json.dumps(giant.body()).encode(), Event()
        done.set()
        quiet = small(done, 150)
        done.clear()
        beside, began = pool.submit(small, done, 1), time.perf_counter()
        try:
            with giant.open(payload) as response:
                tokens = giant.receive(response).prompt_tokens
            taken = (time.perf_counter() - began) * 1e3
            # It is archived behind its reply.
            time.sleep(2)
        finally:
            done.set()
        rows = [("before", quiet), ("meanwhile", beside.result())]
    print(f"The {megabytes} MB result took {taken:.0f} ms, and went out as {tokens:,} tokens.")
    show(
        "Milliseconds for other conversations",
        ["", "requests", "median", "95th", "longest"],
        [[name, len(ms), median(ms), quantiles(ms, n=20)[-1], max(ms)] for name, ms in rows],
    )


@app.command
def bombs() -> None:
    """Compressed bodies that inflate past the limit, one at a time."""
    from tests.full.team.test_bombs import BOMBS

    rows = []
    with running(postgres=False) as (_, proxy, _):
        for encoding, make in BOMBS.items():
            body, headers = make(), {"content-encoding": encoding}
            before, began = cpu_seconds(proxy.process.pid), time.perf_counter()
            status = request(f"{proxy.url}/v1/messages", "POST", body, headers)[0]
            seconds = time.perf_counter() - began
            settle(proxy.process.pid)
            cpu = cpu_seconds(proxy.process.pid) - before
            rows.append([encoding, status, seconds, cpu, resident_mb(proxy.process.pid)])
    show("Bodies past the limit", ["", "status", "seconds", "CPU seconds", "MB after"], rows)


@app.command
def sizing(*, tokens: int = 150_000, count: int = 8, turns: int = 10) -> None:
    """What a request costs a replica and PostgreSQL, with its history parsed already and not."""
    from tests.full.team.servers import run

    def stored() -> int:
        query = """SELECT SUM(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"""
        return run(database.url(), query)[0][0]

    with running(postgres=True) as (provider, proxy, database):
        agents = [conversation(proxy.url, f"Task {n}", tokens, APIS[n % 3]) for n in range(count)]
        for agent in agents:
            turn(agent, "ok")
            turn(agent, "ok")
        size, pid, backends = stored(), proxy.process.pid, database.backends()
        before = [cpu_seconds(pid), sum(map(cpu_seconds, backends))]
        for number, agent in enumerate(agents):
            for n in range(turns):
                turn(agent, file_text(f"new {number} {n}", RESULT_TOKENS))
        after = [cpu_seconds(pid), sum(map(cpu_seconds, backends))]
        warm, ours = ((b - a) * 1e3 / count / turns for a, b in zip(before, after, strict=True))
        written = (stored() - size) / count / turns / 1e3
        proxy.restart()
        turn(conversation(proxy.url, "Warm up again.", tokens), "ok")
        idle = resident_mb(proxy.process.pid)
        megabytes, seconds = held_open(provider, proxy, agents)
        body = mean(len(json.dumps(agent.body())) for agent in agents) / 1e6
    show(
        f"Each request, with about {tokens:,} tokens of history",
        ["", "measured"],
        [
            ["Body, MB", body],
            ["Replica's CPU ms, history seen before", warm],
            ["Replica's CPU ms, history new to it", seconds * 1e3 / count],
            ["Replica's MB while it is open", (megabytes - idle) / count],
            ["PostgreSQL's CPU ms", ours],
            ["Stored kB", written],
        ],
    )


if __name__ == "__main__":
    app()
