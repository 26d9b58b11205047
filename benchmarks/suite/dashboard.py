"""The dashboard's routes. `benchmarks.dashboard` times the page itself, in a browser."""

import json
from collections.abc import Iterator
from statistics import median
from urllib.parse import urlencode

from benchmarks.harness import Figure, cpu_seconds
from benchmarks.suite import Run
from benchmarks.suite.stores import LONG, USUAL_CONVERSATIONS, crowded, some_result
from tests.providers import Provider, Proxy, request

KEY = "a-key-for-the-benchmark"


def figures(run: Run) -> Iterator[Figure]:
    for conversations in run.sizes(USUAL_CONVERSATIONS):
        path, size = crowded(run, conversations)
        env = {"HOTSET_DASHBOARD_KEY": KEY}
        with Provider() as idle, Proxy(idle.url, run.folder, store=str(path), env=env) as proxy:
            for feature, ms in timings(run, proxy, some_result(path)).items():
                yield Figure("dashboard", feature, size, "CPU ms", ms)


def timings(run: Run, proxy: Proxy, ref: str) -> dict[str, float]:
    def ask(route: str, method: str = "GET", **query: str) -> bytes:
        url = f"{proxy.url}/hotset/{route}?{urlencode(query)}"
        status, _, body = request(url, method, None, {"x-hotset-key": KEY})
        assert status in (200, 204), body
        return body

    def cpu_ms(*route: str, repeats: int = run.repeats, **query: str) -> float:
        samples = []
        for _ in range(repeats):
            before = cpu_seconds(proxy.process.pid)
            ask(*route, **query)
            samples.append((cpu_seconds(proxy.process.pid) - before) * 1e3)
        return median(samples)

    version = json.loads(ask("api/conversations"))["version"]
    return {
        "list conversations": cpu_ms("api/conversations"),
        "poll, with nothing new": cpu_ms("api/conversations", seen=version),
        "open a conversation": cpu_ms("api/conversation", id=LONG, repeats=1),
        "open it again": cpu_ms("api/conversation", id=LONG),
        "show a block": cpu_ms("api/block", id=LONG, ref=ref),
        "pin a block": cpu_ms("api/steer", "POST", id=LONG, ref=ref, action="pin"),
    }
