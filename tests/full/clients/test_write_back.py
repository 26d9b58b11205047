"""The real Claude Code lets a model overwrite any file that it has read, whatever it was shown."""

from hotset.core.conversation.tools import NOT_RUN
from tests.providers import Call


def test_claude_code_never_writes_a_file_back_from_its_remains(sit, provider):
    desk, model = sit("claude")
    path = lines = None

    def write(text):
        return Call("Write", {"file_path": str(path), "content": text})

    def script():
        nonlocal path, lines
        files = [desk.source(f"first_{number}") for number in range(30)]
        prompt = yield from model.read_many("first", len(files))
        path, lines = min(files, key=lambda file: sum(line in prompt.text for line in file[1]))
        assert not all(line in prompt.text for line in lines)
        edit = Call("Edit", {"file_path": str(path), "old_string": lines[0], "new_string": "# one"})
        prompt = yield from model.call(edit)
        assert "updated" in prompt.results[edit.id] and "is current" not in prompt.results[edit.id]

        fragment = write("\n".join(lines[1:12]))
        prompt = yield from model.call(fragment)
        assert prompt.results[fragment.id].startswith(NOT_RUN)
        assert all(line in prompt.results[fragment.id] for line in lines)
        assert path.read_text().splitlines() == ["# one", *lines[1:]]
        yield from model.call(write("\n".join(["# two", *lines[1:]])))

    model.play(script())
    desk.ask("Tidy up.", hotset=["--budget", "60000"], args=["Write"])
    provider.check()

    assert model.finished and path.read_text().splitlines() == ["# two", *lines[1:]]
