"""What the docs of the first release show keeps working. Nothing here may be changed.

To remove one of these, give its upgrade step in CHANGELOG.md and move it to `REMOVED`.
"""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
from langchain_core.tools import tool
from langgraph.prebuilt import ToolNode

import hotset
from hotset import loop
from hotset.base.settings import Settings
from hotset.cli import main
from hotset.integrations.langchain import HotsetMiddleware
from hotset.policies.order import Order
from tests.providers import Agent, Call, file_text

# Each name, with the parameters that were shown by keyword.
NAMES = {
    "hotset:HotsetError": "",
    "hotset:Window": "budget policy pin_tools pin_paths keep_thinking format store conversation "
    "memory tiers",
    **{f"hotset:Window.{name}": "" for name in ("call", "acall", "pack", "observe", "answer")},
    **{f"hotset:Window.{name}": "" for name in ("recall", "report", "stats", "close")},
    "hotset:Memory": "scope embedder",
    "hotset:Memory.add": "at source key thread tier scope",
    "hotset:Memory.search": "budget since until tier",
    "hotset:Memory.recall": "budget scope",
    "hotset:Memory.forget": "source containing everything",
    **{f"hotset:Memory.{name}": "" for name in ("records", "get", "export", "import_", "flush")},
    "hotset.memory:TierPolicy": "recall_budget result_summary results_after conversation_summary "
    "summariser",
    **{f"hotset.memory:{name}": "" for name in ("MiniLM", "ModelSummariser", "ChatModel")},
    "hotset.core.policy:Policy.rank": "entries now",
    "hotset.core.policy:Entry": "key tokens born uses source path",
    "hotset.loop:delete_turns": "prompts",
    "hotset.loop:replace_turn": "prompt results",
    "hotset.loop:with_retries": "kinds",
    "hotset.loop:recover": "tried",
    "hotset.loop:rule_out": "since",
    "hotset.loop:pack_edges": "every cached pin_paths",
    "hotset.loop:hand_off": "done next",
    **{f"hotset.loop:{name}": "" for name in ("turns", "restate", "edge_order", "fresh_window")},
    **{f"hotset.loop:{name}": "" for name in ("Failed", "FailureKind", "KINDS", "Remedy.RULE_OUT")},
    **{f"hotset.loop:Progress.{name}": "" for name in ("save", "load")},
    "hotset.integrations.langchain:HotsetMiddleware": "budget",
    "hotset.integrations.langchain:HotsetMiddleware.bind": "",
    "hotset.integrations.openai_agents:HotsetFilter": "budget model",
    "hotset.integrations.openai_agents:HotsetFilter.on_llm_end": "",
    "hotset.integrations.pydantic_ai:HotsetCapability": "budget",
    "hotset:local.generate": "budget scorer pins recent chunk heads",
    "hotset:local.Chat": "budget",
    **{f"hotset:local.Chat.{name}": "" for name in ("add", "say", "manifest", "recall")},
    **{f"hotset:local.BoundedCache.{name}": "" for name in ("prefill", "fork")},
    **{f"hotset:local.{name}": "" for name in ("load", "Scorer")},
    **{f"hotset:local.{name}": "" for name in ("AttentionMass", "AttentionPolicy")},
    "hotset.local.generation:resume": "",
}
FLAGS = {
    "analyze": "bill budget bus cluster format html jobs json policy shape store unit",
    "demo": "budget once port store",
    "eval": "budget json key-env kv-budget local max-output seed strategy task tokens trials url "
    "yes",
    "hooks install": "limit project",
    "hooks uninstall": "project",
    "local chat": "budget kv-budget max-output stale-after",
    "local train": "data seed",
    "mcp": "budget host http port root token",
    "mcp purge": "root",
    "memory add": "file scope",
    "memory search": "all-scopes budget file json scope",
    "memory list": "all-scopes file json limit scope",
    "memory forget": "all-scopes file scope",
    "memory export": "all-scopes file scope",
    "memory import": "file scope",
    "pin": "evict store tenant unpin",
    "proxy": "budget host keep-thinking log-format metrics policy port prewarm store token "
    "upstream watch workers",
    "purge": "all dry-run older-than store tenant yes",
    "run": "budget keep-thinking policy prewarm store upstream watch",
    "show": "evicted json last store tenant web",
    "simulate": "floor generate json pin policy seed size state",
    "skill install": "force project to",
    "skill uninstall": "force project to",
    "skill show": "",
    "stats": "json last store tenant",
}
SETTINGS = """budget policy pin_tools pin_paths keep_thinking prewarm watch memory host port
    upstream token dashboard_key store retention_days retention_mb tenants tenant workers metrics
    log_format notice_seconds drain_seconds"""
