import json
import sqlite3
from contextlib import closing

import pytest

from hotset.logs.readers import logs_in
from hotset.logs.readers.records import zstd
from tests.lab.logs import ClaudeLog, conversations, outline, stamp, usages, write


@pytest.fixture
def read(tmp_path):
    def read(format, *records):
        path = write(tmp_path / "log", *records)
        (log,) = logs_in(path)
        found = [each for each in log.conversations() if each.events]
        assert (log.format, log.skipped) == (format, 0)
        return found

    return read


def test_claude_reply_over_several_lines_counts_once_with_its_last_usage(read):
    log = ClaudeLog().user("go").reply("one ").reply("two")
    log.lines[2]["message"]["id"] = log.lines[1]["message"]["id"]
    log.lines[2]["message"]["usage"] = {"input_tokens": 7, "output_tokens": 9}
    log.line("assistant", message={"id": "x", "model": "<synthetic>", "content": "error"})

    (found,) = read("claude-code", {"type": "summary"}, *log.lines, *log.lines)

    assert outline(found) == ["user go", "reply one two"]
    assert usages(found) == [(7, 0, 9)]


def test_claude_sub_agents_have_windows_of_their_own_even_when_interleaved(read):
    log = ClaudeLog().user("main")
    log.user("first", isSidechain=True, parentUuid=None)
    log.user("second", isSidechain=True, parentUuid=None)
    log.reply("1", isSidechain=True, parentUuid="s-1").reply(
        "2", isSidechain=True, parentUuid="s-2"
    )

    found = read("claude-code", *log.lines)

    assert [outline(each) for each in found] == [
        ["user main"],
        ["user first", "reply 1"],
        ["user second", "reply 2"],
    ]


def test_claude_rewind_and_compaction_each_restart_the_window(read):
    log = ClaudeLog().user("a").reply("A").user("b").reply("B").user("c", parentUuid="s-1")
    log.line("system", subtype="compact_boundary", parentUuid=None).user("summary")

    (found,) = read("claude-code", *log.lines)

    assert outline(found)[4:] == [
        *("restart", "(user a)", "(reply A)", "user c"),
        *("restart", "user summary"),
    ]


def codex(kind, **payload):
    return {"timestamp": stamp(0), "type": kind, "payload": payload}


