"""Totals beside those of ccusage, on the same logs. Each difference is explained and is exact."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.full.clients.install import TOOLS, installed
from tests.lab.logs import ClaudeLog
from tests.lab.test_bills import used

VERSION = "20.0.24"
NAMES = {
    "input": "inputTokens",
    "cache_read": "cacheReadTokens",
    "cache_write": "cacheCreationTokens",
    "output": "outputTokens",
}


@pytest.fixture
def both(home, analyze):
    """hotset's totals and ccusage's. Each finds the logs in the scratch home by itself."""
    program = installed(TOOLS.parent / "ccusage", {"ccusage": VERSION}) / "ccusage"
    no_network = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]

    def both(agent):
        command = [*no_network, program, agent, "daily", "--json", "--offline"]
        env = {"HOME": str(home), "PATH": os.environ["PATH"]}
        totals = json.loads(subprocess.check_output(command, env=env))["totals"]
        theirs = {ours: totals[name] for ours, name in NAMES.items()}
        theirs["cost"] = totals.get("totalCost", totals.get("costUSD"))
        report = analyze("--bill", "none")
        ours = {name: report["totals"][name] for name in NAMES} | {"cost": report["bill"]["cost"]}
        return ours, theirs, report

    return both


def same(totals):
    return pytest.approx(totals, abs=1e-3, rel=0)


def place(files, folder, prefix=""):
    folder.mkdir(parents=True)
    for file in files.iterdir():
        shutil.copy(file, folder / f"{prefix}{file.name}")


@pytest.mark.parametrize(
    ("agent", "format", "folder"),
    [("claude", "claude-code", ".claude/projects/p"), ("pi", "pi", ".pi/agent/sessions/p")],
)
def test_claude_code_and_pi_agree_to_the_token_and_the_cent(
    logs, home, both, agent, format, folder
):
    place(logs / format, home / folder)

    ours, theirs, _ = both(agent)

    assert ours == same(theirs) and ours["cost"] > 50


def test_an_advisor_fast_mode_and_a_side_question_agree(home, both):
    log = ClaudeLog(model="claude-opus-4-8").user("Go.").reply("Asked.").user("On.").reply("Fast.")
    passes = [used(60_000, type="message"), used(61_000, type="message")]
    advisor = used(60_000, 8_000, type="advisor_message", model="claude-opus-4-7")
    log.lines[1]["message"]["usage"] = used(121_000, 20, iterations=[passes[0], advisor, passes[1]])
    log.lines[3]["message"]["usage"] = used(62_000, speed="fast")
    for line in log.lines:
        line |= {"requestId": line["uuid"], "timestamp": "2026-12-20T10:00:00.000Z"}
    side = {"isSidechain": True, "agentId": "aside_question-1"}
    aside = [
        line | side | {"uuid": f"a{n}", "requestId": f"a{n}"} for n, line in enumerate(log.lines)
    ]
    for name, lines in (("s.jsonl", log.lines), ("s/subagents/agent-aside.jsonl", aside)):
        (path := home / ".claude/projects/p" / name).parent.mkdir(parents=True, exist_ok=True)
        # ccusage looks for usage as Claude Code spells it, with no blanks.
        path.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))

    ours, theirs, _ = both("claude")

    assert ours == same(theirs) and ours["output"] == 8_030


def test_codex_differs_only_by_a_model_that_hotset_has_no_price_for(logs, home, both):
    """ccusage gives gpt-5.3-codex-spark the prices of gpt-5.3-codex. hotset names it instead."""
    place(logs / "codex", home / ".codex/sessions", "rollout-")

    ours, theirs, report = both("codex")

    assert report["bill"]["unpriced_models"] == ["gpt-5.3-codex-spark"]
    rates = {"input": 1.75, "cache_read": 0.175, "output": 14}
    unpriced = {name: ours[name] - report["bill"]["priced"][name] for name in rates}
    ours["cost"] += sum(unpriced[name] * rate for name, rate in rates.items()) / 1e6
    assert ours == same(theirs)


def test_gemini_differs_only_in_calling_thoughts_output(logs, home, both):
    """ccusage charges for thoughts, and leaves them out of its count of output."""
    place(logs / "gemini-cli", home / ".gemini/tmp/p/chats", "session-")
    chats = [json.loads(file.read_text()) for file in (logs / "gemini-cli").iterdir()]
    counts = [each["tokens"] for chat in chats for each in chat["messages"] if each.get("tokens")]

    ours, theirs, _ = both("gemini")

    theirs["output"] += sum(tokens["thoughts"] for tokens in counts)
    assert ours == same(theirs)


def test_opencode_differs_only_in_calling_reasoning_output(logs, home, both):
    """The public exports are put in a database, with a model that both have a price for."""
    exports = [json.loads(file.read_text()) for file in (logs / "opencode").iterdir()]
    messages = [message["info"] for export in exports for message in export["messages"]]
    (folder := home / ".local/share/opencode").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "opencode.db")) as database, database:
        database.execute("CREATE TABLE message (id, session_id, time_created, data)")
        database.execute("CREATE TABLE part (id, message_id, session_id, data)")
        for info in messages:
            data = json.dumps(info | {"modelID": "claude-sonnet-4-6", "providerID": "anthropic"})
            row = info["id"], info["sessionID"], info["time"]["created"], data
            database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)

    ours, theirs, _ = both("opencode")

    theirs["output"] += sum(info["tokens"]["reasoning"] for info in messages if "tokens" in info)
    assert ours == same(theirs)
