"""What all tests share. A skipped test is a failed one, unless it needs a GPU."""

import gc
import signal
from pathlib import Path

import pytest

from tests.providers import Provider
from tests.providers.prompt import ids

RECORDED_DATA = Path(__file__).parents[2] / "shared" / "data"

# A run that starts in the background or under nohup ignores these, and so would all it starts.
for _name in ("SIGINT", "SIGQUIT", "SIGHUP", "SIGTSTP", "SIGTTIN", "SIGTTOU"):
    if signal.getsignal(_number := signal.Signals[_name]) is signal.SIG_IGN:
        signal.signal(_number, lambda *_: None)


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
    assert not provider.rejected


@pytest.fixture(scope="session")
def recorded_data():
    """Other people's logs, which are not in this repository. Without them a test is left out."""
    return RECORDED_DATA


def pytest_collection_modifyitems(config, items):
    needing = [item for item in items if "recorded_data" in item.fixturenames]
    if RECORDED_DATA.exists() or not needing:
        return
    items[:] = [item for item in items if item not in needing]
    config.hook.pytest_deselected(items=needing)
    # A warning reaches the summary from a worker process too.
    names = sorted({f"{item.path.name}::{item.originalname}" for item in needing})
    note = f"There is no {RECORDED_DATA}, so these tests on recorded logs were left out:"
    config.issue_config_time_warning(pytest.PytestWarning("\n".join([note, *names])), stacklevel=1)


def pytest_collection_finish():
    """The SDKs' classes are most of the heap, and the collector need not keep walking them."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Refs are made from call ids, and their spelling sways token counts and so close choices."""
    ids.seed(item.nodeid)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("gpu") else _unskipped(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _unskipped((yield))


def _unskipped(report):
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"Skipping is not allowed: {report.longrepr}"
    return report
