import os
import re
import time

import pytest

from hotset.workspace import index


def found(session, query):
    return list(dict.fromkeys(re.findall(r"^\[(.+): lines", session.relevant(query, 2_000), re.M)))


def test_passage_comes_with_the_files_own_line_numbers(session, write):
    write("other.py", "def unrelated(): ...\n")
    filler = "x" * 20_000 + "\n" + "pass\n\n" * 300
    write("net.py", filler + "def retry_with_backoff(): ...\n" + filler)

    reply = session.relevant("where do we retry?", 1_000)

    assert "\n602\tdef retry_with_backoff(): ..." in reply
    assert "other.py" not in reply


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("http server", "class HTTPServerPool {}"),
        ("get_user", "getUser()"),
        ("缓存", "# 清除缓存数据"),
        ("café", "CAFÉ = 1"),
        ('NEAR(cache* "OR -', "cache"),
    ],
)
def test_queries_are_plain_words_in_any_spelling(session, write, query, text):
    write("wanted.txt", text)
    write("other.txt", "something else")

    assert found(session, query) == ["wanted.txt"]


@pytest.mark.parametrize("query", ["who calls parse_header?", "parse header", "parseHeader"])
def test_definition_comes_before_its_uses(session, write, query):
    for n in range(5):
        write(f"use{n}.py", "parse_header(header)\n" * 5)
    write("wire.py", "import os\n" * 40 + "\ndef parse_header(line): ...\n")

    assert found(session, query)[0] == "wire.py"


def test_binary_file_is_found_by_its_name(session, write):
    write("assets/logo.png", b"\0")

    assert session.relevant("logo", 1_000) == "Files that match:\nassets/logo.png"


def test_ignored_hidden_and_key_files_are_not_searched(session, write):
    write(".gitignore", b"\xef\xbb\xbfbuild/\r\n*.log\r\n!\r\n[z-a]\r\n")
    write("sub/.gitignore", "!keep.log\n/local.py\n")
    hidden = [".env", ".git/config", "tls.key", "build/a.py", "a.log", "sub/local.py"]
    shown = {"sub/keep.log", "local.py", ".github/ci.yml"}
    for name in [*hidden, "node_modules/x/i.js", *shown]:
        write(name, "needle\n")

    assert set(found(session, "needle")) == shown


def test_search_follows_edits_new_files_deletions_and_new_rules(session, write):
    files = [write(name, "needle\n") for name in ("a.py", "b.py", "c.py")]
    write("old/e.py", "needle\n")
    write("deep/er/f.py", "needle\n")
    write(".gitignore", "")
    time.sleep(0.03)  # Until then nothing about such fresh files is cached.
    assert len(found(session, "needle")) == 5

    write(".gitignore", "f.py\n")
    time.sleep(0.03)
    assert len(found(session, "needle")) == 4

    (files[0].parent / "old").rename(files[0].parent / "new")
    time.sleep(0.03)
    assert "new/e.py" in found(session, "needle")

    write("a.py", "thread\n")
    files[1].unlink()
    write(".gitignore", "[cef].py\n")
    write("new/d.py", "needle\n")

    assert session.relevant("needle", 1_000) == "[new/d.py: lines 1-1 of 1]\n1\tneedle"


def test_repeat_call_opens_only_what_changed(session, start, write, monkeypatch):
    write(".gitignore", "*.log\n")
    for n in range(30):
        write(f"f{n}.py", f"word{n}\n")
    time.sleep(0.03)
    session.load(["f1.py"], 1_000)
    first = session.relevant("word7", 1_000)
    opened, real_open = set(), os.open

    def spy(path, *arguments):
        opened.add(os.path.basename(path))  # noqa: PTH119
        return real_open(path, *arguments)

    monkeypatch.setattr(os, "open", spy)

    assert session.relevant("word7", 1_000) == first
    assert opened == set()
    write("f20.py", "edited\n")
    session.relevant("word7", 1_000)
    assert opened == {"f20.py"}
    start().relevant("word7", 1_000)
    assert opened == {"f20.py", "f7.py", ".gitignore"}


def test_tree_too_large_for_one_call_says_so_and_is_finished_by_later_ones(
    session, write, monkeypatch
):
    monkeypatch.setattr(index, "SECONDS_A_CALL", -1)
    for n in range(3):
        write(f"f{n}.py", "needle\n")
    time.sleep(0.03)

    assert "[2 files are not indexed yet" in session.relevant("needle", 1_000)
    assert [len(found(session, "needle")) for _ in range(2)] == [2, 3]


def test_index_does_not_grow_with_edits(session, write, monkeypatch):
    monkeypatch.setattr(index, "FEWEST_DEAD", 2)
    sizes = []
    for edit in range(24):
        write("a.py", " ".join(f"w{edit}x{n}" for n in range(1_000)))
        assert found(session, f"w{edit}x5") == ["a.py"]
        sizes.append(next(session.workspace.folder.glob("index*")).stat().st_size)

    assert sizes[-1] < 1.5 * sizes[5]
