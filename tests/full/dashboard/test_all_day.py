"""The dashboard as something that stays open: stops, reloads, small screens and other browsers."""

import re
import signal

import pytest
from playwright.sync_api import expect

from hotset.base.wording import dollars
from tests.control.crowd import play
from tests.full.dashboard.firefox import firefox
from tests.full.dashboard.test_page import ROWS
from tests.providers import Agent, Proxy, request, until
from tests.proxy.scene import BUDGET, Scene

KEY = "a-key-that-outlives-restarts"
# A row of a list has one line for its label, which is whole in the panel beside it.
CUT_OFF = """() => [...document.querySelectorAll("body *")].filter((each) => {
    const box = each.getBoundingClientRect();
    if (!box.width || each.matches("[role=option] .cut, #tip, #tip *, option")) return false;
    const card = each.parentElement.closest(".card")?.getBoundingClientRect();
    const edge = Math.min(card?.right ?? Infinity, document.documentElement.clientWidth);
    const spills = each.clientWidth && each.scrollWidth > each.clientWidth + 1;
    return box.right > edge + 1 || box.left < 0 || spills;
}).map((each) => each.id || each.className || each.tagName)"""


def test_stopped_or_suspended_server_is_told_and_errors_last_only_as_they_should(
    provider, home, visit
):
    with Proxy(provider.url, home, env={"HOTSET_DASHBOARD_KEY": KEY}) as proxy:
        scene = Scene(provider, Agent(proxy.url, "messages").say("Read it."))
        call = scene.read()
        scene.pause()
        page = visit(f"{proxy.url}/hotset/#key={KEY}")
        status, trouble = page.get_by_role("status"), page.locator("#trouble")
        expect(page.locator(ROWS)).to_have_count(3)

        proxy.stop()
        expect(status).to_have_text("Stopped")
        expect(trouble).to_contain_text(re.compile(f"are old.*--web --store {proxy.store}"))
        page.locator(ROWS).first.click()
        page.keyboard.press("p")
        expect(page.locator("#block-failure")).to_contain_text("was not saved")
        expect(page.locator("#text")).to_contain_text("hotset did not answer")

        proxy.start()
        expect(trouble).to_be_hidden()
        expect(page.locator("#text")).to_have_text(scene.outputs[call.id])
        scene.pause()
        expect(page.locator("#readout")).to_contain_text("Request 3")
        expect(page.locator("#block-failure")).to_contain_text("was not saved")
        page.keyboard.press("p")
        expect(page.locator("#block-failure")).to_be_hidden()

        proxy.process.send_signal(signal.SIGSTOP)
        try:
            expect(status).to_have_text("Not answering")
        finally:
            proxy.process.send_signal(signal.SIGCONT)
        expect(status).to_have_text("Live")


def test_simulated_conversation_is_labelled_and_its_money_kept_apart(desk, visit, hotset):
    desk.begin("real").fill(3)
    real = desk.api("conversations")[1]["total"]
    play(desk.store.path, "demo-long-0a1b", 30, budget=8_000)
    page = visit(desk.link)

    expect(page.locator("#simulated")).to_be_visible()
    expect(page.locator("#total")).to_contain_text(dollars(abs(real["saved"])))
    expect(page.locator("#total")).to_contain_text("1 simulated, and left out")
    page.get_by_text("Work on real.").click()
    expect(page.locator("#simulated")).to_be_hidden()
    assert desk.api("conversations")[1]["total"] == real
    assert "[simulated]" in hotset("stats") and "invented" in hotset("show", "demo")


def test_nothing_is_cut_off_at_any_width(desk, visit):
    scene = desk.begin("0b9e6c1a-1111-4222-8333-444455556666", "Rename " + "a_long_name" * 9)
    scene.read("some/deep/folder/with_a_long_name_of_its_own/and_a_file_to_match_it.py")
    scene.evicted()
    moments = desk.api("conversation", id=desk.api("conversations")[1]["conversations"][0]["id"])
    rewrite = next(n for n, moment in enumerate(moments[1]["requests"]) if moment["cause"])
    page = visit(desk.link)
    page.get_by_label("Find a block").fill("to_match")
    page.keyboard.press("Enter")
    page.get_by_role("slider").fill(str(rewrite))
    expect(page.locator("#readout")).to_contain_text("rewritten")

    for width in (320, 375, 481, 761, 1024, 1181, 1280, 1920):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        assert page.evaluate(CUT_OFF) == [], width
        assert page.get_by_label("Find a block").bounding_box()["width"] >= 90


