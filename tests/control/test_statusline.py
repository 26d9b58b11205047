"""`hotset statusline`, over the real proxy."""

import io
import json
import re
import subprocess
import sys
import time

import pytest

from hotset.base.wording import dollars, thousands
from hotset.proxy.listing import listed

WARM = {"prompt_cache": {"warm": True, "expires_at": time.time() + 10**6}}


@pytest.fixture
def line(desk, hotset, monkeypatch):
    def line(*words, **session):
        given = json.dumps({"session_id": "a b&c"} | session).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given)))
        return hotset("statusline", *words)

    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{desk.url}/via/0123")
    monkeypatch.delenv("COLUMNS", raising=False)
    with listed(desk.url, desk.manager.settings):
        yield line


def test_line_gives_the_conversations_figures_in_the_unit_that_it_is_paid_in(
    desk, line, monkeypatch
):
    assert line().startswith("hotset is on")
    scene = desk.begin("a b&c")
    scene.recall(ref=scene.ref(scene.evicted()))
    scene.ask()
    sent = scene.seen.tokens
    desk.begin("a b&c", "Give it a title.", tools={}).ask()
    desk.begin("a b&c/helper").ask()
    total = desk.api("conversations")[1]["total"]
    desk.begin("a b&cd").fill(2)

    shown = line(**WARM)
    assert re.match(rf"hotset {thousands(sent)} of \d+k, \d+k without · ", shown)
    assert dollars(abs(total["saved"])) in shown and "1 recall · cache warm" in shown
    assert desk.link in shown and shown.count("\n") == 1
    plan = line(**WARM, rate_limits={"five_hour": {"used_percentage": 41.6}})
    assert "plan used: 5h 42%" in plan and "$" not in plan and "$" not in line()
    assert "cache cold" in line(prompt_cache={"warm": True, "expires_at": 1})
    assert line("--beside", "cut -c 3-12").startswith("session_id\nhotset ")
    monkeypatch.setenv("COLUMNS", "60")
    assert "without" in (narrow := line(**WARM)) and len(narrow) <= 60


def test_limit_that_nobody_chose_is_not_called_a_budget(start, hotset):
    desk = start(budget=None)
    desk.begin("free").ask()
    assert desk.api("status", id="free")[1]["budget"] is None
    assert "with no budget and a limit of" in hotset("show", "free")


def test_line_says_what_is_wrong(desk, line, monkeypatch):
    desk.begin("a b&c", "word " * 30_000).ask()
    assert "over budget" in line()
    untooled = desk.begin("untooled", tools={})
    for _ in range(5):
        untooled.pause()
    assert "no recall tool" in line(session_id="untooled")
    assert "standard input" in line(session_id=None)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://gateway.example")
    assert "not in this session's path" in line()


def test_it_imports_nothing_that_is_slow(line):
    """This is what keeps it near a bare start of Python."""
    command = [sys.executable, "-X", "importtime", "-m", "hotset", "statusline"]
    done = subprocess.run(command, input='{"session_id": "a"}', capture_output=True, text=True)
    ours = done.stderr.partition("| site\n")[2]
    assert done.stdout.startswith("hotset is on") and "hotset.statusline" in ours
    assert not re.search(r" (typing|logging|pathlib|subprocess|cyclopts|msgspec)\n", ours)
