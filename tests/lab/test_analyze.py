import json
import sqlite3
from contextlib import closing

import pytest

from hotset import Window
from hotset.base.paths import data_dir
from tests.lab.logs import ClaudeLog, conversations, outline, run, simple, source, write
from tests.lab.test_readers import CHAT, CODEX, gemini, opencode_database, pi
from tests.providers import Agent, Call


def cycling(files, rounds=3):
    """Each file is about 1,000 tokens, and all are used in turn."""
    log = ClaudeLog().user("Fix it.").read(*(f"f{n}" for n in range(files)))
    for step in range(files * rounds):
        log.call("Bash", "ok", command=f"run f{step % files}_part_1")
    return log


def test_totals_and_the_bill_as_logged(analyze, tmp_path):
    log = simple()
    used = [line["message"]["usage"] for line in log.lines if line["type"] == "assistant"]
    read = sum(usage["cache_read_input_tokens"] for usage in used)

    report = analyze(log.save(tmp_path / "log.jsonl"))

    assert report["totals"] == {
        "calls": 4,
        "results": 3,
        "input": 12,
        "output": 160,
        "cache_read": read,
        "cache_write": log.cached,
    }
    dollars = (12 * 3 + read * 0.3 + log.cached * 3.75 + 160 * 15) / 1e6
    assert report["bill"]["cost"] == pytest.approx(dollars, abs=1e-4)
    assert report["kv_cache"]["bytes_per_token"] == 320 * 1024
    assert report["verdict"]["advice"] == "nothing to fix"


def test_where_nothing_is_evicted_the_engine_costs_about_the_same(analyze, tmp_path):
    engine = analyze(simple().save(tmp_path / "log.jsonl"))["bill"]["engine"]

    assert engine["cost"] == pytest.approx(engine["logged_cost"], rel=0.2)


def test_output_that_is_never_used_again_means_fix_the_policy(analyze, tmp_path):
    log = ClaudeLog().user("Look around.").read(*(f"f{n}" for n in range(25)))

    report = analyze(log.save(tmp_path / "log.jsonl"), "--budget", 8_000)

    assert report["verdict"]["advice"] == "fix the policy"
    assert report["bill"]["engine"]["tokens"] < report["bill"]["engine"]["logged_tokens"] * 0.7


def test_a_working_set_past_the_budget_means_buy_context_and_names_the_files(analyze, tmp_path):
    report = analyze(cycling(8).save(tmp_path / "log.jsonl"), "--budget", 6_000)

    assert report["verdict"]["advice"] == "buy context"
    assert 8_000 < report["verdict"]["budget"] <= report["largest_prompt"]
    assert report["thrashing"]["refetched"]["/src/f0.py"] == 3
    assert report["prefetch"]["refetches"] == 24
    optimum = report["policies"]["opt"]
    for row in report["policies"].values():
        assert row["compulsory"] + row["capacity"] + row["conflict"] == row["misses"]
        assert row["capacity"] > 0 <= row["conflict"]
        assert row["hit_rate"] <= optimum["hit_rate"] <= report["floor_hit_rate"]
        assert row["amat"]["seconds"] == pytest.approx(2 * (1 - row["hit_rate"]), abs=0.01)


def test_a_working_set_past_every_budget_means_split_the_task(analyze, tmp_path):
    path = cycling(30, rounds=1).save(tmp_path / "log.jsonl")

    report = analyze(path, "--budget", 2_500, "--bill", "none", "--policy", "lru")

    assert report["verdict"]["advice"] == "split the task"


def test_a_file_that_the_step_before_names_could_have_been_prefetched(analyze, tmp_path):
    log = ClaudeLog().user("Fix it.").read(*"abcdef")
    log.call("Bash", "failed in a.py", command="test").reply("a_part_1 and b_part_1")

    report = analyze(log.save(tmp_path / "log.jsonl"), "--budget", 5_000, "--bill", "none")

    assert report["prefetch"] == {"policy": "lru+pin", "refetches": 2, "foreseeable": 1}


