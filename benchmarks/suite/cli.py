"""Commands as a user runs them, Python's start included. `analyze` and `simulate` are the lab's."""

import json
from collections.abc import Iterator

from benchmarks.harness import Figure
from benchmarks.suite import Run
from benchmarks.suite.stores import LONG, USUAL_CONVERSATIONS, crowded, some_result
from tests.launch.stand_in import environment
from tests.providers import Provider, file_text

USUAL_RESULT_TOKENS, USUAL_DEMO_STEPS, USUAL_CASE_TOKENS = 10_000, 50, 20_000


def figures(run: Run) -> Iterator[Figure]:
    def timed(feature: str, size: str, *words: object, **options) -> Figure:
        return Figure("CLI", feature, size, "CPU ms", run.command_ms(*words, **options))

    yield timed("--help", "", "hotset", "--help")
    yield timed("skill install", "", "hotset", "skill", "install")
    for conversations in run.sizes(USUAL_CONVERSATIONS):
        path, size = crowded(run, conversations)
        commands = {
            "stats": ["stats"],
            "show": ["show"],
            "show CONVERSATION": ["show", LONG],
            "show REF": ["show", some_result(path)],
            "pin": ["pin", some_result(path)],
        }
        for feature, words in commands.items():
            yield timed(feature, size, "hotset", *words, "--store", path)
        yield timed("purge", size, "hotset", "purge", LONG, "--store", path, repeats=1)
    for steps in run.sizes(USUAL_DEMO_STEPS):
        words = "hotset", "demo", "--once", "--steps", steps
        yield timed("demo --once", f"{steps:,} steps", *words, repeats=1)
    client = environment(run.folder, "")
    yield timed("run, around a client that exits", "", "hotset", "run", "claude", env=client)
    with Provider(keep=1) as provider:
        for tokens in run.sizes(USUAL_CASE_TOKENS):
            words = "hotset", "eval", "gpt-5", "--url", provider.url, "--yes", "--trials", 1
            words += "--key-env", "KEY", "--tokens", tokens, "--budget", tokens // 2
            size = f"{tokens:,} tokens"
            yield timed("eval, against a mock", size, *words, repeats=1, env={"KEY": "dummy"})
    for tokens in run.sizes(USUAL_RESULT_TOKENS):
        event = {
            "hook_event_name": "PostToolUse",
            "cwd": str(run.folder),
            "transcript_path": str(run.folder / "log.jsonl"),
            "tool_name": "Bash",
            "tool_response": {"stdout": file_text(run.seed, tokens)},
        }
        stdin = json.dumps(event).encode()
        yield timed("Claude Code hook", f"{tokens:,} tokens", "hotset.hooks", stdin=stdin)
