import logging

import pytest


@pytest.fixture(autouse=True)
def faults(caplog):
    """The engine hides its own faults from a client, so a test must look for them in the log."""
    yield caplog
    assert not [r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.ERROR]
