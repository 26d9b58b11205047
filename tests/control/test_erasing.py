"""`hotset purge` and the retention limits. Erased text must leave the disk, not just the tables."""

import io
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from hotset import Memory, Window
from hotset.base.paths import data_dir
from hotset.store import open_store, retention, sweeper, upkeep
from hotset.store.erase import last_active
from tests.control.crowd import TOOLS, play
from tests.control.desk import DAY, Desk
from tests.providers import Reply, file_text, until
from tests.team.people import ANA, TENANTS

SUMMARY = "This session is being continued from a previous conversation."
TABLES = ("records", "outcomes", "blocks", "steering", "ledger", "conversations")


def on_disk(store):
    """Read by another process, as closing a database's file here would drop SQLite's locks."""
    return subprocess.check_output(["cat", *Path(store.path).parent.glob("*.db*")])


def sweep(desk, days=30, megabytes=2048):
    desk.settle()
    with upkeep.apart(desk.store) as store:
        list(retention.sweeping(store, desk.manager.clock(), days, megabytes))
    return list(last_active(desk.store))


def secretive(desk, name, **options):
    """Its secret is in a title, a result, a stub, a recall round and a pin."""
    scene = desk.begin(name, "Look at SECRET-7.", **options)
    call = scene.step("Bash", {"command": "cat SECRET-7"}, f"SECRET-7\n{file_text(7, 2_000)}")
    scene.push_out(call)
    assert "SECRET-7" in scene.recall(ref=scene.ref(call))
    scene.ask()
    desk.settle()
    return scene


def test_purge_leaves_no_trace_while_the_proxy_runs(desk, hotset):
    kept = desk.begin("kept")
    kept.fill(2)
    secretive(desk, None)
    name = desk.store.conversations()[0].id
    hotset("pin", desk.blocks(name)[2]["ref"])
    desk.begin(f"{name}/helper", "Help with SECRET-7.").ask()
    desk.settle()
    assert b"SECRET-7" in on_disk(desk.store)

    assert hotset("purge", name, "--dry-run") == "Would purge 2 conversations.\n"
    assert hotset("purge", name) == "Purged 2 conversations.\n"

    assert b"SECRET-7" not in on_disk(desk.store)
    for table in TABLES:
        query = f"SELECT conversation FROM {table} WHERE tenant = ? AND conversation != 'kept'"
        assert not desk.store.rows(query), table
    assert len(desk.blocks("kept")) == 3


@pytest.mark.parametrize("name", [None, "named"])
@pytest.mark.parametrize("tenant", ["", "ana"])
def test_purge_reaches_long_term_memory_and_the_proxy_does_not_put_it_back(
    provider, hotset, monkeypatch, name, tenant
):
    monkeypatch.setattr("hotset.memory.memory.default_embedder", lambda: None)
    monkeypatch.setenv("HOTSET_TENANT", tenant)
    file = data_dir() / ("memory-ana.db" if tenant else "memory.db")
    with Desk(provider, memory=True, tenants=TENANTS if tenant else None) as desk:
        desk.begin("kept", "The bins go out on Tuesdays.", headers=ANA).ask()
        secretive(desk, name, headers=ANA)
        with Memory(file) as memory:
            memory.add("A fact that was added by hand.")
            assert {
                r.tier
                for r in memory.records(scope=memory.scopes(), tier="all")
                if "SECRET" in r.text
            } == {"recall", "archive"}
        hotset("purge", "last")

    assert b"SECRET-7" not in on_disk(desk.store) and b"Tuesdays" in file.read_bytes()
    assert "hotset memory forget" in hotset("purge", "--all")
    with Memory(file) as memory:
        left = [record.text for record in memory.records(scope=memory.scopes(), tier="all")]
    assert left == ["A fact that was added by hand."]


def test_purge_reaches_copies_that_sqlite_leaves_when_it_moves_rows(home, hotset):
    path, random = home / "mixed.db", Random(1)
    names = [f"mark{number:02}x" for number in range(20)]
    with closing(open_store(path)) as store:
        for step in range(3000):
            name = random.choice(names)
            with store.transaction(write=True) as sql:
                row = "INSERT INTO blocks VALUES ('', ?, ?, '', 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, ?)"
                sql.execute(row, (name, step, f"text-{name} ".encode() * random.randrange(1, 60)))
                row = "INSERT OR IGNORE INTO conversations VALUES ('', ?, '', '', '', 0, 0, 0)"
                sql.execute(row, (name,))
        for name in names:
            hotset("purge", name, "--store", str(path))
            assert f"text-{name}".encode() not in on_disk(store), name


def test_purge_says_so_if_a_reader_keeps_the_text_in_the_log(desk, hotset, monkeypatch):
    monkeypatch.setattr(upkeep, "CHECKPOINT_TRIES", 2)
    secretive(desk, "read")
    with closing(sqlite3.connect(desk.store.path, isolation_level=None)) as reader:
        reader.executescript("BEGIN; SELECT * FROM blocks")
        with pytest.raises(SystemExit, match="another program is using the store"):
            hotset("purge", "read")

    hotset("purge", "--older-than", "9999")
    assert b"SECRET-7" not in on_disk(desk.store)


def test_purge_asks_at_a_terminal_and_needs_to_be_told_what(desk, hotset, monkeypatch):
    desk.offset = -3 * DAY
    desk.begin("old").ask()
    desk.settle()
    desk.offset = 0
    desk.begin("new").ask()
    desk.settle()
    for words in ([], ["new", "--all"], ["--older-than=-1"], ["new", "nope"], [""]):
        with pytest.raises(SystemExit, match=r"^hotset: "):
            hotset("purge", *words)
    monkeypatch.setattr(sys, "stdin", io.StringIO("\ny\n"))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)

    assert "Purged" not in hotset("purge", "--all")
    assert list(last_active(desk.store)) == ["old", "new"]
    hotset("purge", "--older-than", "2")
    assert list(last_active(desk.store)) == ["new"]
    hotset("purge", "--all", "--yes")
    assert not last_active(desk.store)