def codex_count(total, last):
    def tokens(n):
        return {"input_tokens": n, "cached_input_tokens": n // 2, "output_tokens": 5}

    info = {"total_token_usage": tokens(total), "last_token_usage": tokens(last)}
    return codex("event_msg", type="token_count", info=info)


CODEX = [
    codex("session_meta", base_instructions={"text": "rules"}),
    codex("turn_context", model="gpt-5"),
    codex("response_item", type="message", role="user", content=[{"text": "go"}]),
    codex("event_msg", type="token_count", info=None),
    codex("response_item", type="function_call", call_id="1", name="shell", arguments="{}"),
    codex("response_item", type="function_call_output", call_id="1", output="x"),
    codex_count(100, 100),
    codex_count(100, 100),
    codex("response_item", type="custom_tool_call", call_id="2", name="apply_patch", input="p"),
    codex_count(300, 200),
    codex("response_item", type="custom_tool_call_output", call_id="2", output=[{"text": "y"}]),
    codex("compacted", message="", replacement_history=[{"role": "user", "content": "go"}]),
]


def test_codex_counts_a_call_only_when_the_total_changes_before_or_after_its_results(read):
    (found,) = read("codex", *CODEX)

    assert usages(found) == [(50, 50, 5), (100, 100, 5)]
    assert outline(found) == [
        *("system rules", "user go", "reply", "result x", "reply", "result y"),
        *("restart", "(system rules)", "(user go)"),
    ]


def test_a_packed_codex_log_reads_like_a_plain_one(tmp_path):
    plain = write(tmp_path / "rollout.jsonl", *CODEX)
    packed = tmp_path / "rollout.jsonl.zst"
    packed.write_bytes(zstd.compress(plain.read_bytes()))

    assert conversations(packed)[0].events == conversations(plain)[0].events


def pi(role, text, **fields):
    usage = {"input": 1, "cacheRead": 2, "output": 3}
    message = {"role": role, "content": [{"type": "text", "text": text}], "usage": usage}
    return {"type": "message", "timestamp": stamp(0), "message": message, **fields}


def test_pi_compaction_keeps_its_summary_and_the_entries_from_an_index(read):
    turns = [pi("user", "a"), pi("assistant", "A"), pi("user", "b"), pi("assistant", "B")]
    compaction = {"type": "compaction", "summary": "so far", "firstKeptEntryIndex": 3}

    (found,) = read("pi", {"type": "session", "cwd": "/"}, *turns, compaction)

    assert outline(found)[4:] == ["restart", "(user so far)", "(user b)", "(reply B)"]
    assert usages(found) == [(1, 2, 3)] * 2


def test_pi_tree_follows_a_branch_and_keeps_entries_from_an_id(read):
    (found,) = read(
        "pi",
        {"type": "session", "cwd": "/", "id": "s"},
        pi("user", "a", id="1", parentId=None),
        pi("assistant", "A", id="2", parentId="1"),
        pi("user", "b", id="3", parentId="2"),
        pi("assistant", "B", id="4", parentId="3"),
        pi("user", "c", id="5", parentId="2"),
        {"type": "compaction", "id": "6", "parentId": "5", "summary": "s", "firstKeptEntryId": "2"},
    )

    assert outline(found)[4:] == [
        *("restart", "(user a)", "(reply A)", "user c"),
        *("restart", "(user s)", "(reply A)", "(user c)"),
    ]


OPENCODE = [
    {"info": {"role": "user", "summary": {"diffs": []}}, "parts": [{"type": "text", "text": "go"}]},
    {
        "info": {
            "role": "assistant",
            "tokens": {"input": 1, "output": 2, "reasoning": 3, "cache": {"read": 4, "write": 0}},
        },
        "parts": [
            {"type": "tool", "tool": "read", "callID": "1", "state": {"output": "x"}},
            {"type": "tool", "tool": "grep", "callID": "2", "state": {"error": "no"}},
            {"type": "tool", "tool": "bash", "callID": "3", "state": {"status": "running"}},
            {"type": "step-finish", "tokens": {"input": 1}},
        ],
    },
]


def opencode_database(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE message (id, session_id, time_created, data)")
        database.execute("CREATE TABLE part (id, message_id, session_id, data)")
        for number, message in enumerate(OPENCODE):
            row = (f"m{number}", "s", number, json.dumps(message["info"]))
            database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)
            for index, part in enumerate(message["parts"]):
                row = (f"p{index}", f"m{number}", "s", json.dumps(part))
                database.execute("INSERT INTO part VALUES (?, ?, ?, ?)", row)
    return path


def test_opencode_export_and_database_agree_and_add_reasoning_to_output(read, tmp_path):
    (exported,) = read("opencode", {"info": {}, "messages": OPENCODE})
    (stored,) = conversations(opencode_database(tmp_path / "odd ?#name.db"))

    assert outline(exported) == ["user go", "reply", "result x", "result no"]
    assert usages(exported) == [(1, 4, 5)]
    assert stored.events == exported.events


def gemini(id, text, **fields):
    tokens = {"input": 10, "cached": 4, "output": 1, "thoughts": 2}
    return {"id": id, "type": "gemini", "content": text, "tokens": tokens, **fields}


def test_gemini_journal_replaces_patches_and_rewinds_without_losing_what_was_paid(read):
    result = [{"functionResponse": {"response": {"output": "x"}}}]

    (found,) = read(
        "gemini-cli",
        {"sessionId": "s", "projectHash": "h"},
        {"id": "1", "type": "user", "content": [{"text": "a"}]},
        gemini("2", "draft"),
        gemini("2", "A", toolCalls=[{"id": "c", "name": "read_file"}]),
        {"$patch": {"updates": [{"id": "2", "toolCalls": [{"id": "c", "result": result}]}]}},
        {"$set": {"lastUpdated": "now"}},
        {"id": "i", "type": "info", "content": "cancelled"},
        {"$rewindTo": "2"},
        gemini("3", "B"),
    )

    assert outline(found) == ["user a", "reply A", "result x", "restart", "(user a)", "reply B"]
    assert usages(found) == [(6, 4, 3)] * 2


CALL = {"id": "1", "function": {"name": "ls", "arguments": "{}"}}
CHAT = [
    {"role": "user", "content": "go"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "x"},
]
FENCED = [
    {"role": "user", "content": "go"},
    {"role": "assistant", "content": "```bash\nls\n```"},
    {"role": "user", "content": "x"},
]
BLOCKS = [
    {"role": "user", "content": "go"},
    {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "ls", "input": {}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "x"}]},
]
RESPONSE = {"tool_call_id": "1", "model_response": {"id": "r", "choices": [{"message": CHAT[1]}]}}
ACTIONS = [
    {"action": "message", "source": "user", "args": {"content": "go"}},
    {"action": "run", "source": "agent", "tool_call_metadata": RESPONSE},
    {"observation": "run", "content": "x", "tool_call_metadata": RESPONSE},
]
VIEWED = [
    {"role": "user", "text": "go"},
    {"role": "agent", "toolCalls": [{"name": "ls", "args": "{}"}], "observation": "x"},
]


