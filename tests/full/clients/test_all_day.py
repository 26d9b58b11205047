"""The status line, background sessions and the doctor, with the real clients."""

import json
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from hotset.doctor.clients import KNOWN
from tests.full.clients.install import GEMINI, VERSIONS, installed
from tests.full.clients.test_terminal import past_the_first_run
from tests.full.service.machine import stop, supervised
from tests.launch.stand_in import RUN
from tests.launch.terminal import PROMPT, Terminal
from tests.providers import PATIENCE, Reply, free_port


def hotset(desk, *words):
    command = [sys.executable, "-m", "hotset", *words]
    return subprocess.check_output(command, env=desk.env, cwd=desk.project, text=True)


def enter(terminal, text):
    terminal.type(text)
    terminal.expect(text[1:])
    time.sleep(0.5)  # Keys that come together are taken for a paste.
    terminal.type("\r")


@contextmanager
def service(desk):
    desk.env["PATH"] = f"{supervised(desk.home)}:{desk.env['PATH']}"
    try:
        hotset(desk, "service", "install", "--port", str(free_port()))
        yield
    finally:
        stop(desk.home)


def test_status_line_stands_beside_the_users_own_and_background_is_declined_beforehand(sit):
    desk, model = sit("claude")
    past_the_first_run(desk)
    own = {"type": "command", "command": "grep -o 'Sonnet\\|Opus' | sed 's/^/mine: /'"}
    settings = json.dumps({"statusLine": own, "model": "sonnet"})
    file = desk.write(".claude/settings.json", settings)
    model.play(model.read_many("file", 14))
    with Terminal(desk.env, desk.project) as terminal:
        terminal.type(shlex.join([*RUN, "--budget", "35000", "claude"]) + "\n")
        terminal.expect_screen("hotset is on.*/background is off")
        enter(terminal, "Read them.")
        terminal.expect_screen(
            r"All done(.*\n)+ +mine: Sonnet *\n +hotset \d+k of 35k, \d+k without"
        )
        terminal.expect_screen(r"(saved \$[\d.]+|no saving yet) .*cache warm \d+ min · dashboard")
        assert "project · Read them." in hotset(desk, "pause")
        enter(terminal, "Go on.")
        terminal.expect_screen("hotset is paused")
        enter(terminal, "/exit")
        terminal.expect("at list prices")
        resuming = terminal.expect_screen(r"claude --settings (\S+) --resume")
    assert Path(resuming[1]).exists()
    assert "ToolSearch" in model.prompts[0].tools
    assert file.read_text() == settings and not list(desk.home.glob(".claude/jobs/*/"))


def test_session_goes_on_in_the_background_through_the_service(sit, provider):
    desk, _ = sit("claude")
    past_the_first_run(desk)
    desk.subscribe()
    limits = {"status": "allowed", "5h-utilization": "0.42", "5h-reset": f"{time.time() + 9e3:.0f}"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limits.items()}
    provider.script = lambda p: Reply("Second." if "Again" in p.text else "First.", headers=headers)
    with service(desk), Terminal(desk.env, desk.project) as terminal:
        try:
            terminal.type(shlex.join([*RUN, "claude", "Hello"]) + "\n")
            assert "$" not in terminal.expect_screen(r"hotset .*plan used: 5h 42%")[0]
            # The recall tool comes by MCP, which need not have connected by the first request.
            enter(terminal, "Once more")
            terminal.expect_screen(r"hotset \d+k")
            enter(terminal, "/background")
            terminal.expect("at list prices")
            terminal.expect(PROMPT)
            [job] = desk.home.glob(".claude/jobs/*/")
            terminal.type(f"claude attach {job.name}\n")
            terminal.expect_screen(r"First\.(.*\n)+ +hotset ")
            enter(terminal, "Again")
            terminal.expect_screen(r"Second\.(.*\n)+ +hotset \d+k")
        finally:
            ending = ["claude", "daemon", "stop", "--any"]
            subprocess.run(ending, env=desk.env, capture_output=True, timeout=PATIENCE)
    assert [row["project"] for row in desk.stats()["conversations"]] == ["project"] * 2


@pytest.mark.parametrize("client", ["codex", "opencode"])
def test_other_clients_run_through_the_service(sit, client):
    desk, model = sit(client)
    model.play(model.read("one"))
    with service(desk):
        _, err = desk.ask("Read it.", hotset=[])
    assert "at list prices" in err and "hotset_recall" in model.prompts[-1].tools
    assert list(desk.home.glob(".local/share/hotset/service/routes/*.url"))
    assert [row["project"] for row in desk.stats()["conversations"]] == ["project"]


def test_doctor_knows_the_real_clients(sit):
    desk, _ = sit("claude")
    desk.env["PATH"] = f"{installed(*GEMINI)}:{desk.env['PATH']}"
    findings = json.loads(hotset(desk, "doctor", "--json"))
    assert {known.tested for known in KNOWN.values()} <= {*VERSIONS.values(), *GEMINI[1].values()}
    assert {f["topic"] for f in findings if "which hotset is tested" in f["text"]} == set(KNOWN)