def test_purged_conversation_goes_on_and_is_archived_anew(desk, hotset):
    scene = desk.begin("going-on")
    call = scene.evicted()
    ref = scene.ref(call)
    desk.settle()
    hotset("purge", "going-on")

    assert scene.recall(ref=ref) == scene.outputs[call.id]
    summarised = desk.begin("going-on", f"{SUMMARY} The file is {ref}.")
    assert summarised.recall(ref=ref) == scene.outputs[call.id]


def test_sweep_erases_what_is_too_old_and_nothing_else(desk):
    secretive(desk, "stale")
    desk.offset += 20 * DAY
    desk.begin("recent").ask()
    assert sweep(desk) == ["stale", "recent"]

    desk.offset += 11 * DAY
    assert sweep(desk) == ["recent"]
    assert b"SECRET-7" not in on_disk(desk.store)


def test_sweep_erases_the_stalest_until_the_file_fits(home):
    path = home / "large.db"
    for day in range(6):
        play(path, f"day-{day}", 25, seed=day, at=(day + 1) * DAY)
    with closing(open_store(path)) as store:
        limit = upkeep.size(store) * 0.6
        list(retention.sweeping(store, 10 * DAY, 30, limit / 2**20))

        assert list(last_active(store)) in (["day-3", "day-4", "day-5"], ["day-4", "day-5"])
        assert len(on_disk(store)) - Path(f"{path}-shm").stat().st_size <= limit


def test_no_limit_breaks_a_stub_in_a_live_prompt(desk):
    desk.begin("unrelated").fill(2)
    old = desk.begin("original")
    call = old.evicted()
    ref = old.ref(call)
    desk.settle()
    desk.offset += 29 * DAY
    fork = desk.begin("fork", f"{SUMMARY} The file is {ref}.")
    fork.pause()
    desk.settle()
    desk.offset += DAY - 60

    assert sweep(desk, days=0.001, megabytes=0.001) == ["original", "fork"]
    assert fork.recall(ref=ref) == old.outputs[call.id]


def test_conversation_that_wakes_during_its_sweep_is_spared(desk):
    scene = desk.begin("woken")
    call = scene.evicted()
    ref = scene.ref(call)
    desk.settle()
    desk.offset += 40 * DAY
    steps = retention.sweeping(desk.store, desk.manager.clock(), 30, 2048)
    next(steps)
    scene.ask(Reply("Back."))
    desk.settle()
    list(steps)

    assert desk.store.original(ref, "woken").text == scene.outputs[call.id]


def test_proxy_sweeps_by_itself(home, start, monkeypatch, caplog):
    monkeypatch.setattr(sweeper, "FIRST_SECONDS", 0)
    path = home / "swept.db"
    play(path, "stale", 3, at=time.time() - 3 * DAY)
    play(path, "live", 3)
    desk = start(sweeps=True, store=str(path), retention_mb=0.001)

    until(lambda: "live conversations need it all" in caplog.text)
    assert list(last_active(desk.store)) == ["live"]


def with_a_remnant(home, monkeypatch):
    """A store with a stale conversation, and a stray copy of the kind that SQLite leaves."""
    for name in ("FIRST_SECONDS", "EVERY_SECONDS"):
        monkeypatch.setattr(sweeper, name, 0.02)
    path = home / "quiet.db"
    play(path, "stale", 3, at=time.time() - 40 * DAY)
    play(path, "live", 3)
    with closing(sqlite3.connect(path)) as careless:
        careless.executescript("""PRAGMA secure_delete = OFF;
            INSERT INTO steering VALUES ('', 'stale', 'REMNANT', 'pin'); DELETE FROM steering
            WHERE action = 'pin'""")
    return path


def test_proxy_clears_the_file_of_what_it_swept(home, start, monkeypatch):
    desk = start(sweeps=True, store=str(with_a_remnant(home, monkeypatch)))

    until(lambda: b"REMNANT" not in on_disk(desk.store))
    assert list(last_active(desk.store)) == ["live"]


def test_what_one_process_swept_the_next_clears_away(home, start, monkeypatch):
    path = with_a_remnant(home, monkeypatch)
    with closing(open_store(path)) as store:
        list(retention.sweeping(store, time.time(), 30, 2048))
        assert b"REMNANT" in on_disk(store)

    desk = start(sweeps=True, store=str(path))
    until(lambda: not upkeep.rewrite_owed(desk.store))
    assert b"REMNANT" not in on_disk(desk.store)


def test_window_clears_the_file_of_what_it_swept(home, monkeypatch):
    times = [time.time() - 2 * 3600]
    with Window(store=with_a_remnant(home, monkeypatch), clock=lambda: times[-1]) as window:
        times.append(time.time())
        window.pack({"model": "m", "messages": [{"role": "user", "content": "Hello."}]})

        assert b"REMNANT" not in on_disk(window.manager.store)


def test_purge_finds_what_the_library_saved_before_the_first_reply(home, hotset):
    window = Window(store=home / "library.db")
    window.pack({"model": "m", "tools": TOOLS, "messages": [{"role": "user", "content": "SECRET"}]})
    window.observe({"content": [{"type": "text", "text": "Hello."}], "usage": {"input_tokens": 9}})

    hotset("purge", "last", "--store", str(home / "library.db"))
    assert b"SECRET" not in on_disk(window.manager.store)
    window.close()