def test_a_resumed_conversation_counts_what_it_repeats_once(analyze, tmp_path):
    log = simple()
    first, again = log.save(tmp_path / "a.jsonl"), log.save(tmp_path / "c.jsonl")
    resumed = log.user("More.").read("d").save(tmp_path / "b.jsonl")

    report = analyze(first, resumed, again, first)

    assert report["totals"] == analyze(resumed)["totals"]
    assert report["read"]["skipped_files"] == [
        {"file": str(again), "reason": "only repeats an earlier file"}
    ]


def test_an_unknown_model_gives_tokens_and_says_that_it_has_no_price(tmp_path, capsys):
    run(["analyze", str(simple(model="house-model").save(tmp_path / "log.jsonl"))])

    shown = " ".join(capsys.readouterr().out.split())
    assert "No price is known for house-model" in shown
    assert "$" not in shown
    assert "4 calls" in shown


def test_a_log_without_usage_is_estimated_and_says_so(tmp_path, capsys):
    run(["analyze", str(write(tmp_path / "chat.json", {"messages": CHAT}))])

    assert "No usage was logged" in capsys.readouterr().out


def test_the_proxys_other_settings_do_not_reach_a_replay(analyze, tmp_path, monkeypatch):
    path = ClaudeLog().user("Look.").read(*"abcdefgh").save(tmp_path / "log.jsonl")
    plain = analyze(path, "--budget", 6_000)
    monkeypatch.setenv("HOTSET_BUDGET", "6000")
    monkeypatch.setenv("HOTSET_WATCH", "true")

    assert analyze(path, "--no-cache") == plain


def test_an_absurd_token_count_does_not_exhaust_memory(analyze, tmp_path):
    log = ClaudeLog()
    log.tokens = 10**11

    report = analyze(log.user("go").reply("ok").save(tmp_path / "log.jsonl"))

    assert report["totals"]["cache_write"] == 10**11


def stored(path):
    agent, window = Agent("", "messages").say("go"), Window(store=path, conversation="c")
    usage = {"input_tokens": 5, "cache_read_input_tokens": 900, "output_tokens": 7}
    for name in "abc":
        if name == "c":
            fork = agent.fork()
        window.pack(agent.body())
        agent.recite(Call("Read", {"file_path": f"{name}.py"}), source(name, 1))
        window.observe({"content": agent.history[-2]["content"], "usage": usage})
    for branch in (agent, fork.recite(Call("Bash", {"command": "ls"}), "listed")):
        window.pack(branch.body())
        window.observe({"content": [], "usage": usage})
    window.close()
    return path


def test_hotsets_own_store_reads_with_its_forks(analyze, tmp_path):
    path = stored(tmp_path / "hotset.db")

    (conversation,) = conversations(path)
    report = analyze(path)

    assert [word.split()[0] for word in outline(conversation)] == [
        *("user", "reply", "result", "reply", "result", "reply", "result", "reply", "restart"),
        *("(user", "(reply)", "(result", "(reply)", "(result", "(reply)", "result", "reply"),
    ]
    assert conversation.events[1].calls[0].arguments == {"file_path": "a.py"}
    assert (report["totals"]["calls"], report["totals"]["cache_read"]) == (5, 4_500)
    assert (report["bill"]["already_managed"], report["bill"]["engine"]) == (1, None)


def test_a_newer_store_is_refused_by_name(tmp_path):
    with closing(sqlite3.connect(stored(tmp_path / "hotset.db"))) as database:
        database.execute("PRAGMA user_version = 99")

    with pytest.raises(SystemExit, match=r"hotset\.db has store format 99"):
        run(["analyze", str(tmp_path / "hotset.db")])


