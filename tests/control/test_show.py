"""`hotset show`, and the history of the window that it and the dashboard share."""

import json
import sys
from random import Random

import pytest

from hotset.store.timeline import Follower, timeline
from tests.control.desk import state
from tests.providers import Reply, file_text
from tests.proxy.scene import every_api

SUMMARY = "This session is being continued from a previous conversation."


@every_api
def test_history_agrees_with_every_prompt_that_the_provider_saw(desk, api):
    scene = desk.begin(None, "Nobody names this.", api)
    calls = scene.fill(14)
    scene.pause()
    name = desk.api("conversations")[1]["conversations"][0]["id"]
    shown = desk.api("conversation", id=name)[1]

    assert [r["sent"] for r in shown["requests"]] == [prompt.tokens for prompt in scene.prompts]
    results = [block for block in shown["blocks"] if block["voice"] == "result"]
    assert {state(block) == "whole" for block in results} == {True, False}
    for call, block in zip(calls, results, strict=True):
        for number, prompt in enumerate(scene.prompts):
            states = [c["state"] for c in block["changes"] if c["request"] <= number]
            assert (states[-1:] == ["whole"]) == (scene.outputs[call.id] in prompt.text)
        if state(block) != "whole":
            since = block["changes"][-1]["request"]
            texts = desk.api("block", id=name, ref=block["ref"], request=since)[1]
            assert texts["text"] == scene.outputs[call.id]
            assert block["ref"] in texts["sent"] and texts["sent"] in scene.seen.text


def test_rewind_and_compaction_show_as_gone_and_side_requests_do_not_show(desk, hotset):
    scene = desk.begin("branching")
    kept = scene.read("kept.py")
    scene.ask(Reply("Shared reply."))
    abandoned = scene.fork()
    abandoned.agent.say("Try this.")
    dropped = abandoned.read("dropped.py")
    abandoned.pause()
    scene.agent.say("No, this.")
    scene.ask(Reply("Fine."))
    desk.begin("branching", "Give it a title.", tools={}).ask(Reply("A title."))

    states = {block["label"]: state(block) for block in desk.blocks("branching")}
    assert states == {
        "Work on branching.": "whole",
        "Read kept.py": "whole",
        "Shared reply.": "whole",
        "Try this.": "gone",
        "Read dropped.py": "gone",
        "No, this.": "whole",
    }
    with pytest.raises(SystemExit, match="no longer sends"):
        hotset("pin", desk.result_of("branching", dropped)["ref"])

    desk.begin("branching", SUMMARY).ask()
    assert [b["label"] for b in desk.blocks("branching") if state(b) != "gone"] == [SUMMARY]
    assert hotset("show", desk.result_of("branching", kept)["ref"]) == scene.outputs[kept.id]


@pytest.mark.parametrize("name", ["named", None])
def test_following_step_by_step_gives_what_reading_at_the_end_does(desk, name):
    scene, random, followers = desk.begin(name), Random(3), {}
    desk.begin(name, "Give it a title.", tools={}).ask()
    earlier = [scene]
    for _ in range(30):
        if random.random() < 0.15:
            scene = random.choice(earlier).fork()
        recall = random.random() < 0.2 and scene.prompts and scene.seen.refs
        if recall:
            scene.recall(ref=sorted(recall)[0])
        random.choice([scene.read, scene.read, scene.read, scene.pause])()
        earlier.append(scene.fork())
        desk.settle()
        latest = desk.store.conversations()[0].id
        followed = followers.setdefault(latest, Follower(desk.store, latest)).read()

        assert followed == timeline(desk.store, latest)
        shown = [b for b in followed.blocks if b.voice == "result" and b.state == "whole"]
        texts = {desk.store.original(block.ref, latest).text for block in shown}
        outputs = set(scene.outputs.values())
        assert texts & outputs == {text for text in outputs if text in scene.seen.text}


def test_lists_conversations_then_blocks_with_reasons(desk, hotset):
    assert "No conversations yet" in hotset("show")
    desk.begin("0b9e6c1a-1111-4222-8333-444455556666", "An older task.").ask()
    scene = desk.begin("newer")
    call = scene.evicted()
    ref = scene.ref(call)
    scene.recall(ref=ref)
    scene.ask()
    desk.settle()

    _, newer, older = hotset("show").splitlines()
    assert newer.startswith("newer") and newer.endswith("Work on newer.")
    assert older.split()[0] == "0b9e6c1a" and "An older task." in hotset("show", "0b9e6c1a")
    block = next(
        b for b in json.loads(hotset("show", "last", "--json"))["blocks"] if b["ref"] == ref
    )
    assert block["recalled"] == 1 and block["state"] != "whole"
    listing = hotset("show", "new", "--evicted")
    line = next(line for line in listing.splitlines() if line.startswith(ref[7:]))
    assert call.arguments["file_path"] in line and line.endswith(block["why"]) and block["why"]
    assert "Work on newer." not in listing


def test_original_is_exact_in_a_pipe_and_inert_on_a_terminal(desk, hotset, monkeypatch):
    hostile = "\x1b]0;title\x07\x1b[2J\x9b1m\u202e[bold]é\r\n"
    scene = desk.begin("odd\x85name", hostile)
    call = scene.step("Bash", {"command": hostile}, hostile + file_text(1, 100))
    scene.ask()
    ref = desk.blocks(desk.api("conversations")[1]["conversations"][0]["id"])[-1]["ref"]

    assert hotset("show", ref) == scene.outputs[call.id]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for words in (["show"], ["show", "last"], ["show", ref], ["pin", ref]):
        printed = hotset(*words)
        assert "\\x1b" in printed and not set(printed) & set("\x1b\x07\x9b\x85\u202e"), words


def test_unknown_or_ambiguous_name_is_refused(desk, hotset):
    for name in ("task-a", "task-b", "task-b/helper"):
        desk.begin(name).ask()
    desk.settle()

    for name, told in [
        ("task", "2 conversations"),
        ("zz", "no conversation"),
        ("abcd", "no block"),
    ]:
        with pytest.raises(SystemExit, match=told):
            hotset("show", name)
    with pytest.raises(SystemExit, match="there is no store at"):
        hotset("show", "--store", "missing.db")
