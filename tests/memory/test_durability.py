import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from hotset import Memory
from hotset.errors import StoreError

WRITER = """
import itertools, sys
from hotset.memory import Memory, indexer
indexer.DELAY = 0
memory = Memory(sys.argv[1], embedder=None)
for n in itertools.islice(itertools.count(), int(sys.argv[2])):
    print(memory.add(f"fact number {n}"), flush=True)
"""


def writer(path, count):
    command = [sys.executable, "-c", WRITER, str(path), str(count)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def test_every_acknowledged_fact_survives_kill_9_exactly_once(path):
    with writer(path, 100_000) as process:
        acknowledged = {process.stdout.readline().strip() for _ in range(600)}
        process.kill()
        acknowledged |= set(process.stdout.read().split())

    with Memory(path, embedder=None) as memory:
        records = list(memory.records())
    assert acknowledged <= {record.id for record in records}
    assert {record.count for record in records} == {1}


def test_two_processes_that_exit_without_flushing_lose_nothing(path):
    processes = [writer(path, 100) for _ in range(2)]
    for process in processes:
        process.communicate()
        assert process.returncode == 0

    with Memory(path, embedder=None) as memory:
        assert [record.count for record in memory.records()] == [2] * 100


def test_each_thread_reads_its_own_writes(memory):
    def write_and_read(n):
        memory.add(f"token t{n}x")
        return f"token t{n}x" in [hit.text for hit in memory.search(f"t{n}x")]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, range(60)))


def test_add_does_not_wait_for_the_embedder_which_runs_unasked(path, embedder):
    started, release = threading.Event(), threading.Event()

    def stuck(texts):
        started.set()
        assert release.wait(30)
        return embedder(texts)

    stuck.name = "stuck"
    with Memory(path, embedder=stuck) as memory:
        memory.add("first")
        assert started.wait(30)
        memory.add("The dog is Rex")
        assert len(list(memory.records())) == 2
        release.set()
        assert memory.search("pet")[0].text == "The dog is Rex"


def test_a_temporary_memory_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Memory(":memory:", embedder=None) as memory:
        memory.add("passing")
        assert memory.search("passing")
    assert list(tmp_path.iterdir()) == []


def test_files_are_for_their_owner_alone(path):
    path.touch(0o644)
    with Memory(path, embedder=None) as memory:
        memory.add("private")
        assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}


def test_files_that_are_not_this_memory_are_refused_and_left_alone(tmp_path):
    newer, foreign, text = (tmp_path / name for name in "abc")
    Memory(newer, embedder=None).close()
    for file, statement in ((newer, "PRAGMA user_version = 99"), (foreign, "CREATE TABLE t (x)")):
        with closing(sqlite3.connect(file)) as db:
            db.execute(statement)
    text.write_text("my notes " * 100)

    for file, cause in ((newer, "format 99"), (foreign, "not hotset's"), (text, "not a database")):
        before = file.read_bytes()
        with pytest.raises(StoreError, match=cause):
            Memory(file, embedder=None)
        assert file.read_bytes() == before
