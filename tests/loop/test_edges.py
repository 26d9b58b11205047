import pytest

from hotset.errors import BadRequest
from hotset.loop import edge_order, pack_edges, restate
from tests.providers import Call, Reply

TODOS = [
    {"content": "Find the bug", "status": "completed"},
    {"content": "Add a test", "status": "pending"},
]


def test_the_least_useful_lies_in_the_middle():
    order = edge_order([3, 1, 5, 2, 4], float, anchors=["rules"], working=["file"])
    assert order == ["rules", 5, 3, 1, 2, 4, "file"]


def long_task(scene):
    scene.agent.say("Fix the parser.")
    for path in ("noise.py", "parser.py", "stale.py", "AGENTS.md"):
        scene.read(path)
    scene.call(Call("TodoWrite", {"todos": TODOS}))
    scene.call(Call("Edit", {"file_path": "stale.py"}))
    scene.read("other.py")
    scene.call(Call("Bash", {"command": "python parser.py stale.py"}))
    return scene.agent.body()


def test_with_no_cache_anchors_go_first_and_the_working_set_last(scene):
    prompt = scene.sent(pack_edges(long_task(scene), cached=False))

    names = ("AGENTS.md", "noise.py", "stale.py", "other.py", "parser.py")
    places = [prompt.text.index(scene.text(name)) for name in names]
    assert places == sorted(places)
    assert all(prompt.text.count(scene.text(name)) == 1 for name in names)
    assert "Goal: Fix the parser.\nPlan:\n[x] Find the bug\n[ ] Add a test" in prompt.parts[-1].text


def test_the_request_tells_whether_there_is_a_cache(stage):
    for ttl, moved in ((None, True), ("5m", False)):
        scene = stage("messages", ttl=ttl)
        assert ("[moved to" in scene.sent(pack_edges(long_task(scene))).text) == moved


def test_with_a_cache_the_goal_is_restated_and_each_request_extends_the_last(scene):
    scene.agent.say("Fix the parser.")
    before = []
    for number in range(7):
        scene.read(f"{number}.py")
        parts = [part.digest for part in scene.sent(pack_edges(scene.agent.body(), every=3)).parts]
        assert parts[: len(before)] == before
        before = parts
    assert scene.provider.last.text.count("Goal: Fix the parser.") == 2


def test_bound_thinking_survives_packing(stage):
    scene = stage("messages", model="claude-opus-5-6", ttl=None)
    scene.agent.say("Fix the parser.")
    for number in range(5):
        call = Call("Read", {"file_path": f"{number}.py"})
        scene.provider.queue(Reply(calls=[call], thinking=f"thought {number}"))
        reply = scene.post(pack_edges(scene.agent.body(), every=2))
        scene.agent.history.append({"role": "assistant", "content": reply["content"]})
        scene.agent.give(call, scene.text(call))

    assert len(scene.sent(pack_edges(scene.agent.body(), every=2)).texts("thinking")) == 5


def test_a_goal_of_ones_own_is_restated_at_the_tail(scene):
    prompt = scene.sent(restate(long_task(scene), "Ship 2.0", "1. Tag it"))
    assert "Goal: Ship 2.0\nPlan:\n1. Tag it" in prompt.parts[-1].text


def test_nothing_is_put_between_a_call_and_its_result(scene):
    scene.provider.queue(Reply(calls=[Call("Read", {"file_path": "a.py"})]))
    scene.agent.say("Go.").send()
    with pytest.raises(BadRequest, match="no results yet"):
        restate(scene.agent.body())
