import pytest

from tests.control.fixtures import desk, home, hotset, start  # noqa: F401
from tests.full.dashboard.browser import chromium
from tests.providers import PATIENCE


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """A test fails on a script's error, a dialog, or a request to anywhere but the dashboard."""
    faults, contexts = [], []

    def visit(link, **options):
        contexts.append(browser.new_context(viewport={"width": 1440, "height": 900}, **options))
        contexts[-1].set_default_timeout(PATIENCE * 1000)
        page, own = contexts[-1].new_page(), "/".join(link.split("/")[:3]) + "/"
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(own) or faults.append(r.url))
        page.goto(link)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults
