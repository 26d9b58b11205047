import os
import random
import re
import sqlite3
import stat
import time

import pytest

from hotset.cli import main
from hotset.errors import HotsetError

LINES = [f"value_{n} = compute({n * 7919})\n" for n in range(1, 101)]
TEXT = "".join(LINES)


def statuses(session):
    found = re.findall(r"^(current|changed|gone): (\S+)", session.relevant("", 4_000), re.M)
    return {name: status for status, name in found}


def test_each_thing_is_current_changed_or_gone_with_the_change(session, write):
    files = [write(name, TEXT) for name in ("a.py", "b.py", "c.py")]
    session.load(["*.py"], 9_000)
    write("b.py", TEXT.replace(LINES[49], "value_50 = 0\n"))
    files[2].unlink()

    assert session.relevant("", 1_000).splitlines() == [
        'Loaded earlier in task "main":',
        "changed: b.py (+1 -1 lines)",
        "gone: c.py",
        "current: a.py",
        "[changes to b.py]",
        "@@ -49,3 +49,3 @@",
        " value_49 = compute(388031)",
        "-value_50 = compute(395950)",
        "+value_50 = 0",
        " value_51 = compute(403869)",
    ]


def test_changed_until_loaded_again(session, write):
    write("a.py", "one\n")
    session.load(["a.py"], 1_000)
    write("a.py", "two\n")

    assert statuses(session) == statuses(session) == {"a.py": "changed"}
    session.load(["a.py"], 1_000)
    assert "current: a.py (as last loaded; an earlier load is stale)" in session.relevant("", 500)


def test_edit_that_keeps_the_size_and_restores_the_time_is_seen(session, write):
    file = write("a.py", "one\n")
    time.sleep(0.03)
    session.load(["a.py"], 1_000)
    before = file.stat()
    file.write_text("two\n")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    time.sleep(0.03)

    assert statuses(session) == {"a.py": "changed"}


def test_saving_the_same_text_is_no_change(session, write):
    write("a.py", TEXT)
    session.load(["a.py"], 4_000)
    write("a.py", TEXT.replace("\n", "\r\n"))

    assert statuses(session) == {"a.py": "current"}


def test_range_follows_its_lines_through_edits_elsewhere(session, write):
    write("a.py", TEXT)
    session.load(["a.py:40-45"], 1_000)
    write("a.py", "import os\nimport re\n" + TEXT.replace(LINES[89], ""))

    assert "current: a.py:40-45 (now lines 42-47)" in session.relevant("", 1_000)


def test_range_that_moved_and_changed_shows_only_its_own_change(session, write):
    write("a.py", TEXT)
    session.load(["a.py:40-45"], 1_000)
    write("a.py", "import os\n" * 10 + TEXT.replace(LINES[41], "one\ntwo\n"))

    reply = session.relevant("", 1_000)

    assert "changed: a.py:40-45 (+2 -1 lines, now lines 50-56)" in reply
    assert "@@ -41,3 +51,4 @@" in reply
    assert "import os" not in reply
    session.load(["a.py:50-56"], 1_000)
    assert statuses(session) == {"a.py:50-56": "current"}


def test_range_is_current_exactly_when_its_lines_are_still_there(session, write):
    chance = random.Random(3)
    for _ in range(40):
        start, lines = chance.randrange(90), LINES.copy()
        write("a.py", TEXT)
        session.load([f"a.py:{start + 1}-{start + 10}"], 1_000)
        for _ in range(3):
            at = chance.randrange(len(lines) + 1)
            lines[at : at + chance.choice([0, 1, 30])] = ["\n"] * chance.randrange(3)
        write("a.py", "".join(lines))
        intact = "".join(LINES[start : start + 10]) in "".join(lines)

        assert list(statuses(session).values()) == ["current" if intact else "changed"]
        session.drop(["a.py"])


def test_long_repetitive_file_gets_a_diff_that_is_coarse_but_right(session, write):
    chance = random.Random(5)
    lines = [str(chance.randrange(150)) for _ in range(10_000)]
    write("a.csv", "\n".join(lines))
    session.load(["a.csv"], 100_000)
    edited = ["x" if number % 50 == 0 else line for number, line in enumerate(lines)]
    write("a.csv", "\n".join(edited))

    hunks = re.split(r"\n@@ -(\d+),(\d+) .* @@\n", session.relevant("", 100_000))[1:]

    for start, count, body in reversed(list(zip(*[iter(hunks)] * 3, strict=True))):
        new = [line[1:] for line in body.split("\n") if line[0] != "-"]
        lines[int(start) - 1 : int(start) - 1 + int(count)] = new
    assert lines == edited


def test_another_clients_load_does_not_make_a_stale_copy_current(start, write):
    first, second = start(), start()
    write("a.py", "one\n")
    first.load(["a.py"], 1_000)
    write("a.py", "two\n")
    second.load(["a.py"], 1_000)

    assert statuses(first) == {"a.py": "changed"}
    assert statuses(second) == {"a.py": "current"}


def test_switching_parks_a_working_set_and_brings_back_the_others_manifest(session, write):
    write("a.py", "alpha\n")
    write("b.py", "beta\n")
    session.switch("Fix login", "", 1_000)
    session.load(["a.py"], 1_000)

    assert session.switch("docs", "Next: the retry test", 1_000) == (
        'Started task "docs".\nParked: "Fix login" (1 files).'
    )
    session.load(["b.py"], 1_000)
    assert session.switch("fix  login", "", 1_000).splitlines() == [
        'Resumed task "Fix login".',
        'Parked: "docs" (1 files).',
        "note: Next: the retry test",
        'Loaded earlier in task "Fix login":',
        "current: a.py",
    ]


def test_task_working_set_and_pins_survive_a_restart(start, write):
    write("a.py", "one\n")
    before = start()
    before.switch("work", "", 1_000)
    before.load(["a.py"], 1_000)
    before.workspace.pin(["a.py"], "Never touch the schema")
    write("a.py", "two\n")

    reply = start().relevant("", 1_000)

    assert reply.startswith(
        'pinned note: Never touch the schema\npinned: a.py\nLoaded earlier in task "work":\n'
        "changed: a.py (+1 -1 lines; loaded in another session)"
    )
    assert reply.endswith("-one\n+two")


def test_file_that_is_gone_can_be_dropped_and_unpinned(session, write):
    file = write("src/a.py", TEXT)
    session.load(["src/a.py:1-5"], 1_000)
    session.workspace.pin(["src/a.py:1-5"], "")
    file.unlink()

    session.drop(["src"])

    assert session.workspace.unpin(["src/a.py"], "") == "Nothing is pinned."
    assert statuses(session) == {}


def test_bad_pins_and_tasks_are_refused_and_change_nothing(session, write):
    write("a.py", "one\n")
    write("a.bin", b"\0")
    for refused, reason in [
        (lambda: session.workspace.pin(["a.py", "absent.py"], ""), "Nothing was pinned"),
        (lambda: session.workspace.pin(["a.bin"], ""), "binary"),
        (lambda: session.workspace.pin([], "x" * 1_001), "at most 1,000"),
        (lambda: session.workspace.unpin(["a.py"], ""), "not pinned"),
        (lambda: session.switch(" ", "", 1_000), "Name the task"),
        (lambda: session.drop(["a.py"]), "None of that"),
    ]:
        with pytest.raises(HotsetError, match=reason):
            refused()

    assert session.workspace.state.pins() == session.workspace.state.tasks() == []


def test_state_is_for_the_owner_alone_and_can_be_purged(session, write, home):
    write("a.py", "swordfish\n")
    session.load(["a.py"], 1_000)
    session.relevant("swordfish", 1_000)
    stored = [path for path in home.rglob("*") if path.is_file()]

    assert {stat.S_IMODE(path.stat().st_mode) for path in stored} == {0o600}
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["mcp", "purge"])
    assert not any(path.exists() for path in stored)


def test_state_of_a_newer_format_is_refused_by_name(session, start):
    session.switch("work", "", 1_000)
    db = sqlite3.connect(session.workspace.state.path)
    db.execute("PRAGMA user_version = 9")
    db.close()

    with pytest.raises(HotsetError, match=r"state\.db has format 9"):
        start().relevant("", 1_000)
