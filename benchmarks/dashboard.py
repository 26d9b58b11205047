"""The dashboard at 1,000 conversations and 5,000 blocks, and what a sweep costs requests.

No peer has such a page, so the large conversation is compared with a small one in the same run.
Making the store takes a while: CROWD=FILE keeps it for the next run.
"""

import logging
import os
import shutil
import statistics
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page

from benchmarks.harness import cpu_seconds, show
from hotset.base.tokens import count_tokens
from hotset.store import open_store, upkeep
from hotset.store.sweeper import FIRST_SECONDS
from hotset.store.timeline import Follower
from tests.control.crowd import multiply, play
from tests.full.dashboard.browser import chromium
from tests.providers import Agent, Provider, Proxy

ROUNDS = 7
DAY = 86_400

# Each gives milliseconds in the page, up to the frame that shows the result.
TIMED = """async ([action, done]) => {
    const $ = (id) => document.getElementById(id);
    const frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    const press = (id, key) => $(id).dispatchEvent(new KeyboardEvent("keydown", {key}));
    const type = (id, value) => { $(id).value = value; $(id).dispatchEvent(new Event("input")) };
    const actions = {
        load: () => {},
        open: () => press("conversations", done.key),
        scrub: () => type("moment", $("moment").value - 1),
        choose: () => press("blocks", "ArrowDown"),
        filter: () => type("find-block", $("find-block").value ? "" : "rules"),
    };
    const began = action === "load" ? 0 : performance.now();
    actions[action]();
    while (done && ($("details").hidden || $("count").textContent !== done.count)) await frame();
    await frame();
    return performance.now() - began;
}"""


def build(path: Path) -> None:
    play(path, "small", 50, lines=20, at=time.time() - 40 * DAY)
    with closing(open_store(path)) as store:
        multiply(store, "small", 998)
    play(path, "large", 1_251, calls=2, lines=20)


def browse(page: Page, proxy: Proxy) -> None:
    large, small = {"count": "5,001", "key": "Home"}, {"count": "99", "key": "End"}
    samples = defaultdict(list)
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable")

    def cpu() -> tuple[float, float]:
        metrics = {m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]}
        return metrics["ThreadTime"] * 1000, cpu_seconds(proxy.process.pid) * 1000

    def timed(action: str, which: dict[str, str]) -> None:
        before = cpu()
        if action == "load":
            page.reload()
            before = (0, before[1])
        wall = page.evaluate(TIMED, [action, which if action in ("open", "load") else None])
        spent = (after - start for after, start in zip(cpu(), before, strict=True))
        samples[action, which["count"]].append((wall, *spent))

    page.goto(proxy.log.partition("Dashboard: ")[2].split()[0])
    page.wait_for_selector("#blocks [role=option]", timeout=120_000)
    for _ in range(ROUNDS):
        for which in (small, large):
            for action in ("open", "load", "scrub", "choose", "filter", "filter"):
                timed(action, which)
    rows = [
        (*name, *map(statistics.median, zip(*runs, strict=True)))
        for name, runs in sorted(samples.items())
    ]
    show("Median ms, at 1,000 conversations", ("", "blocks", "wall", "page CPU", "proxy CPU"), rows)


def read(path: Path) -> None:
    """The proxy's share, which the page's figures include only for a conversation read before."""
    rows = []
    with closing(open_store(path)) as store:
        for name in ("small", "large"):
            follower, spent = Follower(store, name), []
            for _ in range(ROUNDS):
                began = time.process_time()
                blocks = follower.read().blocks
                spent.append((time.process_time() - began) * 1000)
            rows.append((len(blocks), spent[0], statistics.median(spent[1:])))
    show("CPU ms to read a conversation", ("blocks", "first", "again"), rows)


def sweep(provider: Provider, home: Path, path: Path) -> None:
    """Requests go one after another, before the sweep starts and while it runs."""
    with closing(open_store(path)) as store, Proxy(provider.url, home, store=str(path)) as proxy:
        began, before, sizes = time.monotonic(), [], upkeep.size(store)
        during: list[float] = []
        oldest = (
            "SELECT COUNT(*) FROM conversations WHERE tenant = ? AND conversation LIKE 'small%'"
        )
        while left := store.rows(oldest)[0][0]:
            agent = Agent(proxy.url, "messages").say(f"Task {time.monotonic()}")
            sent = time.perf_counter()
            agent.send()
            (during if left < 999 else before).append((time.perf_counter() - sent) * 1000)
            time.sleep(0.02)
        seconds = time.monotonic() - began - FIRST_SECONDS
        assert "Planning in memory" not in proxy.log
    rows = [
        (name, len(ms), statistics.median(ms), statistics.quantiles(ms, n=100)[98], max(ms))
        for name, ms in (("before", before[1:]), ("during", during))
    ]
    title = f"Requests, as {sizes >> 20} MB is swept in {seconds:.0f} s"
    show(title, ("", "requests", "median ms", "p99 ms", "most ms"), rows)


def main() -> None:
    logging.disable()
    with TemporaryDirectory() as folder, Provider(keep=1) as provider:
        home = Path(folder)
        path = home / "crowd.db"
        if (kept := os.environ.get("CROWD")) and Path(kept).exists():
            shutil.copy(kept, path)
        else:
            build(path)
            if kept:
                shutil.copy(path, kept)
        count_tokens("")
        read(path)
        env = {"HOTSET_RETENTION_DAYS": "999"}
        with Proxy(provider.url, home, store=str(path), env=env) as proxy, chromium() as browser:
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            browse(page, proxy)
        sweep(provider, home, path)


if __name__ == "__main__":
    main()