def test_with_no_path_it_finds_each_agents_logs(analyze, home):
    with pytest.raises(SystemExit, match=r"found no agent logs in .*\.claude"):
        run(["analyze"])
    simple().save(home / ".claude/projects/p/s.jsonl")
    simple("sub").save(home / ".claude/projects/p/s/subagents/agent-1.jsonl")
    write(home / ".codex/sessions/2026/01/02/rollout-1.jsonl", *CODEX)
    write(home / ".pi/agent/sessions/p/1.jsonl", pi("user", "a"), pi("assistant", "A"))
    chat = {"projectHash": "h", "messages": [gemini("1", "A")]}
    write(home / ".gemini/tmp/p/chats/session-1.json", chat)
    opencode_database(home / ".local/share/opencode/opencode.db")
    stored(data_dir() / "hotset.db")

    found = analyze()["read"]["formats"]

    others = dict.fromkeys(["codex", "opencode", "gemini-cli", "pi", "hotset"], 1)
    assert found == {"claude-code": 2, **others}


@pytest.mark.parametrize(
    ("resave", "bad"),
    [
        (lambda text: text.encode("utf-8-sig"), 0),
        (lambda text: text.encode("utf-16"), 0),
        (lambda text: text.replace(": 40", ": 40.0").replace(": 3,", ': "3",').encode(), 0),
        (lambda text: text.replace("\n", "\r\n\r\n").encode(), 0),
        (lambda text: text.replace("Fix it.", r"Fix \ud83d.").encode(), 0),
        (lambda text: text.encode() + b'{"type": "assistant", "uu', 1),
        (lambda text: b'{"cut\n// note\n\xff\x80\n[1]\n' + text.encode(), 4),
        (lambda text: text.encode() + b"[" * 100_000, 1),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(analyze, tmp_path, resave, bad):
    path = simple().save(tmp_path / "log.jsonl")
    clean = analyze(path, "--bill", "none")["totals"]
    path.write_bytes(resave(path.read_text()))

    report = analyze(path, "--bill", "none")

    assert report["totals"] == clean
    assert sum(each["records"] for each in report["read"]["skipped_records"]) == bad


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("empty.jsonl", b"\n", "is empty"),
        ("rows.json", b'{"id": 1, "rows": []}', "top-level keys: id, rows"),
        ("cut.json", b'{\n"info": {},\n"messages": [', "is cut short"),
        ("picture.png", b"\x89PNG\r\n\x1a\n\0\0", "no JSON object"),
        ("bad.jsonl.zst", b"not packed", "cannot be read"),
        ("bad.db", b"SQLite format 3\0" + b"x" * 200, "cannot be read"),
        ("shape.json", b'{"info": {}, "messages": [3]}', "no reply can be read"),
        ("silent.json", json.dumps({"messages": CHAT[:1]}).encode(), "holds no reply"),
    ],
)
def test_a_file_that_is_no_log_is_named_alone_or_among_good_ones(analyze, home, name, data, reason):
    (home / name).write_bytes(data)
    with pytest.raises(SystemExit, match=f"{name} .*{reason}"):
        run(["analyze", name, "--json"])
    simple().save(home / "good.jsonl")

    report = analyze(".", "--bill", "none")

    assert report["totals"]["calls"] == 4
    assert [each["file"] for each in report["read"]["skipped_files"]] == [name]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("missing.jsonl", "no file or folder at missing.jsonl"),
        ("log.jsonl --budget 0", "--budget must be"),
        ("log.jsonl --policy mru", "no policy named"),
        ("log.jsonl --shape 70B", "--shape must be"),
        ("log.jsonl --format xml", "--format must be"),
        ("--html log.jsonl log.jsonl", "would write over log.jsonl"),
    ],
)
def test_bad_options_are_refused(home, flags, message):
    simple().save(home / "log.jsonl")

    with pytest.raises(SystemExit, match=message):
        run(["analyze", *flags.split()])


def test_names_from_logs_stay_text_and_the_page_is_private(home, capsys):
    name = "[red]\x1b[2J<b>.jsonl"
    simple(model="</script><img src=x>\x1b[2J").save(home / name)
    simple("other").save(home / "other.jsonl")

    run(["analyze", ".", "--html", "report.html"])

    shown, page = capsys.readouterr().out, (home / "report.html").read_text()
    assert "[red]?[2J<b>.jsonl" in shown
    assert "\x1b" not in shown
    assert "<img" not in page
    assert "<b>" not in page
    assert (home / "report.html").stat().st_mode & 0o077 == 0
