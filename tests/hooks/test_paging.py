import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest

LOG = "".join(f"test_case_{n} passed\n" for n in range(1, 1_201))


@pytest.fixture
def result(fire):
    def result(tool, arguments, response):
        output = fire("PostToolUse", tool_name=tool, tool_input=arguments, tool_response=response)
        return output and output["updatedToolOutput"]

    return result


@pytest.fixture
def bash(result):
    def bash(stdout, command="make test", **fields):
        response = {"stdout": stdout, "stderr": "", "interrupted": False, **fields}
        return result("Bash", {"command": command}, response)

    return bash


def saved(stub):
    return Path(re.search(r"all of it in (.+)\]", stub)[1])


def test_long_output_keeps_its_ends_and_errors_and_is_saved_whole(bash):
    log = LOG.replace("test_case_600 passed", "test_case_600 FAILED é\r")

    paged = bash(log, stderr="a warning")

    stub = paged["stdout"]
    assert paged == {"stdout": stub, "stderr": "a warning", "interrupted": False}
    assert stub.startswith("[too long, shown in part: Bash make test, 1200 lines")
    assert "]\ntest_case_1 passed\n" in stub
    assert "-599]\ntest_case_600 FAILED é\r\n[… lines 601-" in stub
    assert stub.endswith("\ntest_case_1200 passed")
    assert len(stub) < 4_500
    assert saved(stub).read_bytes() == log.encode()
    assert stat.S_IMODE(saved(stub).stat().st_mode) == 0o600


def test_one_long_line_keeps_its_ends(bash):
    stub = bash("{first" + "x" * 25_000 + "last}")["stdout"]

    assert re.search(r"\]\n\{firstx+\[… \d+ characters\]x+last\}$", stub)
    assert len(stub) < 4_500


def test_output_that_claude_code_saved_itself_gains_its_end(bash, transcript):
    file = transcript.with_suffix("") / "tool-results" / "b1.txt"
    file.parent.mkdir(parents=True)
    file.write_text(LOG * 3 + "3 failed\n")

    paged = bash(LOG, persistedOutputPath=str(file), persistedOutputSize=99_999)

    assert paged["stdout"].endswith("3 failed")
    assert saved(paged["stdout"]) == file
    assert "persistedOutputPath" not in paged


def test_other_tools_are_paged_in_their_own_shape(result):
    image = {"type": "image", "data": "A" * 20_000}

    blocks = result("mcp__db__query", {}, [{"type": "text", "text": LOG}, image])
    grep = result("Grep", {"pattern": "test"}, {"mode": "content", "content": LOG})

    assert saved(blocks[0]["text"]).read_text() == saved(grep["content"]).read_text() == LOG
    assert (blocks[1], grep["mode"]) == (image, "content")


def test_short_results_reads_and_pinned_tools_are_left_whole(bash, result, write):
    assert bash(LOG[:11_999]) is None
    assert bash(LOG, "cat src/app.py") is None
    assert bash(LOG, isImage=True) is None
    assert bash(LOG, f"grep passed {saved(bash(LOG)['stdout'])}") is None
    assert result("mcp__files__read_file", {"path": "a.py"}, LOG) is None
    assert result("mcp__hotset__loadContext", {"paths": ["a.py"]}, LOG) is None
    write("hotset.toml", 'pin_tools = ["Bash"]')
    assert bash(LOG) is None


def test_result_that_cannot_be_saved_is_not_paged(bash, transcript):
    transcript.parent.write_text("a file where the folder should be")

    with pytest.raises(OSError):
        bash(LOG)


@pytest.mark.parametrize(
    "event", [b"", b"[1]", b"\xff", b'{"hook_event_name": "SessionStart", "source": "compact"}']
)
def test_bad_event_is_one_line_and_does_not_block(event):
    ended = subprocess.run([sys.executable, "-m", "hotset.hooks"], input=event, capture_output=True)

    assert (ended.returncode, ended.stdout, ended.stderr.count(b"\n")) == (1, b"", 1)
    assert b"not a Claude Code hook event" in ended.stderr
