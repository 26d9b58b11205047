import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hotset import HotsetError, Window
from hotset.loop import Progress, fresh_window, hand_off, progress_of, rule_out
from tests.loop.docs_code import documented
from tests.providers import Call, Reply

PLAN = [{"step": "Parse", "status": "completed"}, {"step": "Render", "status": "in_progress"}]


def worked(scene):
    scene.agent.say("Build the exporter.")
    scene.read("a.py", "b.py")
    scene.agent.say("Never use pickle.")
    scene.call(Call("update_plan", {"plan": PLAN}))
    scene.read("c.py")
    return rule_out(scene.agent.body(), "Streaming breaks the header", since=4)


def test_the_new_window_has_the_progress_and_every_ref_resolves(scene, tmp_path):
    store, path = tmp_path / "hotset.db", tmp_path / "PROGRESS.md"
    request = worked(scene)
    hand_off(Window(store=store), request, path)

    progress, later = Progress.load(path), Window(store=store)
    prompt = scene.sent(later.pack(fresh_window(request, progress, later)))

    assert progress.goal == "Build the exporter."
    assert progress.constraints == ("Never use pickle.",)
    assert (progress.done, progress.next) == (("Parse",), ("Render",))
    assert progress.ruled_out == ("failed_check: Streaming breaks the header",)
    assert not prompt.results
    assert scene.agent.system in prompt.text
    assert [later.recall(ref=ref) for ref in prompt.refs] == [scene.text(f"{n}.py") for n in "abc"]
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_window_without_the_originals_is_refused(scene):
    request = worked(scene)
    with pytest.raises(HotsetError, match="3 of the refs"):
        fresh_window(request, progress_of(request), Window())


def test_the_documented_loop_recalls_from_two_windows_back(stage, tmp_path):
    scene, recalled = stage("chat"), []

    def work(window, request):
        call = Call("Read", {"file_path": f"{len(recalled)}.py"})
        scene.provider.queue(Reply(calls=[call]))
        reply = window.call(scene.post, request)
        recalled.append([window.recall(ref=ref) for ref in scene.provider.last.refs])
        result = {"role": "tool", "tool_call_id": call.id, "content": scene.text(call)}
        return request | {
            "messages": [*request["messages"], reply["choices"][0]["message"], result]
        }

    first = scene.agent.say("Build the shop.").body()
    documented("loop.md", "build")(["cart", "tax", "refunds"], first, work, tmp_path)

    assert recalled[-1] == [scene.text("0.py"), scene.text("1.py")]
    progress = Progress.load(tmp_path / "PROGRESS.md")
    assert (progress.goal, progress.constraints) == ("Build the shop.", ())
    assert (progress.done, progress.next) == (("cart", "tax"), ("refunds",))


lines = st.sampled_from(["## Next", "- item", "1. one", "  code", "", "東京 🎉", "# x", "<!-- y"])
items = st.lists(lines, min_size=1).map("\n".join)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(items.filter(str.strip), st.lists(items, max_size=3))
def test_markdown_inside_an_item_stays_inside_it(goal, constraints):
    progress = Progress(goal, constraints)
    assert Progress.parse(progress.markdown()) == progress


def test_a_file_written_by_hand_on_windows_is_read(tmp_path):
    path = tmp_path / "p.md"
    path.write_bytes("\ufeff## Goal\r\nShip é\r\n\r\n## ruled out \r\n* a\r\n2. b\r\n".encode())
    assert Progress.load(path) == Progress("Ship é", ruled_out=["a", "b"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no goal"),
        ("## Goal\nx\n## Notes\ny", "line 3"),
        ("stray\n## Goal\nx", "no section"),
        ("<!-- hotset progress, format 2 -->\n## Goal\nx", "format 2"),
    ],
)
def test_a_broken_file_names_its_fault(text, cause):
    with pytest.raises(HotsetError, match=cause):
        Progress.parse(text)
