"""Bills are right: every call counts, once, at its own price."""

import json
import sqlite3
from contextlib import closing
from copy import deepcopy

import pytest

from hotset.base.prices import Usage, cost
from tests.lab.logs import ClaudeLog, run_text, simple, stamp, write
from tests.lab.test_analyze import stored
from tests.lab.test_readers import (
    ACTIONS,
    CHAT,
    CODEX,
    OPENCODE,
    codex,
    gemini,
    opencode_database,
    pi,
)


@pytest.fixture
def totals(analyze):
    def totals(*paths, of="calls input"):
        found = analyze(*paths, "--bill", "none")["totals"]
        return tuple(found[name] for name in of.split())

    return totals


def claude_reply(usage, model="claude-sonnet-4-6"):
    log = ClaudeLog(model=model).user("Go.").reply("Done.")
    log.lines[-1]["message"]["usage"] = usage
    return log.lines


def used(prompt, output=10, **more):
    return {"input_tokens": prompt, "output_tokens": output, **more}


class Rollout:
    """A Codex log. With `records`, as newer versions write it."""

    def __init__(self, id, *, records=False, **header):
        self.lines = [
            codex("session_meta", id=id, **header),
            codex("turn_context", model="gpt-5.5"),
        ]
        self.total, self.records = 0, records

    def item(self, role, text):
        self.lines.append(codex("response_item", type="message", role=role, content=text))

    def record(self, prompt):
        id = f"resp_{prompt:030}"
        self.lines.append(codex("token_usage_record", response_id=id, usage=used(prompt)))
        return id

    def turn(self, prompt, **more):
        self.item("user", "Go.")
        self.item("assistant", "Done.")
        if self.records:
            self.record(prompt)
        self.total += prompt
        info = {"total_token_usage": used(self.total), "last_token_usage": used(prompt, **more)}
        self.lines.append(codex("event_msg", type="token_count", info=info))
        return self

    def fork(self, id, **header):
        """Its copies get new times."""
        fork = Rollout(id, records=self.records, **header)
        fork.lines += [line | {"timestamp": stamp(99)} for line in self.lines[2:]]
        fork.total = self.total
        return fork

    def save(self, path):
        return write(path, *self.lines)


def test_advisors_and_the_providers_own_compaction_are_billed_at_their_models_prices(home, analyze):
    iterations = [
        used(90_000, 2_000, type="compaction"),
        used(60_000, type="message"),
        used(60_000, 8_000, type="advisor_message", model="claude-opus-4-7"),
        used(61_000, type="message"),
    ]

    report = analyze(write(home / "log", *claude_reply(used(121_000, 20, iterations=iterations))))

    assert (report["totals"]["input"], report["totals"]["output"]) == (271_000, 10_020)
    assert report["largest_prompt"] == 61_000
    assert report["bill"]["parts"]["compactions"] == pytest.approx(0.3)
    assert report["bill"]["cost"] == pytest.approx(0.3 + 0.5 + 0.3633)


def test_a_faster_tier_costs_more_with_and_without_hotset(home, analyze):
    def bills(records):
        bill = analyze(write(home / "log", *records))["bill"]
        return bill["cost"], bill["engine"]["cost"]

    def claude(speed):
        return bills(claude_reply(used(100_000, speed=speed), "claude-opus-4-8"))

    def openai(tier):
        rollout = Rollout("a")
        rollout.lines.append(codex("event_msg", thread_settings={"service_tier": tier}))
        rollout.lines.append(codex("event_msg", thread_settings={"model": "gpt-5.5"}))
        return bills(rollout.turn(100_000).lines)

    def chat(tier):
        reply = {"choices": [{"message": CHAT[1]}], "usage": {"prompt_tokens": 100_000}}
        return bills([{"model": "gpt-5.5", "messages": CHAT, "service_tier": tier, **reply}])

    def times(factor, bill):
        return pytest.approx([factor * dollars for dollars in bill], abs=1e-3)

    assert claude("fast") == times(2, claude("standard"))
    assert openai("priority") == times(2.5, openai("default"))
    assert chat("flex") == times(0.5, chat("default"))


def test_a_tier_with_no_known_price_is_named(home, capsys):
    path = write(home / "log", *claude_reply(used(1_000, speed="warp")))

    assert "the warp tier of claude-sonnet-4-6" in run_text(capsys, "analyze", path)


def test_a_call_is_priced_as_on_its_day():
    """The surcharge for prompts past 200,000 tokens ended in March 2026."""
    february, april = 1_770_000_000, 1_776_000_000

    assert cost("claude-opus-4-6", Usage(300_000), february) == pytest.approx(3)
    assert cost("claude-opus-4-6", Usage(300_000), april) == pytest.approx(1.5)