POLICIES = """hotset hotset-rules fifo lru lfu aged-lfu gdsf arc lirs s3-fifo w-tinylfu
    sliding-window masking batch-clearing hotset-without-kind+use hotset-without-task
    hotset-without-dependencies hotset-without-relevance hotset-without-sleepers
    hotset-without-names hotset-without-pointers hotset-without-prefetch hotset-without-feedback
    hotset-without-early-eviction hotset-without-late-cuts hotset-without-long-cache"""
REMOVED = ["hotset-embeddings"]
BUDGET = 8_000


class Newest(Order):
    """A plug-in, as the docs describe one."""

    def start(self):
        self.keys = []

    def hit(self, key):
        pass

    def admit(self, key):
        self.keys.append(key)

    def evict(self):
        return self.keys.pop()


class ByAge:
    def rank(self, entries, now):
        return [entry.born / (now + 1) for entry in entries]


def long_request():
    agent = Agent("", "chat").say("Review the parser.")
    for number in range(8):
        agent.recite(Call("Read", {"file_path": f"m{number}.py"}), file_text(number, 1_500))
    return agent.body()


@pytest.mark.parametrize("name", NAMES)
def test_a_name_imports_and_takes_its_keywords(name):
    found = resolve_name(name)

    assert found is not None
    if keywords := NAMES[name].split():
        inspect.signature(found).bind_partial(**dict.fromkeys(keywords))


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_has_its_flags(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")

    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])

    shown = capsys.readouterr().out
    assert f"hotset {command}" in shown
    assert set(FLAGS[command].split()) <= set(re.findall(r"--([a-z-]+)", shown))


def test_every_setting_is_still_one():
    assert set(SETTINGS.split()) <= set(Settings.__struct_fields__)


@pytest.mark.parametrize("policy", [*POLICIES.split(), Newest(), ByAge()])
def test_a_policy_holds_the_budget_and_what_left_is_recalled(policy):
    with hotset.Window(budget=BUDGET, policy=policy) as window:
        window.pack(long_request())
        report = window.report

        assert report.tokens <= report.budget == BUDGET < report.original_tokens
        assert report.expected_usage and report.rewrite is None and not report.thinking_dropped
        assert not report.warnings
        left = next(b for b in report.blocks if b.state != "whole" and b.tokens > 1_000)
        assert left.label and left.why
        assert window.recall(ref=left.ref) == file_text(left.step - 1, 1_500)


@pytest.mark.parametrize("policy", REMOVED)
def test_a_removed_policy_says_what_to_use_and_has_an_upgrade_step(policy):
    with pytest.raises(hotset.HotsetError, match="Use hotset"):
        hotset.Window(policy=policy)

    assert f"`{policy}`" in (Path(__file__).parents[2] / "CHANGELOG.md").read_text("utf-8")


def test_a_loop_edits_its_turns_and_hands_off(tmp_path):
    request = loop.replace_turn(loop.delete_turns(long_request(), -1), 2, "Nothing to read.")
    assert len(loop.turns(request)) == 7
    window, path = hotset.Window(budget=BUDGET, store=tmp_path / "hotset.db"), tmp_path / "P.md"

    fresh = loop.hand_off(window, loop.pack_edges(request), path, done=["read"], next=["fix"])

    assert "Review the parser." in str(fresh)
    assert loop.fresh_window(request, loop.Progress.load(path), window) == fresh


def test_a_memory_keeps_finds_and_forgets(tmp_path):
    with hotset.Memory(tmp_path / "support.db", scope="user:ana", embedder=None) as memory:
        memory_id = memory.add("Ana lives in Porto.", source="chat", key="home", thread="chat")

        [hit] = memory.search("Where does Ana live?", budget=500)
        assert (hit.id, hit.source, hit.text) == (memory_id, "chat", "Ana lives in Porto.")
        assert hit.at and hit.text in memory.recall("Ana", budget=500)
        memory.forget(containing="Porto")
        assert not list(memory.records())


def test_a_plain_tool_node_still_takes_the_recall_tool():
    @tool
    def read(path: str) -> str:
        """Read a file."""
        return path

    node = ToolNode([read, *HotsetMiddleware(budget=100_000).tools])

    assert set(node.tools_by_name) == {"read", "hotset_recall"}
