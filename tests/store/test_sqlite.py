import threading
from contextlib import closing

import pytest

from hotset.store import open_store, sqlite
from tests.providers import until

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
