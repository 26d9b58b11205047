import os
import threading
import time
from contextlib import closing
from dataclasses import replace

import pytest

from hotset.base.database import Connection
from hotset.store import open_store, sqlite, upkeep
from tests.providers import PATIENCE

pytest.register_assert_rewrite("tests.store.contract")

from tests.store.contract import Contract, charge  # noqa: E402

SHORT_LOG = 2**18
CHARGES = 30


class TestSqlite(Contract):
    NEWER = "PRAGMA user_version = 99"

    @pytest.fixture
    def url(self, tmp_path):
        return str(tmp_path / "hotset.db")


@pytest.fixture
def short_log(monkeypatch):
    monkeypatch.setattr(sqlite, "_DATABASE", replace(sqlite._DATABASE, log_bytes=SHORT_LOG))


def test_log_starts_over_once_it_is_long(tmp_path, short_log):
    sizes = []
    with closing(open_store(tmp_path / "hotset.db")) as store:
        for n in range(100):
            charge(store, "c", n, 1, 0.0)
            store.writer.wait_for_log()
            sizes.append((tmp_path / "hotset.db-wal").stat().st_size)

        assert store.sums()["c"]["requests"] == 100
    assert SHORT_LOG < max(sizes) < 1.25 * SHORT_LOG


@pytest.fixture
def emptying(tmp_path, monkeypatch, short_log):
    """A store whose log is being emptied."""

    def slowly(connection):
        with connection.lock:
            holding.set()
            time.sleep(0.2)

    holding = threading.Event()
    monkeypatch.setattr(Connection, "_empty_log", slowly)
    with closing(open_store(tmp_path / "hotset.db")) as store:
        for n in range(CHARGES):
            charge(store, f"c{n}", n, 1, 0.0)
            if store.writer._emptying:
                break
        assert holding.wait(PATIENCE)
        yield store


def test_rewriting_the_file_does_not_take_the_emptying_of_its_log_for_a_request(emptying):
    before = emptying.sums()

    upkeep.rewrite(emptying)

    assert emptying.sums() == before


def test_a_forked_child_inherits_no_lock_from_the_emptying_of_the_log(emptying):
    if not (child := os.fork()):
        os._exit(emptying.writer.lock.locked())

    assert os.waitpid(child, 0)[1] == 0
