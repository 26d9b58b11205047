"""The dashboard in Chromium, over the real proxy and the mock provider."""

import re
import subprocess
import sys
from contextlib import closing, contextmanager

from playwright.sync_api import expect

from hotset.base.wording import dollars
from hotset.store import open_store
from tests.control.crowd import multiply, play
from tests.providers import Reply, file_text
from tests.proxy.scene import BINDING_MODEL

ROWS = "#blocks [role=option]"
HOSTILE = "<img src=x onerror=alert(1)></pre><script>alert(2)</script>"
PIXEL = """([x, y]) => [...document.getElementById("map").getContext("2d")
    .getImageData(x, y, 1, 1).data]"""


@contextmanager
def linked(*words):
    """The link that a command prints."""
    command = [sys.executable, "-m", "hotset", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            yield next(line.split()[1].decode() for line in process.stdout if b"Dashboard:" in line)
        finally:
            process.terminate()


def card(page, name):
    return page.locator("#ledger > div").filter(has=page.get_by_text(name, exact=True))


def test_page_follows_a_conversation_as_it_happens(desk, visit):
    page = visit(desk.link)
    expect(page.get_by_text("No conversations yet")).to_be_visible()
    assert desk.key not in page.url

    scene = desk.begin("live", model=BINDING_MODEL)
    scene.recall(ref=scene.ref(scene.evicted()))
    row = desk.api("conversations")[1]["conversations"][0]

    assert row["thinking_dropped"] and row["rewrites"]
    expect(page.locator("h1#title")).to_have_text("Work on live.")
    expect(card(page, "Thinking dropped").locator(".figure")).to_have_text(
        str(row["thinking_dropped"])
    )
    expect(card(page, "Recalls")).to_contain_text("1 recall")
    expect(card(page, "Rewrites")).to_contain_text(f"{row['rewrites']} rewrite")
    expect(page.locator("#simulated")).to_be_hidden()


def test_ledger_shows_a_loss_as_a_loss_and_warns_of_thrashing(desk, visit):
    scene = desk.begin("tight")
    for number in range(16):
        scene.read(f"file_{number % 6}.py", 3_000)
    row = desk.api("conversations")[1]["conversations"][0]
    page = visit(desk.link)

    expect(page.get_by_role("alert")).to_have_text(re.compile("^Thrashing(?!.*Thrashing)"))
    expect(page.locator("#conversations")).to_contain_text("thrashing")
    expect(card(page, "Net lost")).to_contain_text(dollars(-row["saved"]))
    for name, column in [("Cache reads", "read_cost"), ("Rewrites", "rewrite_cost")]:
        expect(card(page, name).locator(".figure")).to_have_text(dollars(row[column]))


def test_keyboard_alone_finds_pins_unpins_and_evicts_with_a_token_set(start, visit):
    desk = start(token="open-sesame")
    scene = desk.begin("keys", headers={"x-hotset-token": "open-sesame"})
    call = scene.evicted()
    page = visit(desk.link)
    expect(page.locator(ROWS).first).to_be_visible()

    page.keyboard.press("/")
    page.keyboard.type(call.arguments["file_path"])
    page.keyboard.press("Enter")
    expect(page.locator("#text")).to_have_text(scene.outputs[call.id])
    expect(page.locator("#why")).to_contain_text(desk.result_of("keys", call)["why"])

    page.keyboard.press("p")
    expect(page.locator("#why")).to_contain_text("comes back with the next request")
    scene.pause()
    assert scene.is_whole(call)
    expect(page.locator("#why")).to_have_text("Whole in the window — pinned by you.")
    page.keyboard.press("u")
    expect(page.locator("#why")).not_to_contain_text("pinned")
    page.keyboard.press("e")
    expect(page.locator("#why")).to_contain_text("leaves with the next request")
    scene.pause()
    assert not scene.is_whole(call)

    page.get_by_role("button", name="As the model sees it").press("Enter")
    expect(page.locator("#text")).to_contain_text(scene.ref(call))
    page.get_by_role("slider").press("Home")
    expect(page.locator(ROWS)).to_have_count(0)
    page.keyboard.press("End")
    expect(page.locator(ROWS)).to_have_count(2)


def test_map_paints_kind_and_state_in_both_themes_and_can_be_clicked(desk, visit):
    scene = desk.begin("map")
    read = scene.read("only.py")
    scene.step("Bash", {"command": "make"}, file_text(2, 2_000))
    scene.pause()
    desk.api("steer", "POST", id="map", ref=desk.result_of("map", read)["ref"], action="evict")
    scene.pause()
    pages = [visit(desk.link, color_scheme=scheme) for scheme in ("light", "dark")]
    blues = []
    for page in pages:
        expect(page.locator("#readout")).to_contain_text("Request 4")
        width = page.locator("#map").bounding_box()["width"]
        whole, evicted = (page.evaluate(PIXEL, [width * x, 30]) for x in (0.65, 0.9))
        command = page.evaluate(PIXEL, [width * 0.9, 80])
        assert whole[3] == command[3] == 255 and 0 < evicted[3] < 160
        assert whole[2] > whole[0] and command[0] > command[2]
        blues.append(whole)
    assert blues[0] != blues[1]

    page.get_by_role("button", name="Light").click()
    assert page.evaluate(PIXEL, [width * 0.65, 30]) == blues[0]
    page.click("#map", position={"x": width * 0.65, "y": 30})
    expect(page.locator("#label")).to_have_text("Read only.py")
    expect(page.locator("#why")).to_contain_text("Whole")
    page.get_by_role("button", name="Back to now").click()
    expect(page.locator("#why")).to_contain_text("evicted by you")


def test_conversation_text_stays_text(desk, visit):
    scene = desk.begin(f"id&ref=1#{HOSTILE}", f"Fix {HOSTILE}", model=HOSTILE)
    scene.step("Bash", {"command": HOSTILE}, HOSTILE + "\ud800")
    scene.ask(Reply(HOSTILE))
    page = visit(desk.link)
    page.locator(ROWS).first.click()
    page.hover("#map", position={"x": 500, "y": 25})

    for place in ("#title", "#about", "#conversations", "#blocks", "#label", "#text", "#tip"):
        expect(page.locator(place)).to_contain_text(HOSTILE)
    assert page.locator("img, script").count() == 2
    refused = "() => { try { document.body.innerHTML = 'x' } catch { return true } }"
    assert page.evaluate(refused)


def test_page_is_locked_until_it_is_given_the_key_and_keeps_it_to_its_tab(desk, visit):
    desk.begin("private").ask()
    page = visit(f"{desk.url}/hotset/#key=wrong")
    expect(page.get_by_text("This page needs its key")).to_be_visible()
    assert "private" not in page.content()

    page.goto(desk.link)
    expect(page.locator("#title")).to_have_text("Work on private.")
    page.reload()
    expect(page.locator("#title")).to_have_text("Work on private.")
    assert page.context.storage_state() == {"cookies": [], "origins": []}


def test_another_local_page_can_neither_read_nor_frame_it(desk, provider, browser):
    desk.begin("private").ask()
    with closing(browser.new_page()) as page:
        page.goto(f"{provider.url}/a-page")
        read = """([url, key]) => fetch(url, {headers: {"x-hotset-key": key}})
            .then((response) => response.text(), () => "blocked")"""
        assert page.evaluate(read, [f"{desk.url}/hotset/api/conversations", desk.key]) == "blocked"
        page.set_content(f'<iframe src="{desk.link}"></iframe>')
        page.frames[1].wait_for_url(re.compile("^chrome-error:"), wait_until="commit")


def test_thousand_conversations_and_five_thousand_blocks_build_few_rows(home, visit):
    path = home / "crowd.db"
    play(path, "small", 4)
    with closing(open_store(path)) as store:
        multiply(store, "small", 998)
    play(path, "large", 126, calls=20, lines=4)
    with linked("show", "--web", "--store", str(path)) as link:
        page = visit(link)
        expect(page.locator("#total")).to_contain_text("1,000 conversations")
        expect(page.locator("#count")).to_have_text("5,001")
        assert page.locator("*").count() < 1_000

        page.locator("#blocks").press("End")
        expect(page.locator("#text")).to_contain_text("large: Fix")
        page.get_by_label("Find a conversation").fill("small-997")
        page.locator("#conversations").press("Home")
        expect(page.locator("#count")).to_have_text("7")


def test_demo_is_live_until_it_has_finished_and_says_that_it_is_a_simulation(visit):
    with linked("demo", "--no-browser", "--steps", "154") as link:
        page = visit(link)
        expect(page.locator("#simulated")).to_be_visible()
        expect(page.locator("#readout")).to_contain_text("Request")
        expect(page.get_by_role("status")).to_have_text("Finished")
        expect(page.locator("#readout")).to_contain_text("Request 154 ")
    expect(page.get_by_role("status")).to_have_text("Stopped")
    expect(page.locator("#trouble")).not_to_contain_text("hotset show")


def test_link_that_the_proxy_prints_opens_it(provider, visit):
    with linked("proxy", "--port", "0", "--upstream", provider.url) as link:
        expect(visit(link).get_by_role("status")).to_have_text("Live")
