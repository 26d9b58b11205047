"""`hotset analyze` on what the real clients write, against what the mock provider billed."""

import json
import subprocess
import sys

import pytest

from tests.providers import PATIENCE

UUID_CHARS = 36


def analyzed(desk):
    """With no path, so that it has to find the logs in the scratch home."""
    command = [sys.executable, "-m", "hotset", "analyze", "--json"]
    return json.loads(subprocess.check_output(command, cwd=desk.project, env=desk.env))


def fork(desk, text, hotset):
    if desk.name == "codex":
        first = min(desk.home.glob(desk.transcripts)).stem[-UUID_CHARS:]
        process = desk.start("exec", "--skip-git-repo-check", "fork", first, text, hotset=hotset)
        assert process.communicate(timeout=PATIENCE) and process.returncode == 0
    else:
        flag = "--fork-session" if desk.name == "claude" else "--fork"
        desk.ask(text, hotset=hotset, resume=True, args=[flag])


@pytest.mark.parametrize(
    ("client", "hotset"), [("claude", None), ("codex", None), ("opencode", None), ("claude", [])]
)
def test_totals_are_what_the_provider_billed_and_all_of_the_log_is_understood(sit, client, hotset):
    desk, model = sit(client)

    def delegating():
        yield from model.read_many("file", 2)
        model.play(model.read_many("side", 2), subagent=True)
        for call in desk.delegate("Read two files."):
            yield from model.call(call)

    model.play(delegating())
    desk.ask("Read the sources.", hotset=hotset)
    model.play(model.read_many("late", 1))
    desk.ask("Go on.", hotset=hotset, resume=True)
    model.play(model.read_many("other", 1))
    fork(desk, "Try another way.", hotset)

    report = analyzed(desk)

    # A request for a title is billed too, but no client logs it.
    prompts, totals, read = model.prompts + model.delegated, report["totals"], report["read"]
    assert totals["calls"] == len(prompts)
    sent = totals["input"] + totals["cache_read"] + totals["cache_write"]
    assert sent == sum(prompt.tokens for prompt in prompts)
    assert (read["conversations"], read["missing_sub_agents"]) == (3, 0)
    assert read["skipped_records"] == read["skipped_files"] == []
    assert report["bill"]["already_managed"] == (0 if hotset is None else 3)
    rows = {row["first_prompt"].strip('"'): row["project"] for row in report["conversations"]}
    assert rows["Read the sources."] == rows["Try another way."] == str(desk.project)
