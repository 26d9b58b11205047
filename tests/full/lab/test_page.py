from playwright.sync_api import expect

from tests.full.dashboard.browser import chromium
from tests.lab.logs import run, simple
from tests.lab.test_analyze import cycling

HOSTILE = "<img src=x onerror=alert(1)>"


def test_the_page_stands_alone_and_its_slider_moves_the_budget(home):
    cycling(8).save(home / "cycling.jsonl")
    simple("other", model=f"</script>{HOSTILE}").save(home / "small.jsonl")
    run(["analyze", ".", "--budget", "6000", "--html", "report.html"])
    address, fetched, errors = (home / "report.html").as_uri(), [], []

    with chromium() as browser:
        page = browser.new_page()
        page.on("request", lambda request: fetched.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(address)
        capacity_misses = page.locator("#policies tr").first.locator("td").nth(2)

        expect(page.locator("h1")).to_have_text("buy context")
        expect(page.locator("#findings")).to_contain_text(HOSTILE)
        expect(page.locator("svg")).to_have_count(4)
        expect(capacity_misses).not_to_have_text("0")

        page.get_by_role("slider").press("End")
        expect(page.locator("#chosen")).to_have_text("60,000 tokens")
        expect(capacity_misses).to_have_text("0")

        page.get_by_label("arc", exact=True).check()
        expect(page.locator("#hits .legend")).to_contain_text("arc")

        page.get_by_label("Conversation").select_option("small.jsonl")
        expect(page.locator("h1")).to_have_text("nothing to fix")

    assert (fetched, errors) == ([address], [])