def test_choice_and_filters_keep_their_place(desk, visit):
    scene = desk.begin("choosing")
    calls = [scene.read(f"part_{number}.py", 300) for number in range(4)]
    scene.pause()
    for call in calls:
        ref = desk.result_of("choosing", call)["ref"]
        desk.api("steer", "POST", id="choosing", ref=ref, action="pin")
    page = visit(desk.link)
    label, find = page.locator("#label"), page.get_by_label("Find a block")

    find.fill("no such thing")
    expect(page.get_by_text("No block matches")).to_be_visible()
    find.fill("part_")
    page.get_by_label("Which blocks").select_option("pinned")
    page.get_by_role("button", name="Reads").click()
    for key in ("ArrowDown", "ArrowDown", "u"):
        (find if label.is_hidden() else page.keyboard).press(key)
    expect(page.locator(ROWS)).to_have_count(3)
    page.keyboard.press("ArrowDown")
    expect(label).to_have_text("Read part_1.py")

    page.reload()
    expect(label).to_have_text("Read part_1.py")
    expect(find).to_have_value("part_")
    expect(page.locator(ROWS)).to_have_count(3)
    expect(page.get_by_role("button", name="Reads")).to_have_attribute("aria-pressed", "true")


def test_history_shows_its_newest_lines(desk, visit):
    scene = desk.begin("restless")
    call = scene.read("often.py")
    scene.pause()
    for action in ["evict", "pin"] * 4:
        ref = desk.result_of("restless", call)["ref"]
        desk.api("steer", "POST", id="restless", ref=ref, action=action)
        scene.pause()
    page = visit(desk.link)
    page.locator(ROWS, has_text="often.py").first.click()

    expect(page.locator("#history li").last).to_contain_text("whole at request 10")
    expect(page.locator("#history li").last).to_be_in_viewport(ratio=1)


def test_budget_and_pause_are_set_from_the_page_which_a_link_opens_at_a_conversation(desk, visit):
    scene = desk.begin("steered")
    scene.fill(4)
    desk.begin("newer").ask()
    desk.begin("steered/helper").ask()
    page = visit(f"{desk.link}&id=steered")
    expect(page.locator("#title")).to_have_text("Work on steered.")
    rows = page.locator("#conversations [role=option]")
    expect(rows).to_contain_text(["Work on steered.", "sub-agent", "Work on newer."])

    page.locator("#budget").fill("a lot")
    page.keyboard.press("Enter")
    expect(page.locator("#control-failure")).to_contain_text("whole number")
    page.locator("#budget").fill(str(BUDGET // 2))
    page.keyboard.press("Enter")
    expect(page.locator("#control-failure")).to_be_hidden()
    scene.pause()
    assert scene.seen.tokens <= BUDGET // 2
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#warnings")).to_contain_text("Paused")
    scene.pause()
    assert scene.seen.tokens > BUDGET // 2


@pytest.mark.parametrize("token", [None, "open-sesame"])
def test_browser_at_the_proxys_own_address_is_shown_the_way_in(start, visit, provider, token):
    desk = start(token=token)
    page = visit(desk.url + "/")
    expect(page.locator("#locked")).to_contain_text("--store")
    assert not provider.requests
    request(desk.url + "/", "GET", None, {"x-hotset-token": token or ""})
    assert len(provider.requests) == 1


def test_page_works_in_firefox(desk, home):
    scene = desk.begin("elsewhere")
    call = scene.evicted()
    with firefox(home, desk.link) as evaluate:
        until(lambda: evaluate(f"document.querySelectorAll('{ROWS}').length"))
        evaluate(f"""const find = document.getElementById("find-block");
            find.value = "{call.arguments["file_path"]}";
            find.dispatchEvent(new Event("input"));
            find.dispatchEvent(new KeyboardEvent("keydown", {{key: "Enter"}}));""")
        shown = "document.getElementById('text').textContent"
        until(lambda: evaluate(shown) == scene.outputs[call.id])
        assert evaluate("document.getElementById('status').textContent") == "Live"
        assert evaluate(f"({CUT_OFF})().join()") == ""
        assert evaluate("""const map = document.getElementById("map");
            map.getContext("2d").getImageData(99, 0, map.width - 120, 50).data.some(Boolean)""")
