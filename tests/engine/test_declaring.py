"""A builder says what kind a tool is, and gives a function that shapes its results."""

import asyncio
import json
import re

import pytest

import hotset
from hotset.base.settings import load_settings
from hotset.core.policy import Source
from tests.engine.rig import RECALL, Rig, read
from tests.providers import Agent, Call, Reply, file_text

ROWS = json.dumps([{"id": f"ORD-{n}", "trace": f"span {n} " * 20} for n in range(30)])


def begun():
    return Agent("", "chat", stream=False).say("Go.")


def sent(window, agent):
    return [m["content"] for m in window.pack(agent.body())["messages"] if m["role"] == "tool"]


def only_ids(result, arguments):
    return arguments["table"] + ": " + " ".join(row["id"] for row in json.loads(result))


@pytest.mark.parametrize(
    ("tool", "kinds", "stays"),
    [
        ("ask_user_profile", {}, True),
        ("ask_user_profile", {"ask_*": "other"}, False),
        ("confirm", {}, False),
        ("confirm", {"confirm": "answer"}, True),
        ("skill", {"skill": "skill"}, True),
    ],
)
def test_declared_kind_decides_what_is_pinned(tool, kinds, stays):
    window, agent, text = hotset.Window(5_000, tool_kinds=kinds), begun(), file_text("t", 2_000)
    agent.recite(Call(tool, {}), text)
    for n in range(8):
        read(agent, n, 1_000)

    assert any(text in each for each in sent(window, agent)) == stays


def test_kind_holds_for_a_call_that_follows_a_hidden_round():
    rig = Rig("chat", tool_kinds={"*": "search"})
    agent = rig.agent().say("Go.")
    recall, lookup = Call(RECALL, {"grep": "Go"}), Call("Bash", {"command": "orders"})
    (call,) = rig.ask(agent, Reply(calls=[recall]), Reply(calls=[lookup])).calls
    rig.ask(agent.give(call, "none"))

    kinds = [piece.action.source for piece in rig.exchange.views[1].step.results]
    assert kinds == [Source.RECALL, Source.SEARCH]


def test_kinds_come_from_the_file_or_the_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hotset.toml").write_text('[tool_kinds]\n"crm_*" = "search"')
    assert load_settings().tool_kinds == {"crm_*": "search"}
    monkeypatch.setenv("HOTSET_TOOL_KINDS", "a=read, b = other")
    assert load_settings().tool_kinds == {"a": "read", "b": "other"}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"tool_kinds": {"a": "table"}}, "one of read, edit"),
        ({"shapers": {"a": 3}}, "functions"),
        ({"shapers": [only_ids]}, "functions"),
        ({"shapers": {"a": lambda result: result}}, "functions"),
        ({"shapers": {"a": asyncio.sleep}}, "functions"),
    ],
)
def test_wrong_declaration_is_refused(options, said):
    with pytest.raises(hotset.HotsetError, match=said):
        hotset.Window(**options)


def test_shaped_text_is_made_once_and_the_original_can_be_recalled(tmp_path):
    agent, store = begun().recite(Call("sql", {"table": "orders"}), ROWS), tmp_path / "store.db"
    with hotset.Window(store=store, shapers={"sql": only_ids}) as window:
        (shaped,) = sent(window, agent)
    heading, text = shaped.split("\n")
    assert text == only_ids(ROWS, {"table": "orders"})

    with hotset.Window(store=store, shapers={"sql": lambda *_: "another"}) as window:
        assert sent(window, agent.say("And?")) == [shaped]
        assert window.recall(re.search(r"hotset:\w+", heading)[0]) == ROWS
        assert "ORD-7" in window.recall(grep="span 7 ")


def test_shaper_may_give_records():
    window = hotset.Window(shapers={"sql": lambda result, _: json.loads(result)[:2]})

    (shaped,) = sent(window, begun().recite(Call("sql", {}), ROWS))

    assert json.loads(shaped.split("\n")[1]) == json.loads(ROWS)[:2]


def test_only_a_string_can_be_marked_as_free_to_leave():
    with pytest.raises(hotset.HotsetError, match="one string"):
        hotset.evictable(["two", "passages"])


def test_no_rewrite_brings_back_what_the_shaper_left_out():
    window = hotset.Window(5_000, shapers={"sql": only_ids})
    agent = begun().say("Which span has ORD-7?").recite(Call("sql", {"table": "orders"}), ROWS)
    for n in range(10):
        read(agent, n, 1_000)
        assert "span 7" not in "".join(sent(window, agent))


@pytest.mark.parametrize(
    ("shaper", "fails"), [(lambda *_: None, 0), (lambda *_: 1 / 0, 1), (lambda *_: 7, 1)]
)
def test_result_goes_in_whole_if_the_shaper_declines_or_fails(shaper, fails, caplog):
    agent = begun().recite(Call("sql", {}), ROWS)

    assert sent(hotset.Window(shapers={"sql": shaper}), agent) == [ROWS]
    assert caplog.text.count("The shaper of sql failed") == fails
    caplog.clear()


def test_file_that_was_shaped_is_not_written_back():
    window, agent = hotset.Window(shapers={"Read": lambda text, _: text[:200]}), begun()
    text = read(agent, "a", 500)
    window.pack(agent.body())
    write = Call("Write", {"file_path": "src/a.py", "content": text[:200]})

    refused = window.check({"choices": [{"message": agent.client.spell(write)[0]}]})

    assert text in refused[write.id]
