"""Pins from hotset.toml and from the terminal, judged by what the model is shown."""

from pathlib import Path

import pytest

from tests.providers import Reply, file_text
from tests.proxy.scene import BUDGET


def crowded_out(scene):
    for _ in range(3):
        scene.read(tokens=4_000)
    scene.fill(5)
    scene.pause()
    assert scene.seen.tokens <= BUDGET


def test_pinned_tools_stay_and_others_go(start):
    Path("hotset.toml").write_text('pin_tools = ["WebFetch", "mcp__docs__*"]')
    desk = start()
    scene = desk.begin("tools")
    names = ["WebFetch", "mcp__docs__page", "mcp__wiki__page", "WebFetcher"]
    calls = [scene.step(name, {"url": name}, file_text(name, 1_000)) for name in names]
    crowded_out(scene)
    scene.push_out(calls[2])

    assert scene.is_whole(calls[0]) and scene.is_whole(calls[1])
    assert [bool(desk.result_of("tools", c)["pin"]) for c in calls] == [True, True, False, False]


def test_pinned_paths_stay_however_a_tool_spells_them(start):
    Path("hotset.toml").write_text("pin_paths = ['docs/*.md', 'src/**/schema.py', 'spec\\*.txt']")
    desk = start()
    scene = desk.begin("paths")
    kept = ["docs/a.md", "/home/me/app/docs/b.md", "C:\\app\\docs\\c.md", "src/schema.py"]
    kept += ["src/db/v2/schema.py", "spec/wire.txt"]
    calls = {path: scene.read(path, 500) for path in [*kept, "mydocs/a.md", "docs/a.mdx"]}
    printed = scene.step("Bash", {"command": "cat docs/d.md"}, file_text("d", 500))
    crowded_out(scene)
    scene.push_out(calls["docs/a.mdx"])

    assert all(map(scene.is_whole, [printed, *map(calls.get, kept)]))
    assert not all(map(scene.is_whole, calls.values()))
    assert [path for path, call in calls.items() if desk.result_of("paths", call)["pin"]] == kept


def test_only_the_newest_read_of_a_pinned_path_stays(start):
    Path("hotset.toml").write_text('pin_paths = ["plan.md"]')
    desk = start()
    scene = desk.begin("newest")
    old, new = (scene.step("Read", {"file_path": "plan.md"}, file_text(n, 1_500)) for n in (1, 2))
    crowded_out(scene)
    scene.push_out(old)

    assert scene.is_whole(new)
    reads = [b for b in desk.blocks("newest") if b["voice"] == "result" and "plan.md" in b["label"]]
    assert [block["pin"] for block in reads] == [None, "its path is pinned"]


def test_pin_brings_a_block_back_and_holds_it_until_it_is_unpinned(desk, hotset):
    scene = desk.begin("steered")
    call = scene.evicted()
    ref = desk.result_of("steered", call)["ref"]

    assert f"Pinned {ref} Read {call.arguments['file_path']}" in hotset("pin", ref[7:15])
    scene.pause()
    assert scene.is_whole(call)
    crowded_out(scene)
    assert scene.is_whole(call)
    assert desk.result_of("steered", call)["why"] == "pinned by you"

    hotset("pin", "--unpin", ref)
    scene.push_out(call)


def test_evict_takes_one_block_out_and_it_can_be_recalled(desk, hotset):
    scene = desk.begin("evicting")
    unwanted, other = scene.fill(2)
    scene.pause()

    hotset("pin", "--evict", desk.result_of("evicting", unwanted)["ref"])
    scene.pause()

    assert (scene.is_whole(unwanted), scene.is_whole(other)) == (False, True)
    assert desk.result_of("evicting", unwanted)["why"] == "evicted by you"
    assert scene.recall(ref=scene.ref(unwanted)) == scene.outputs[unwanted.id]


def test_refusal_names_the_cause_and_changes_nothing(desk, hotset):
    scene = desk.begin("refusing")
    scene.read()
    scene.step("AskUserQuestion", {"q": "Which?"}, "User has answered: the second.")
    scene.pause()
    scene.ask(Reply("Done."))
    words, _, read, _, answer, dialogue, _ = (block["ref"] for block in desk.blocks("refusing"))

    for arguments, told in [
        (["--evict", read, words], r"always stays \(user text\)"),
        (["--evict", answer], "always stays"),
        (["--evict", dialogue], "always stays"),
        ([read, "hotset:000000000000"], "no block starts with"),
        (["ab"], "too short"),
        (["%%%%"], "no block starts with"),
        ([read, "--conversation", "other"], "no conversation starts with"),
        ([read, "--evict", "--unpin"], "not both"),
        ([], "give the ref"),
    ]:
        with pytest.raises(SystemExit, match=told):
            hotset("pin", *arguments)
    assert desk.store.steering("refusing") == {}