def test_cache_writes_that_are_logged_inside_the_input_are_taken_out_of_it(home, totals):
    rollout = Rollout("a").turn(1_000, cache_write_input_tokens=900).save(home / "codex")
    usage = {"prompt_tokens": 1_000, "prompt_tokens_details": {"cache_write_tokens": 900}}
    chat = {"messages": CHAT, "choices": [{"message": CHAT[1]}], "usage": usage}
    metrics = {"prompt_tokens": 1_000, "extra": {"cache_creation_input_tokens": 900}}
    atif = {"schema_version": "ATIF-v1.7", "steps": [{"source": "agent", "metrics": metrics}]}

    for path in (rollout, write(home / "chat", chat), write(home / "atif", atif)):
        assert totals(path, of="input cache_write") == (100, 900)


def test_codex_call_that_is_logged_twice_counts_once_and_its_compaction_counts_too(home, analyze):
    rollout = Rollout("a", records=True).turn(1_000)
    rollout.lines.append(codex("compacted", compaction_response_id=rollout.record(20_000)))
    rollout.turn(300)
    rollout.lines[-2:] = reversed(rollout.lines[-2:])

    report = analyze(rollout.save(home / "log"))

    assert (report["totals"]["calls"], report["totals"]["input"]) == (3, 21_300)
    assert report["bill"]["parts"]["compactions"] >= cost("gpt-5.5", Usage(20_000))
    assert report["bill"]["unlogged_compactions"] == 0


@pytest.mark.parametrize("records", [False, True])
def test_codex_forks_count_their_shared_history_once_with_or_without_its_origin(
    home, totals, records
):
    origin = Rollout("origin", records=records).turn(1_000).turn(2_000)
    one = origin.fork("one", forked_from_id="origin").turn(3_000)
    paths = [
        one.fork("next", forked_from_id="one").turn(5_000).save(home / "a"),
        one.save(home / "b"),
        origin.fork("two", forked_from_id="origin").turn(4_000).save(home / "c"),
    ]

    assert totals(*paths) == totals(*paths, origin.save(home / "d")) == (5, 15_000)


def test_codex_sub_agents_count_their_own_calls_even_when_those_look_alike(home, totals):
    parent = Rollout("parent").turn(1_000)
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}}
    children = [parent.fork(id, source=source).turn(2_000).save(home / id) for id in "ab"]

    assert totals(*children, parent.save(home / "parent")) == (3, 5_000)


def test_claude_side_file_and_fork_with_new_uuids_count_only_their_own_replies(home, totals):
    log = simple()
    for line in log.lines:
        if line["type"] == "assistant":
            line["message"]["id"] = f"msg_{line['uuid']:x>24}"
    parent = log.save(home / "parent.jsonl")
    fork = log.user("By the way?").reply("Yes.").lines
    fork = json.loads(json.dumps(fork).replace('"s-', '"f-').replace('"s"', '"f"'))
    aside = [line | {"isSidechain": True, "agentId": "aside_question-1"} for line in fork]

    for lines in (fork, aside):
        assert totals(write(home / "a.jsonl", *lines), parent, of="calls results") == (5, 3)


def test_claude_sub_agent_counts_from_its_file_or_else_its_echo_or_is_said_to_be_missing(
    home, totals, capsys
):
    child = [
        line | {"isSidechain": True, "agentId": "a1", "sessionId": "s"}
        for line in simple("c").lines
    ]
    log = ClaudeLog().user("Delegate.").call("Agent", "Report.", prompt="Look.")
    log.lines[-1]["toolUseResult"] = {"agentId": "a1", "usage": used(5)}
    alone = log.save(home / "alone.jsonl")
    for line in child[:-1]:
        log.line("progress", data={"type": "agent_progress", "agentId": "a1", "message": line})
    echoing, own = log.save(home / "parent.jsonl"), write(home / "agent-a1.jsonl", *child)

    assert totals(echoing, of="calls results") == (4, 4)
    assert totals(echoing, own, of="calls results") == (5, 4)
    assert "The bill lacks 1 sub-agent," in run_text(capsys, "analyze", alone)
    assert "lacks" not in run_text(capsys, "analyze", alone, own)


def test_pi_bills_its_summaries_and_the_sub_agents_that_have_no_file(home, totals):
    result = pi("toolResult", "Report.")
    del result["message"]["usage"]
    runs = [{"usage": {"input": 20}}, {"usage": {"input": 7}, "sessionFile": "run-0/s.jsonl"}]
    result["message"] |= {"toolName": "subagent", "details": {"results": runs}}
    compaction = {"type": "compaction", "summary": "so far", "usage": {"input": 300}}
    lines = [pi("user", "a"), pi("assistant", "A"), result, compaction]

    assert totals(write(home / "a", *lines), write(home / "copy", *lines)) == (3, 321)


def test_atif_sub_agents_inside_a_trajectory_count(home, totals):
    run = {
        "schema_version": "ATIF-v1.7",
        "steps": [{"source": "agent", "metrics": {"prompt_tokens": 5}}],
    }

    assert totals(write(home / "log", run | {"subagent_trajectories": [run]})) == (2, 10)


def test_a_gemini_chat_that_was_saved_in_both_forms_counts_once(home, totals):
    first, second = (gemini(id, "A", timestamp=stamp(int(id))) for id in "12")
    document = write(home / "a.json", {"projectHash": "h", "messages": [first]})

    assert totals(document, write(home / "a.jsonl", {"projectHash": "h"}, first, second)) == (2, 12)


def test_saved_requests_that_repeat_their_history_are_one_conversation(home, analyze):
    answered = {"choices": [{"message": CHAT[1]}], "usage": {"prompt_tokens": 10}}
    histories = CHAT[:1], CHAT, [*CHAT, *CHAT[1:]], [{"role": "user", "content": "other"}]

    report = analyze(write(home / "log", *({"messages": each, **answered} for each in histories)))

    assert (report["read"]["conversations"], report["steps"]) == (2, 4)
    assert (report["totals"]["calls"], report["totals"]["results"]) == (4, 2)


def test_opencode_reads_both_versions_tables_and_counts_copies_and_forks_once(home, analyze):
    def reply(at, prompt):
        state = {"input": {"path": "a"}, "content": [{"type": "text", "text": "x"}]}
        tool = {"type": "tool", "id": f"call_{at}", "name": "read", "state": state}
        common = {"model": {"id": "gpt-5"}, "time": {"created": at}, "tokens": {"input": prompt}}
        return "assistant", common | {"content": [tool]}

    compaction = "compaction", {"summary": "s", "tokens": {"input": 4_000}, "time": {"created": 7}}
    sessions = {
        "s": [("assistant", OPENCODE[1]["info"]), reply(5, 20)],
        "fork": [reply(5, 20), reply(6, 300), compaction],
    }
    path = opencode_database(home / "opencode.db")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE session_v2 (id, directory)")
        database.execute("INSERT INTO session_v2 VALUES ('fork', '/shop')")
        database.execute("CREATE TABLE session_message (id, session_id, type, seq, data)")
        for name, messages in sessions.items():
            for seq, (kind, data) in enumerate(messages, 1):
                row = f"m{seq}" if name == "s" else f"f{seq}", name, kind, seq, json.dumps(data)
                database.execute("INSERT INTO session_message VALUES (?, ?, ?, ?, ?)", row)

    report = analyze(path)

    assert [report["totals"][name] for name in ("calls", "results", "input")] == [4, 2, 4_321]
    assert report["conversations"][0]["project"] == "/shop"
    assert report["read"]["skipped_records"] == []


def test_opencode_message_of_several_steps_is_billed_for_each(home, totals):
    user, reply = deepcopy(OPENCODE)
    reply["parts"].append({"type": "step-finish", "tokens": reply["info"]["tokens"]})

    assert totals(write(home / "log", {"info": {}, "messages": [user, reply]})) == (1, 2)


def test_a_conversation_in_both_an_agents_log_and_hotsets_store_counts_once(home, analyze):
    log = simple("c").save(home / "log.jsonl")

    report = analyze(log, stored(home / "hotset.db"))

    assert report["totals"] == analyze(log)["totals"]
    assert (report["bill"]["already_managed"], report["advice"]) == (1, None)


@pytest.mark.parametrize(
    "records",
    [
        [*simple().lines, {"type": "novel", "usage": used(5)}],
        ClaudeLog().user("Go.").reply({"type": "novel"}).lines,
        claude_reply(used(5, iterations=[used(5, type="novel")])),
        [*CODEX, codex("novel")],
        [*CODEX, codex("response_item", type="novel")],
        [*CODEX, codex("event_msg", type="novel", usage=used(5))],
        [pi("assistant", "A"), {"type": "novel"}],
        [{"info": {}, "messages": [*OPENCODE, {"type": "novel"}]}],
        [{"info": {}, "messages": [OPENCODE[1] | {"parts": [{"type": "novel"}]}]}],
        [{"projectHash": "h", "messages": [gemini("1", "A"), {"id": "2", "type": "novel"}]}],
        [{"messages": [*CHAT, {"role": "novel"}]}],
        [{"instance_id": "i", "history": [*ACTIONS, {"action": "novel"}]}],
    ],
)
def test_a_part_of_a_log_that_is_not_understood_is_named(home, capsys, records):
    shown = run_text(capsys, "analyze", write(home / "log", *records), "--bill", "none")

    assert "Skipped 0 files and 1 record." in shown
    assert "'novel' (1)" in shown


def test_a_table_of_messages_that_is_not_understood_is_named(home, capsys):
    path = opencode_database(home / "opencode.db")
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE message_v3 AS SELECT * FROM message")

    assert "table 'message_v3' (2)" in run_text(capsys, "analyze", path)
