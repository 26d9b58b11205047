"""The clients' own compaction, which hotset holds off until nothing else can make room."""

import pytest

from tests.providers import Reply, file_text
from tests.providers.prompt import REF

BUDGET = 45_000
HOTSET = ["--budget", str(BUDGET)]
LONG_TASK = "Follow this.\n" + file_text("task", 17_000)


def assert_past_is_in_reach(model, prompt):
    manifest = next(text for text in prompt.texts("user") if "From before the summary" in text)
    first = next(iter(model.reads))
    ref = next(REF.search(line)[0] for line in manifest.splitlines() if "file_0.py" in line)
    assert model.shows((yield from model.recall(ref=ref)), first)
    line = max(model.reads[first], key=len).strip()
    assert line in (yield from model.recall(query=line))


def read_until_summarised(model):
    for number in range(20):
        prompt = yield from model.read(f"file_{number}")
        if model.summarised:
            break
    yield from assert_past_is_in_reach(model, prompt)
    yield from model.read_many("after", 12)


@pytest.mark.parametrize(
    ("client", "model_name", "budget"),
    [("claude", None, BUDGET), ("claude", "claude-sonnet-4-6", 60_000), ("opencode", None, 37_000)],
)
def test_client_compacts_once_when_its_own_words_crowd_the_budget(sit, client, model_name, budget):
    desk, model = sit(client, model_name)
    model.play(read_until_summarised(model))
    task = LONG_TASK + (file_text("more", 5_000) if model_name else "")
    desk.ask(task, hotset=["--budget", str(budget)])
    assert model.finished and len(model.summarised) == 1


@pytest.mark.parametrize("subscription", [False, True])
def test_codex_compacts_once_when_dialogue_crowds_the_budget(sit, provider, subscription):
    desk, model = sit("codex")
    if subscription:
        desk.subscribe(provider.url)
    provider.queue(Reply(file_text("essay", 17_000)))
    desk.ask("Write it all out.", hotset=HOTSET)

    model.play(read_until_summarised(model))
    desk.ask("Now read the sources.", hotset=HOTSET, resume=True)
    assert model.finished and len(model.summarised) == 1
    assert (model.summarised[0].parts[-1].name == "compaction_trigger") == subscription


def test_codex_is_not_made_to_compact_the_users_words_which_it_would_keep(sit):
    desk, model = sit("codex")
    model.play(model.read_many("file", 12))
    desk.ask(LONG_TASK, hotset=HOTSET)
    assert model.finished and not model.summarised


def test_claude_with_compaction_off_is_never_told_that_its_window_is_full(sit):
    desk, model = sit("claude")
    desk.write(".claude.json", '{"autoCompactEnabled": false}')
    desk.env["ANTHROPIC_CUSTOM_HEADERS"] = "x-team: blue"
    model.play(model.read_many("file", 12))
    desk.ask(LONG_TASK, hotset=HOTSET)
    assert model.finished and not model.summarised
    assert model.prompts[-1].headers["x-team"] == "blue"


def test_history_that_opencode_flattens_for_its_summary_is_paged_to_the_budget(sit):
    desk, model = sit("opencode")
    budget = 37_000

    def script():
        for batch in range(10):
            yield from model.read(*(f"file_{batch * 3 + n}" for n in range(3)))

    model.play(script())
    desk.ask("Read the sources.", hotset=["--budget", str(budget)])
    model.play(model.read_many("late", 12))
    desk.ask(LONG_TASK + file_text("more", 2_000), hotset=["--budget", str(budget)], resume=True)

    flattened = model.summarised[0]
    assert flattened.tokens <= budget and len(flattened.refs) > 3
    assert "Read the sources." in flattened.text
