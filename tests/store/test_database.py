import sqlite3
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from hotset import HotsetError
from hotset.base import database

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


def test_sqlite_makes_no_checkpoint_of_its_own(tmp_path):
    with closing(THINGS.connect(tmp_path / "things.db", 0)) as db:
        assert db.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)


@pytest.mark.parametrize("copied", [True, False], ids=["log copied", "log not copied"])
def test_no_checkpoint_copies_from_a_log_that_another_starts_over_as_it_begins(
    tmp_path, monkeypatch, copied
):
    """That coincidence is what loses commits before SQLite 3.51.3."""
    path, connect, seen = tmp_path / "things.db", database.Database.connect, []

    def generation():
        return (tmp_path / "things.db-wal").read_bytes()[16:24]

    def interfere(statement):
        if "wal_checkpoint" in statement:
            before = generation()
            try:
                other.execute("INSERT INTO things VALUES ('raced')")
            except sqlite3.OperationalError:
                return seen.append("locked out")
            if generation() == before:
                other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                other.execute("INSERT INTO things VALUES ('raced')")
                return seen.append("log kept" if generation() == before else "unguarded")
            [(_, _, pages)] = other.execute("PRAGMA wal_checkpoint(PASSIVE)")
            seen.append("unguarded" if pages else "nothing copied")

    def traced(*arguments):
        db = connect(*arguments)
        db.set_trace_callback(interfere)
        return db

    with (
        closing(THINGS.connect(path, 0)) as other,
        closing(database.Connection(THINGS, path, 0)) as ours,
    ):
        if copied:
            other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        monkeypatch.setattr(database.Database, "connect", traced)
        ours._empty_log()
        ours.truncate_log(tries=1)

    assert seen[:2] == ["nothing copied" if copied else "log kept", "locked out"]
    assert len(seen) == 4 and "unguarded" not in seen


def write_many(path):
    with closing(database.Connection(replace(THINGS, log_bytes=2**16), path, 30)) as connection:
        for number in range(150):
            with connection.writing() as db:
                db.execute("INSERT INTO things VALUES (randomblob(3000))")
            if number % 50 == 0:
                connection.truncate_log(tries=1)


def test_processes_that_write_and_empty_one_log_lose_nothing(tmp_path):
    with ProcessPoolExecutor(3) as pool:
        list(pool.map(write_many, [tmp_path / "things.db"] * 3))

    with closing(THINGS.connect(tmp_path / "things.db", 0)) as db:
        assert db.execute("SELECT COUNT(*) FROM things").fetchone() == (450,)
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
