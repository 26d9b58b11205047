import os
import random
import re

import pytest

from hotset.base.tokens import count_tokens
from hotset.errors import HotsetError
from hotset.workspace import Session, Workspace
from hotset.workspace.roots import LARGEST_FILE


def listing(count, name="value"):
    return "".join(f"{name}_{n} = compute({n * 7919})\n" for n in range(1, count + 1))


def refusal(session, *paths):
    with pytest.raises(HotsetError) as caught:
        session.load(paths, 1_000)
    return str(caught.value)


def test_file_is_given_exactly_with_its_line_numbers(session, write):
    write("a.py", "def f():\n\treturn 'é\f'  \n\n")

    assert session.load(["a.py"], 1_000) == (
        "[a.py: lines 1-3 of 3]\n1\tdef f():\n2\t\treturn 'é\f'  \n3\t"
    )


@pytest.mark.parametrize("saved", [b"\xef\xbb\xbfa\nb\n", b"a\r\nb\r\n", b"a\rb\r", b"a\nb"])
def test_file_as_people_save_it_reads_like_a_clean_one(session, write, saved):
    write("a.txt", saved)

    assert session.load(["a.txt"], 1_000) == "[a.txt: lines 1-2 of 2]\n1\ta\n2\tb"


@pytest.mark.parametrize(
    ("asked", "given"),
    [(":3-5", "3-5"), (":3", "3-3"), (":8-", "8-10"), ("#L3-L5", "3-5"), (":0-99", "1-10")],
)
def test_ranges(session, write, asked, given):
    write("a.py", listing(10))
    first = given.partition("-")[0]

    assert session.load([f"a.py{asked}"], 1_000).startswith(
        f"[a.py: lines {given} of 10]\n{first}\tvalue_{first} ="
    )


@pytest.mark.parametrize("name", ["notes:12", "[id].tsx", "a b.txt", "日本\u3000語.md", ".env"])
def test_file_with_an_odd_name_loads_by_that_name(session, write, name):
    write(name, "text\n")

    assert session.load([name], 1_000) == f"[{name}: lines 1-1 of 1]\n1\ttext"


def test_folders_and_globs_leave_out_what_git_ignores(session, write):
    for name in ("src/a.py", "src/deep/b.py", "src/c.log", "other.py"):
        write(name, "text\n")
    write(".gitignore", "*.log\n")

    def loaded(name):
        return set(re.findall(r"^\[(.+): lines", session.load([name], 1_000), re.M))

    assert loaded("src") == loaded("src/**/*.py") == {"src/a.py", "src/deep/b.py"}
    assert loaded("*.py") == {"src/a.py", "src/deep/b.py", "other.py"}


def test_following_the_cuts_gives_every_line_once(session, write):
    write("a.py", listing(300))
    asked, lines = "a.py", []
    for _ in range(20):
        reply = session.load([asked], 500)
        lines += re.findall(r"^\d+\t(.*)", reply, re.M)
        if not (rest := re.search(r"load (\S+) for the rest", reply)):
            break
        asked = rest[1]

    assert lines == listing(300).splitlines()


def test_short_file_goes_in_whole_beside_long_ones(session, write):
    for name, count in [("long.py", 900), ("short.py", 5), ("longer.py", 2_000)]:
        write(name, listing(count))

    reply = session.load(["long.py", "short.py", "longer.py"], 1_000)

    assert "[short.py: lines 1-5 of 5]" in reply
    assert reply.count("[cut for room") == 2
    assert count_tokens(reply) > 900


def test_replies_keep_to_the_budget_and_account_for_every_file(session, write):
    chance = random.Random(7)
    names = [write(f"f{n}.py", listing(chance.choice([0, 3, 40, 400]))).name for n in range(30)]
    for _ in range(25):
        budget, asked = (
            chance.choice([200, 700, 3_000]),
            chance.sample(names, chance.randint(1, 30)),
        )

        reply = session.load(asked, budget)

        unnamed = sum(map(int, re.findall(r"\[(\d+) more left out", reply)))
        assert sum(name in reply for name in asked) + unnamed == len(asked)
        assert count_tokens(reply) <= budget
        assert count_tokens(session.relevant("compute value", budget)) <= budget


def test_nothing_outside_the_roots_is_read_or_shown_to_exist(session, project, tmp_path):
    (tmp_path / "project-2").mkdir()
    secret = tmp_path / "project-2" / "secret.txt"
    secret.write_text("swordfish\n")
    (project / "link.txt").symlink_to(secret)
    (project / "folder").symlink_to(secret.parent)

    for name in (str(secret), "../project-2/secret.txt", "link.txt", "folder/secret.txt", "folder"):
        assert "leads outside the roots" in refusal(session, name)
    assert "leads outside the roots" in refusal(session, "../project-2/absent.txt")
    assert "leads outside the roots" in refusal(session, "../*/secret.txt")
    assert "matches no file" in refusal(session, "**/secret.txt")
    assert session.relevant("swordfish", 1_000).startswith("No file matches")


def test_loaded_file_that_becomes_a_link_outside_is_gone(session, write, tmp_path):
    (tmp_path / "secret.txt").write_text("swordfish\n")
    file = write("a.txt", "harmless\n")
    session.load(["a.txt"], 1_000)
    file.unlink()
    file.symlink_to(tmp_path / "secret.txt")

    reply = session.relevant("", 1_000)

    assert "gone: a.txt (it now leads outside" in reply
    assert "swordfish" not in reply


def test_second_root_and_links_between_roots_are_read(project, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "b.py").write_text("shared\n")
    (project / "link.py").symlink_to(tmp_path / "lib" / "b.py")
    session = Session(Workspace([project, tmp_path / "lib"]))

    assert (
        session.load(["b.py", "link.py"], 500)
        == f"[{tmp_path}/lib/b.py: lines 1-1 of 1]\n1\tshared"
    )


def test_what_cannot_be_loaded_says_what_to_do(session, write, project):
    write("logo.png", b"\x89PNG\r\n\x1a\n\0")
    write("old.txt", "café".encode("latin-1"))
    write("src/config.py", "a\n")
    write("app.min.js", "f(1);" * 5_000)
    os.truncate(write("huge.log", "x"), LARGEST_FILE * 3)
    os.mkfifo(project / "pipe")
    (project / "loop").symlink_to("loop")

    assert "logo.png is binary" in refusal(session, "logo.png")
    assert "not UTF-8" in refusal(session, "old.txt")
    assert "30.0 MB, over the limit of 10 MB; take part" in refusal(session, "huge.log")
    assert "not a regular file" in refusal(session, "pipe")
    assert "cannot be read" in refusal(session, "loop")
    assert "did you mean src/config.py?" in refusal(session, "config.py")
    assert "did you mean src/config.py?" in refusal(session, "src/confg.py")
    assert "the file has 1 lines" in refusal(session, "src/config.py:5-9")
    assert "backwards" in refusal(session, "src/config.py:9-5")
    assert "line 1 has 25,000 characters" in refusal(session, "app.min.js")
    assert "not a valid path" in refusal(session, "a\0b", "\ud800")
    assert "does not exist" in refusal(session, "x" * 1_000)
    assert "Give 1 to 200 paths" in refusal(session)


def test_one_bad_path_does_not_hold_up_the_others(session, write):
    write("a.py", "text\n")

    reply = session.load(["absent.py", "a.py"], 1_000)

    assert "[absent.py does not exist" in reply
    assert reply.endswith("1\ttext")
