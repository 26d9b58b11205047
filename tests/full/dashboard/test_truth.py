"""The dashboard says what was sent, and offers only what will happen."""

from itertools import islice
from pathlib import Path

from playwright.sync_api import expect

from hotset.demo import story
from tests.control.desk import state
from tests.full.dashboard.test_page import ROWS
from tests.providers import Call, Reply, file_text


def choose(page, block):
    page.get_by_label("Find a block").fill(block["ref"])
    page.locator(ROWS).first.click()
    expect(page.locator("#ref")).to_have_text(block["ref"])


def test_every_block_is_shown_as_each_request_held_it(desk, visit):
    scene = desk.begin("long")
    for move in islice((move for move in story.coding(0) if move.tool), 70):
        call = Call(move.tool, move.arguments)
        scene.ask(Reply(move.text, calls=[call]))
        scene.give(call, move.output)
        if len(scene.prompts) % 12 == 0:
            scene.pause()
    blocks, shown = desk.blocks("long"), {}

    for block in blocks:
        ends = [change["request"] for change in block["changes"][1:]] + [len(scene.prompts)]
        for change, end in zip(block["changes"], ends, strict=True):
            found = desk.api("block", id="long", ref=block["ref"], request=change["request"])[1]
            text = shown[block["ref"]] = found["text" if change["state"] == "whole" else "sent"]
            if change["state"] != "whole" or block["voice"] != "call":
                held = [text in prompt.text for prompt in scene.prompts[change["request"] : end]]
                assert all(held), (block["label"], change)

    folded = [b for b in blocks if state(b) == "folded" and b["voice"] == "call"]
    assert any(len({c["request"] for c in block["changes"]}) > 2 for block in folded)
    page = visit(desk.link)
    for block in folded[::5]:
        choose(page, block)
        page.get_by_role("button", name="As the model sees it").click()
        nothing = "[Nothing of it is in the prompt.]"
        expect(page.locator("#text")).to_have_text(shown[block["ref"]] or nothing)


def test_evict_is_offered_only_where_it_will_happen_and_says_what_goes_with_it(start, visit):
    Path("hotset.toml").write_text('pin_tools = ["WebFetch"]')
    desk = start()
    scene = desk.begin("honest")
    fetched = scene.step("WebFetch", {"url": "a-page"}, file_text("page", 500))
    brief = scene.step("Bash", {"command": "true"}, "Done.")
    one, other = (Call("Read", {"file_path": name}) for name in ("one.py", "other.py"))
    scene.ask(Reply(calls=[one, other]))
    for call in (one, other):
        scene.give(call, file_text(call.arguments["file_path"], 500))
    scene.pause()
    calls = {b["label"].split()[-1]: b for b in desk.blocks("honest") if b["voice"] == "call"}
    page = visit(desk.link)
    evict, why, note = (
        page.get_by_role("button", name="Evict"),
        *map(page.locator, ("#why", "#evicting")),
    )

    for block, told in [
        (desk.result_of("honest", fetched), "its tool is pinned"),
        (calls["a-page"], "is pinned there"),
        (desk.result_of("honest", brief), "about as long"),
    ]:
        choose(page, block)
        expect(note).to_contain_text(told)
        expect(evict).to_be_disabled()
        assert desk.api("steer", "POST", id="honest", ref=block["ref"], action="evict")[0] == 400

    choose(page, calls["one.py"])
    expect(note).to_contain_text("the result “Read other.py”")
    evict.click()
    expect(why).to_contain_text("leaves with the next request")
    scene.pause()
    assert one.id not in scene.seen.results
    choose(page, desk.result_of("honest", other))
    expect(why).to_contain_text("its step left when you evicted Read one.py")

    choose(page, calls["one.py"])
    page.get_by_role("button", name="Unpin").click()
    expect(why).to_contain_text("a pin brings it back")
    expect(why).not_to_contain_text("evicted")
    choose(page, desk.result_of("honest", other))
    page.get_by_role("button", name="Pin", exact=True).click()
    expect(why).to_contain_text("comes back")
    scene.pause()
    assert scene.seen.results[other.id] == scene.outputs[other.id]
