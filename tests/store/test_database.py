import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from hotset import HotsetError, database

THINGS = database.Database("things", b"test", 1, "CREATE TABLE things (name)")


def test_a_new_file_is_made_though_another_was_writing_as_its_log_was_started(
    tmp_path, monkeypatch
):
    path = tmp_path / "things.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr(database.time, "sleep", lambda _: other.rollback())

        with closing(THINGS.connect(path, 0)) as db:
            assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)
            assert db.execute("SELECT * FROM things").fetchall() == []


def test_an_old_sqlite_is_named(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))

    with pytest.raises(HotsetError, match=r"needs 3\.35 or later"):
        THINGS.connect(None, 0)


def test_of_many_that_make_one_file_none_fails(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        paths = [tmp_path / f"{number // 6}.db" for number in range(60)]
        for db in pool.map(THINGS.connect, paths, [30] * len(paths)):
            with closing(db):
                assert db.execute("PRAGMA user_version").fetchone() == (1,)
