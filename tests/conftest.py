"""A skipped test is a failed one, unless it needs a GPU."""

import pytest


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
