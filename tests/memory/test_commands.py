import io
import json
import sys

import pytest

from hotset.cli import main


@pytest.fixture
def run(path, capsys, monkeypatch):
    monkeypatch.setattr("hotset.memory.memory.default_embedder", lambda: None)

    def run(*words, file=path):
        try:
            main(["memory", *map(str, words), "--file", str(file)])
        except SystemExit as exit:
            if exit.code:
                return f"failed: {exit.code}"
        return capsys.readouterr().out

    return run


def test_add_search_list_and_forget(run):
    id = run("add", "-1 \x1b[2J [b]degrees[/b]", "--at", "2026-01-05", "--source", "log").strip()
    run("add", "Ten degrees", "--scope", "user:bo")

    assert (
        run("search", "degree") == f"{id}  2026-01-05 00:00Z  log\n  -1 \\x1b[2J [b]degrees[/b]\n"
    )
    assert len(json.loads(run("search", "degrees", "--all-scopes", "--json"))) == 2
    assert "has the id nope" in run("forget", id, "nope")
    assert [row["id"] for row in json.loads(run("list", "--json"))] == [id]
    assert run("forget", id) == "Forgot 1 memory.\n"
    assert run("list") == ""


def test_metadata_update_and_the_profile(run, plain, tmp_path):
    id = run("add", "The desk is 4A", "--meta", "site=north", "--expires", "2999-01-01").strip()
    plain.add("The desk is 7C", metadata={"floor": 7})
    new = run("update", id, "The desk is 5B").strip()

    assert run("search", "desk", "--meta", "site=north").startswith(new)
    assert run("search", "desk", "--meta", "floor=7").endswith("7C\n")
    assert "NAME=VALUE" in run("search", "desk", "--meta", "site")

    (tmp_path / "lines").write_text("Answer briefly.\n\nI am vegan.\n")
    assert run("profile", "--replace", tmp_path / "lines") == "Answer briefly.\nI am vegan.\n"
    assert run("profile").splitlines() == plain.profile()


def test_an_export_imports_exactly_and_twice_is_the_same_as_once(run, plain, tmp_path):
    original = plain.add("line one\r\n\u2028 東京", tier="archive", source="tool")
    plain.add("A summary", origin=original)
    for _ in range(2):
        plain.add("Ana: Hello", at="2026-01-01", scope="user:ana", thread="t", key="k")
    saved, copy = tmp_path / "out.jsonl", tmp_path / "copy.db"

    assert run("export", saved, "--all-scopes") == "Exported 3 memories.\n"
    for _ in range(2):
        assert "1 memory into user:ana" in run("import", saved, file=copy)

    assert run("export", "--all-scopes", file=copy) == saved.read_text()
    assert saved.stat().st_mode & 0o777 == 0o600
    assert "File exists" in run("export", saved)
    run("import", saved, "--scope", "moved", file=copy)
    assert "Forgot 2" in run("forget", "--containing", "summary", "--scope", "moved", file=copy)


def test_a_file_saved_on_windows_is_read(run, tmp_path):
    file = tmp_path / "in.jsonl"
    file.write_bytes('\ufeff{"text": "café"}\r\n\r\n{"text": "b", "at": 0}'.encode())
    run("import", file)
    assert [row["text"] for row in json.loads(run("list", "--json"))] == ["café", "b"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "cut', "line 2: It is not JSON, from column 10."),
        (b'{"text": ""}', "empty"),
        (b'{"text": "a", "at": NaN}', "not a time"),
        (b'{"text": "a", "at": "01/02/2026"}', "not a time"),
        (b'{"text": "a", "at": 202403}', "could be a year, a day or a count of seconds"),
        (b'{"text": "a", "at": 20241345}', "not a time"),
        (b'{"text": "a", "scop": "user:ana"}', "scop"),
        (b'{"hotset_memory": 2}', "format 2"),
        (b"\xff", "UTF-8"),
    ],
)
def test_a_broken_file_imports_nothing(run, tmp_path, line, cause):
    file = tmp_path / "in.jsonl"
    file.write_bytes(b'{"text": "fine"}\n' + line)
    assert cause in run("import", file)
    assert run("list", "--all-scopes") == ""


@pytest.mark.parametrize(
    "at",
    [20240304, "20240304", 20240304.0, 1709546400, "1709546400", 1709546400000, "20240304100000"],
)
def test_a_time_in_digits_is_read_alike_as_a_number_and_as_text(run, tmp_path, at):
    (file := tmp_path / "in.jsonl").write_text(json.dumps({"text": "a", "at": at}))
    run("import", file)
    assert json.loads(run("list", "--json"))[0]["at"].startswith("2024-03-04T")


def test_half_an_emoji_is_imported_as_it_would_be_added(run, tmp_path):
    (file := tmp_path / "in.jsonl").write_text(json.dumps({"text": "cut \ud83d", "key": "\udc00"}))
    run("import", file)
    assert [row["text"] for row in json.loads(run("list", "--json"))] == ["cut ?"]


def test_counts_may_be_spelt_as_other_tools_write_numbers(run, tmp_path):
    (file := tmp_path / "in.jsonl").write_text(
        '{"text": "a", "count": 2.0}\n{"text": "b", "count": "3"}'
    )
    run("import", file)
    assert {row["count"] for row in json.loads(run("list", "--json"))} == {2, 3}


def test_output_in_a_narrow_encoding_loses_nothing(run, monkeypatch):
    run("add", "Café 日本")
    monkeypatch.setattr(
        sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    )
    run("list")
    run("list", "--json")
    *_, shown, listed = out.buffer.getvalue().splitlines()
    assert shown == b"  Caf\xe9 \\u65e5\\u672c" and json.loads(listed)[0]["text"] == "Café 日本"


def test_a_mistyped_path_is_not_an_empty_memory(run, path):
    assert "no memory file" in run("search", "x")
    assert not path.exists()
