"""What all tests share. A skipped test is a failed one, unless it needs a GPU."""

import signal

import pytest

from tests.providers import Provider
from tests.providers.prompt import ids

# A run that starts in the background or under nohup ignores these, and so would all it starts.
for _name in ("SIGINT", "SIGQUIT", "SIGHUP", "SIGTSTP", "SIGTTIN", "SIGTTOU"):
    if signal.getsignal(_number := signal.Signals[_name]) is signal.SIG_IGN:
        signal.signal(_number, lambda *_: None)


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
    assert not provider.rejected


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
