"""The page of `hotset analyze --html`, in Chromium."""

import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.full.dashboard.browser import chromium
from tests.lab.logs import ClaudeLog, run, run_text, simple
from tests.lab.test_analyze import cycling
from tests.lab.test_report import wasteful

HOSTILE = "<img src=x onerror=alert(1)>"
WORDED = "#opening, #short-study, #policies, #findings"
BOXES = """nodes => nodes.map(node => {
    const box = node.getBoundingClientRect(), frame = node.ownerSVGElement.getBoundingClientRect();
    const inside = box.left >= frame.left - 1 && box.right <= frame.right + 1;
    return {text: node.textContent, kind: node.getAttribute("class"), inside,
            size: Math.min(box.height, node.getBBox().height), ...box.toJSON()};
})"""


@contextmanager
def report(home, *flags, width=1200):
    """The page of the logs in `logs`. It must fetch nothing, and log no error."""
    run(["analyze", "logs", "--html", "report.html", *flags])
    address, fetched, errors = (home / "report.html").as_uri(), set(), []
    with chromium() as browser:
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("request", lambda request: fetched.add(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(address)
        yield page
    assert (fetched, errors) == ({address}, [])


@pytest.fixture
def two_logs(home):
    cycling(8).save(home / "logs/cycling.jsonl")
    wasteful("w", files=8).save(home / "logs/wasteful.jsonl")


def flat(text):
    return " ".join(text.split())


def test_at_every_stop_of_the_slider_it_says_what_the_terminal_says(
    home, two_logs, capsys, monkeypatch
):
    monkeypatch.setenv("COLUMNS", "200")
    stops = [3_000, 6_000, 12_000, 18_000, 24_000, None]
    seen = set()
    with report(home, "--budget", "12000") as page:
        capsys.readouterr()
        for number, budget in enumerate(stops):
            page.get_by_role("slider").press("ArrowRight" if number else "Home")
            expect(page.locator("#chosen")).to_have_text(f"{budget:,} tokens" if budget else "none")
            flags = ["--budget", budget] if budget else []
            terminal = run_text(capsys, "analyze", "logs", "--full", *flags)

            for text in page.locator(WORDED).locator("h2, p, pre, dd").all_inner_texts():
                assert flat(text) in terminal
            for row in page.locator("#opening, #short-study").locator("tbody tr").all_inner_texts():
                assert flat(row) in terminal
            for row in map(str.split, page.locator("#policies tbody tr").all_inner_texts()):
                # The terminal has one unit of the page's three.
                assert " ".join(row[:5] + row[7:]) in terminal
            advice = page.locator(".advice").inner_text()
            assert (f"a budget of {budget:,} tokens" if budget else "no budget") in advice
            seen.add(advice)
    assert len(seen) == len(stops)


def test_choices_live_in_the_address_so_back_and_reload_keep_them(home, two_logs):
    with report(home, "--budget", "12000") as page:
        cost, chooser = page.locator(".lead").first, page.get_by_label("Conversation", exact=True)
        expect(cost).to_contain_text("41 calls")
        page.get_by_role("link", name="shop").click()
        expect(cost).to_contain_text("9 calls")
        page.get_by_role("slider").press("Home")
        page.get_by_label("arc", exact=True).check()
        expect(page.locator("#hits .legend")).to_contain_text("arc")
        chosen, shown = chooser.input_value(), page.locator("main").inner_text()

        page.goto("about:blank")
        for come_back in (page.go_back, page.reload):
            come_back()
            expect(chooser).to_have_value(chosen)
            expect(page.get_by_role("slider")).to_have_value("0")
            assert page.locator("main").inner_text() == shown

        page.go_back()
        expect(chooser).to_have_value("all")
        expect(cost).to_contain_text("41 calls")
        chooser.select_option(index=2)
        expect(cost).not_to_contain_text("41 calls")


@pytest.mark.parametrize("width", [375, 1200])
def test_plots_have_titled_axes_and_legible_labels_that_no_curve_crosses(home, two_logs, width):
    ClaudeLog("tiny").user("Hi.").reply("Hello.").save(home / "logs/tiny.jsonl")
    with report(home, "--budget", "12000", width=width) as page:
        for view in page.locator("#view option").all():
            page.goto(f"{page.url.partition('#')[0]}#conversation={view.get_attribute('value')}")
            expect(page.locator("#view")).to_have_value(view.get_attribute("value"))
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("figure").count() == 4
            for figure in page.locator("figure").all():
                labels = figure.locator("text").evaluate_all(BOXES)
                curves = figure.locator("polyline").evaluate_all(BOXES)
                titles = [label["text"] for label in labels if label["kind"] == "axis"]
                assert len(titles) == 2 and all(title.endswith(")") for title in titles)
                assert all(label["inside"] and label["size"] >= 12 for label in labels)
                assert len({(label["kind"], label["text"]) for label in labels}) == len(labels)
                for number, label in enumerate(labels):
                    assert not any(overlap(label, other) for other in labels[:number] + curves)
        expect(page.locator("#refetches .axis")).to_have_text([re.compile("log scale")] * 2)


def overlap(one, other):
    apart = one["right"] <= other["left"] or other["right"] <= one["left"]
    return not (apart or one["bottom"] <= other["top"] or other["bottom"] <= one["top"])


def test_a_policy_keeps_its_colour_and_curves_that_coincide_can_all_be_seen(home):
    simple().save(home / "logs/a.jsonl")
    with report(home) as page:
        curves = page.locator("#hits polyline")
        read = "lines => lines.map(line => [line.dataset.name, line.getAttribute('stroke')])"
        before = dict(curves.evaluate_all(read))
        dots = page.locator("#hits circle").evaluate_all("all => all.map(c => c.cx.baseVal.value)")
        assert len(set(before.values())) == len(before) == 5
        assert len({round(place / 7) for place in dots}) == len(dots) > len(before)

        page.get_by_label("hotset+pin", exact=True).uncheck()
        expect(curves).to_have_count(4)
        assert dict(curves.evaluate_all(read)).items() < before.items()

        page.locator("#hits .legend").get_by_text("lru+pin").hover()
        expect(page.locator("#hits polyline:not(.faded)")).to_have_attribute("data-name", "lru+pin")


def test_it_says_where_its_list_stops_defines_its_words_and_shows_names_as_text(home):
    for number in range(41):
        ClaudeLog(f"s{number}").user(HOSTILE).reply("No.").save(home / f"logs/{number}.jsonl")
    simple("odd", model=f"</script>{HOSTILE}").save(home / "logs/odd.jsonl")

    with report(home, "--bill", "none") as page:
        expect(page.locator("#conversations li")).to_have_count(40)
        text = flat(page.locator("main").inner_text())
        assert page.locator("img").count() == 0

    assert "The 40 costliest of 42 conversations" in text
    assert f"No price is known for </script>{HOSTILE}" in text
    for definition in ("A block is", "opt The optimum", "With +pin,", "Assuming a 70B model"):
        assert definition in text
    assert "1 step," in text and "1 steps" not in text
