import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.providers import PATIENCE


@contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "Install Chromium: apt-get install chromium"
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