@pytest.mark.parametrize(
    ("format", "record"),
    [
        ("openai-chat", {"messages": CHAT}),
        ("openai-chat", {"messages": BLOCKS}),
        ("tau-bench", [{"task_id": 0, "traj": CHAT}]),
        ("mini-swe-agent", {"info": {}, "trajectory_format": "1", "messages": FENCED}),
        ("mini-swe-agent", {"trajectory_format": "1.1", "messages": [*CHAT, {"role": "exit"}]}),
        ("swe-agent", {"trajectory": [], "history": FENCED, "replay_config": "{}"}),
        ("swe-agent", {"trajectory": [], "history": CHAT}),
        ("openhands-output", {"instance_id": "i", "history": ACTIONS}),
        ("harbor-viewer", {"steps": VIEWED, "verifierLog": ""}),
    ],
)
def test_one_call_and_its_result_read_alike_in_each_wrapping(read, format, record):
    (found,) = read(format, record)

    assert outline(found) == ["user go", "reply", "result x"]
    assert len(found.events[1].calls) == 1


def test_tau2_greeting_is_not_a_call(read):
    messages = [{"role": "assistant", "content": "Hi"}, *CHAT]
    info = {"agent_info": {"llm": "gpt-5"}, "environment_info": {"policy": "rules"}}

    (found,) = read("tau2-bench", {"info": info, "simulations": [{"messages": messages}]})

    assert outline(found) == ["system rules", "(reply Hi)", "user go", "reply", "result x"]
    assert found.events[3].model == "gpt-5"


def test_atif_counts_cached_tokens_inside_input_and_leaves_out_copied_steps(read):
    metrics = {"prompt_tokens": 10, "cached_tokens": 4, "completion_tokens": 1}
    step = {"source": "agent", "message": "A", "metrics": metrics}

    (found,) = read(
        "atif", {"schema_version": "ATIF-v1.7", "steps": [step | {"is_copied_context": True}, step]}
    )

    assert usages(found) == [(6, 4, 1)]


def span(start, tags):
    attributes = [{"key": f"gen_ai.{k}", "value": {"stringValue": v}} for k, v in tags.items()]
    return {"traceId": "t", "startTimeUnixNano": str(start), "attributes": attributes}


def test_otel_joins_unsorted_spans_and_counts_a_call_once(read):
    usage = {"usage.input_tokens": "10", "usage.output_tokens": "1"}
    first = {"prompt.0.role": "user", "prompt.0.content": "a", "completion.0.role": "assistant"}
    second = first | {
        "prompt.1.role": "assistant",
        "prompt.2.role": "tool",
        "prompt.2.content": "x",
    }
    spans = [span(2, second | usage), span(1, usage), span(1, first | usage)]

    (found,) = read("otel", {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})

    assert outline(found) == ["user a", "reply", "result x", "reply"]
    assert usages(found) == [(10, 0, 1)] * 2


def test_a_number_past_a_floats_range_in_a_call_loses_no_conversation(tmp_path):
    call = '{"type": "tool_use", "id": "c", "name": "Sum", "input": {"to": 1e999, "from": 0.5}}'
    path = tmp_path / "log.json"
    path.write_text(f'{{"messages": [{{"role": "assistant", "content": [{call}]}}]}}')

    (found,) = conversations(path)

    assert found.events[0].calls[0].arguments == {"to": None, "from": 0.5}


@pytest.mark.parametrize("time", ["nan", "inf", 10**400], ids=["nan", "inf", "huge"])
def test_a_record_with_an_impossible_time_is_skipped(tmp_path, time):
    def chat(at):
        return {"messages": [{"role": "assistant", "extra": {"response": {"created": at}}}]}

    def trace(at):
        return {"data": [{"spans": [span(0, {"prompt.0.role": "user"}) | {"startTime": at}]}]}

    for record, second in ((chat, 1), (trace, 10**6)):
        (log,) = logs_in(write(tmp_path / "log", record(time), record(second)))

        assert [found.events[-1].at for found in log.conversations()] == [1]
        assert log.skipped == 1


def test_otel_leaves_out_an_impossible_count(read):
    usage = {"usage.input_tokens": "10", "usage.output_tokens": "9" * 19}
    spans = [span(1, {"prompt.0.role": "user"} | usage)]

    (found,) = read("otel", {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})

    assert usages(found) == [(10, 0, 0)]
