import logging
import random
from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def faults(caplog):
    """The engine hides its own faults from a client, so a test must look for them in the log."""
    yield caplog
    assert not [r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.ERROR]


@pytest.fixture(autouse=True)
def seeded_ids(monkeypatch):
    """Refs are made from call ids, and their spelling sways token counts."""
    chance = random.Random(0)
    seeded = SimpleNamespace(token_hex=lambda size: chance.randbytes(size).hex())
    monkeypatch.setattr("tests.providers.prompt.secrets", seeded)
