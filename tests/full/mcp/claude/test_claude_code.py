"""Real Claude Code with hotset's server, skill and hooks. Only the model is a mock."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.full.clients.offline import client_environment
from tests.full.mcp.test_server import listening
from tests.providers import Call, Provider, Reply

HOTSET = [sys.executable, "-m", "hotset"]


class User:
    def __init__(self, home, provider):
        self.project, self.provider = home / "project", provider
        self.project.mkdir()
        self.env = client_environment(home) | {
            "ANTHROPIC_BASE_URL": provider.url,
            "ANTHROPIC_API_KEY": "dummy",
            "HF_HUB_OFFLINE": "1",
            # On a busy machine the first request would otherwise leave before the server is up.
            "MCP_CONNECTION_NONBLOCKING": "false",
            "MCP_CONNECT_TIMEOUT_MS": "120000",
            "MCP_TIMEOUT": "120000",
        }

    def run(self, *command):
        ended = subprocess.run(
            command,
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert ended.returncode == 0, ended.stdout + ended.stderr

    def ask(self, *steps, flags=()):
        """The model makes each call in turn. Returns what it was given for each."""
        calls = []

        def answer(step):
            def reply(prompt):
                calls.append(step(prompt) if callable(step) else step)
                return Reply(calls=calls[-1:])

            return reply

        self.provider.queue(*map(answer, steps), Reply("Done."))
        self.run("claude", "-p", "Go on.", *flags, "--allowedTools", "Bash,Skill,mcp__hotset")
        assert not self.provider.rejected
        return [self.provider.last.results[call.id] for call in calls]


def tool(name, **arguments):
    return Call(f"mcp__hotset__{name}", arguments)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_server_tracks_an_edit_made_with_claude_codes_own_tools(tmp_path, transport):
    with Provider() as provider:
        user = User(tmp_path, provider)
        (user.project / "retry.py").write_text("def backoff():\n    return 1\n")
        with listening(user.project, user.env) as url:
            where = [url] if transport == "http" else ["--", *HOTSET, "mcp"]
            user.run("claude", "mcp", "add", "--transport", transport, "hotset", *where)

            _, loaded, _, relevant = user.ask(
                tool("switchTask", task="retries"),
                tool("loadContext", paths=["retry.py"]),
                Call("Bash", {"command": "sed -i s/1/2/ retry.py"}),
                tool("getRelevantContext", query="backoff"),
            )

    assert "mcp__hotset__getRelevantContext" in provider.prompts[0].tools
    assert loaded == "[retry.py: lines 1-2 of 2]\n1\tdef backoff():\n2\t    return 1"
    assert relevant.startswith('Loaded earlier in task "retries":\nchanged: retry.py (+1 -1 lines)')


def test_skill_is_offered_and_loads(tmp_path):
    with Provider() as provider:
        user = User(tmp_path, provider)
        user.run(*HOTSET, "skill", "install")

        user.ask(Call("Skill", {"skill": "hotset"}))

    assert "hotset: Keeps long work accurate" in provider.prompts[0].text
    assert "# Treat your context as a cache" in provider.last.text


def test_hooks_page_long_results_which_read_back_and_can_be_undone(tmp_path):
    def read_the_middle(prompt):
        path = re.search(r"all of it in (.+)\]", prompt.texts("result")[-1])[1]
        return Call("Read", {"file_path": path, "offset": 2_500, "limit": 1})

    (tmp_path / "other.py").write_text(
        "from mcp.server import MCPServer\n"
        "server = MCPServer()\n"
        "server.add_tool(lambda: 'row\\n' * 5000, 'rows', structured_output=False)\n"
        "server.run()\n"
    )
    with Provider() as provider:
        user = User(tmp_path, provider)
        (user.project / "wide.txt").write_text(("needle " * 12 + "\n") * 200)
        user.run("claude", "mcp", "add", "db", "--", sys.executable, tmp_path / "other.py")
        user.run(*HOTSET, "hooks", "install")

        long, middle, longer, grep, _, rows = user.ask(
            Call("Bash", {"command": "seq 5000"}),
            read_the_middle,
            Call("Bash", {"command": "seq 50000"}),
            Call("Grep", {"pattern": "needle", "output_mode": "content"}),
            Call("ToolSearch", {"query": "select:mcp__db__rows"}),
            Call("mcp__db__rows"),
            flags=["--allowedTools", "Grep,mcp__db"],
        )
        user.run(*HOTSET, "hooks", "uninstall")
        (whole,) = user.ask(Call("Bash", {"command": "seq 5000"}))

    for paged in (long, longer, grep, rows):
        assert paged.startswith("[too long, shown in part: ")
        assert len(paged) < 4_500
    assert long.endswith("\n4999\n5000")
    assert longer.endswith("\n49999\n50000")
    assert middle.startswith("2500\t2500")
    assert whole.split() == [str(number) for number in range(1, 5_001)]
    assert Path(re.search(r"all of it in (.+)\]", long)[1]).read_text() == whole


def test_hooks_restore_pins_and_the_manifest_after_a_compaction(tmp_path):
    with Provider() as provider:
        user = User(tmp_path, provider)
        for name in ("rules.md", "loaded.py", "read.py"):
            (user.project / name).write_text(f"text of {name}\n" * 900)
        user.run("claude", "mcp", "add", "hotset", "--", *HOTSET, "mcp")
        user.run(*HOTSET, "hooks", "install")
        user.ask(
            Call("ToolSearch", {"query": "select:mcp__hotset__pinContext"}),
            tool("pinContext", paths=["rules.md"], note="Never touch the schema"),
            tool("loadContext", paths=["loaded.py"]),
            Call("Read", {"file_path": str(user.project / "read.py")}),
            Call("Bash", {"command": "echo more >> loaded.py; rm read.py; seq 5000"}),
        )

        user.run("claude", "-p", "-c", "/compact")
        user.ask(flags=["-c"])

    assert not provider.last.results
    restored = re.search(r"<hotset-quote.*</hotset-quote>", provider.last.text, re.DOTALL)[0]
    assert "pinned note: Never touch the schema" in restored
    assert "\n300\ttext of rules.md" in restored
    assert "changed: loaded.py (+1 -0 lines)" in restored
    assert "read.py (gone)" in restored
    assert re.search(r"seq 5000, 5000 lines.* all of it in /", restored)
