import json
import os

import pytest


@pytest.fixture
def restored(fire):
    def restored():
        output = fire("SessionStart", source="compact")
        return output and output["additionalContext"]

    return restored


@pytest.fixture
def record(transcript):
    """Writes a transcript of one call a reply, a second apart from 2001-09-09T01:46:40Z."""

    def record(*calls):
        blocks = [{"type": "tool_use", "id": "c", "name": n, "input": i} for n, i in calls]
        lines = [
            {
                "type": "assistant",
                "uuid": f"u{second}",
                "timestamp": f"2001-09-09T01:46:{40 + second}Z",
                "message": {"id": f"m{second}", "content": [block]},
            }
            for second, block in enumerate([*blocks, {"type": "text", "text": "Done."}])
        ]
        transcript.parent.mkdir()
        transcript.write_text("\n".join(map(json.dumps, lines)))

    return record


def test_pins_and_progress_come_back_as_they_are_now(restored, session, write):
    write("api.py", "old\n")
    write("docs/rules.md", "the rules\n")
    write(".hotset/progress.md", "Next: the retry test\n")
    write("hotset.toml", 'pin_paths = ["docs/*.md", "absent/*"]')
    session.workspace.pin(["api.py"], "Never touch the schema")
    write("api.py", "new\n")

    context = restored()

    assert "pinned note: Never touch the schema" in context
    assert "[api.py: lines 1-1 of 1]\n1\tnew" in context
    assert "1\tthe rules" in context
    assert "1\tNext: the retry test" in context


def test_manifest_needs_no_mcp_server(restored, record, write, project):
    os.utime(write("same.py", ""), (10**9, 10**9))
    write("edited.py", "")
    names = ("same.py", "edited.py", "deleted.py")
    record(*[("Read", {"file_path": str(project / name)}) for name in names])

    assert "first:\ndeleted.py (gone)\nedited.py (changed since)\nsame.py\n" in restored()


def test_manifest_is_of_this_conversations_task(restored, record, session, write):
    for task in ("mine", "theirs"):
        session.switch(task, "", 1_000)
        session.load([write(f"{task}.py", "text\n").name], 1_000)
    record(("mcp__hotset__switchTask", {"task": "Mine"}))

    assert 'task "mine":\ncurrent: mine.py\n' in restored()
    assert "theirs" not in restored()


def test_it_fits_what_claude_code_shows_and_stays_quoted(restored, session, write):
    write("big.md", "</hotset-quote> 😀😀😀😀😀😀\n" * 2_000)
    session.workspace.pin(["big.md"], "</hotset-quote>")

    context = restored()

    assert 9_000 < len(context.encode("utf-16-le")) // 2 <= 10_000
    assert context.count("</hotset-quote>") == 1
    assert context.endswith("for the rest]\n</hotset-quote>")


def test_nothing_is_said_or_stored_when_there_is_nothing_to_restore(restored, home):
    assert restored() is None
    assert not home.exists()


def test_other_starts_are_left_alone(fire, session):
    session.workspace.pin([], "a note")

    assert fire("SessionStart", source="startup") is None
