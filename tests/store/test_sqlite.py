import os
import threading
import time
from contextlib import closing

import pytest

from hotset.store import open_store, sqlite, upkeep
from tests.providers import PATIENCE, until

pytest.register_assert_rewrite("tests.store.contract")

from tests.store.contract import Contract, charge  # noqa: E402


class TestSqlite(Contract):
    NEWER = "PRAGMA user_version = 99"

    @pytest.fixture
    def url(self, tmp_path):
        return str(tmp_path / "hotset.db")


def test_log_starts_over_long_before_a_writer_would_have_to_empty_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "LOG_ROWS", 40)
    sizes = []
    with closing(open_store(tmp_path / "hotset.db")) as store:
        for n in range(100):
            charge(store, "c", n, 1, 0.0)
            until(lambda: "hotset-log" not in [each.name for each in threading.enumerate()])
            sizes.append((tmp_path / "hotset.db-wal").stat().st_size)

        assert store.sums()["c"]["requests"] == 100
    assert sizes[-1] == sizes[30] > sizes[10]


@pytest.fixture
def emptying(tmp_path, monkeypatch):
    """A store whose log is being emptied."""

    def slowly(store):
        with store._writer.lock:
            holding.set()
            time.sleep(0.2)

    holding = threading.Event()
    monkeypatch.setattr(sqlite.SqliteStore, "_empty_log", slowly)
    with closing(open_store(tmp_path / "hotset.db")) as store:
        for n in range(sqlite.LOG_ROWS // 2):
            charge(store, f"c{n}", n, 1, 0.0)
        assert holding.wait(PATIENCE)
        yield store


def test_rewriting_the_file_does_not_take_the_emptying_of_its_log_for_a_request(emptying):
    upkeep.rewrite(emptying)

    assert len(emptying.sums()) == sqlite.LOG_ROWS // 2


def test_a_forked_child_inherits_no_lock_from_the_emptying_of_the_log(emptying):
    if not (child := os.fork()):
        os._exit(emptying._writer.lock.locked())

    assert os.waitpid(child, 0)[1] == 0
