"""The ledger agrees with the provider's own bill."""

import json
from dataclasses import astuple
from itertools import pairwise

import pytest

from tests.providers import Agent, Call, Provider, Proxy, Reply, file_text, request
from tests.proxy.scene import BINDING_MODEL, BUDGET, Scene

# Dollars a million tokens: input, cache read, five-minute write, one-hour write, output.
SONNET_PRICES = (3, 0.3, 3.75, 6, 15)


def bill(prompts):
    usages = (zip(astuple(prompt.usage), SONNET_PRICES, strict=True) for prompt in prompts)
    return sum(tokens * price for usage in usages for tokens, price in usage) / 1e6


def short_with_a_recall(scene, managed):
    """Ends just after its one rewrite and one recall, before either could pay off."""
    scene.read()
    for _ in range(4):
        scene.read()
        for n in range(3):
            scene.step("Bash", {"command": f"echo {n}"}, "ok")
    scene.read()
    scene.pause()
    if managed:
        scene.recall(ref=scene.seen.refs[0])
    else:
        scene.pause()


def long(scene):
    for _ in range(50):
        scene.read(tokens=1_000)


def without_usage(scene):
    scene.agent.say(file_text("pasted", 3_000))
    scene.ask(Reply("Hi.", usage=False))


def held_by_the_provider(scene):
    scene.agent.extra = {"store": True}
    scene.agent.extra["previous_response_id"] = scene.pause().whole["id"]
    scene.agent.history.clear()
    scene.agent.say("And then?").send()


def only_counted(scene):
    for n in range(10):
        scene.agent.recite(Call("Read", {"file_path": f"{n}.py"}), file_text(n, 2_000))
    body = json.dumps(scene.agent.body() | {"stream": False})
    assert (
        request(f"{scene.agent.endpoint}/count_tokens", "POST", body, scene.agent.headers)[0] == 200
    )


PLAYS = {
    "claude-sonnet-4-6": ("messages", lambda scene: short_with_a_recall(scene, managed=True)),
    "gpt-5.5": ("chat", long),
    "gpt-5.6": ("responses", long),
    BINDING_MODEL: ("messages", Scene.evicted),
    "homemade-model": ("chat", Scene.evicted),
    "gpt-5": ("chat", without_usage),
    "gpt-5.1": ("responses", held_by_the_provider),
    "claude-haiku-4-5": ("messages", only_counted),
}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """Each model's conversation, and the ledger after all of them."""
    scenes, home = {}, tmp_path_factory.mktemp("ledger")
    with Provider() as provider, Proxy(provider.url, home, budget=BUDGET) as proxy:
        for model, (api, play) in PLAYS.items():
            scenes[model] = Scene(provider, Agent(proxy.url, api, model=model).say(f"Hi {model}."))
            play(scenes[model])
    return scenes, proxy.stats()


@pytest.fixture
def entry(played):
    def entry(model):
        scenes, ledger = played
        (row,) = [row for row in ledger["conversations"] if row["model"] == model]
        return scenes[model].prompts, row

    return entry


def test_rewrite_and_recall_are_charged_and_a_loss_shows_as_a_loss(entry, provider):
    prompts, row = entry("claude-sonnet-4-6")
    direct = Scene(provider, Agent(provider.url, "messages").say("Hi claude-sonnet-4-6."))
    short_with_a_recall(direct, managed=False)

    assert bill(prompts) > bill(direct.prompts)
    assert row["cost"] == pytest.approx(bill(prompts), rel=0.001)
    assert row["cost_without"] == pytest.approx(bill(direct.prompts), rel=0.1)
    assert row["saved"] == pytest.approx(row["cost_without"] - row["cost"], abs=1e-4)
    assert row["saved"] < 0
    assert row["recalls"] == 1 and row["recall_cost"] > 0 and row["rewrite_cost"] > 0


@pytest.mark.parametrize("model", ["gpt-5.5", "gpt-5.6"])
def test_long_conversation_shows_its_tokens_and_rewrites(entry, provider, model):
    prompts, row = entry(model)
    long(Scene(provider, Agent(provider.url, PLAYS[model][0], model=model).say("Hi.")))
    unmanaged = sum(prompt.tokens for prompt in provider.prompts)

    assert row["requests"] == len(prompts)
    assert row["tokens_sent"] == sum(prompt.tokens for prompt in prompts)
    assert row["tokens_without"] == pytest.approx(unmanaged, rel=0.15)
    assert row["rewrites"] == sum(not new.extends(old) for old, new in pairwise(prompts))


def test_thinking_that_a_rewrite_cost_is_reported(entry):
    prompts, row = entry(BINDING_MODEL)

    assert row["thinking_dropped"] == len(prompts) - 1 - len(prompts[-1].of("thinking")) > 0


def test_unpriced_model_has_tokens_but_no_dollars(entry):
    _, row = entry("homemade-model")

    assert row["tokens_sent"] > 0
    assert (row["cost"], row["cost_without"], row["saved"]) == (None, None, None)


def test_missing_usage_is_not_counted_as_zero(entry):
    prompts, row = entry("gpt-5")

    assert row["tokens_sent"] == pytest.approx(prompts[0].tokens, rel=0.4)
    assert row["cost"] != 0


def test_request_passed_through_is_counted_as_unmanaged(played):
    rows = [row for row in played[1]["conversations"] if row["unmanaged"]]

    assert {row["model"] for row in rows} == {"gpt-5.1"}


def test_counting_tokens_writes_nothing(played):
    assert "claude-haiku-4-5" not in [row["model"] for row in played[1]["conversations"]]


@pytest.mark.parametrize("field", ["requests", "tokens_sent", "cost", "saved", "recalls"])
def test_total_is_the_sum_of_the_conversations(played, field):
    ledger = played[1]
    rows = [row[field] or 0 for row in ledger["conversations"]]

    assert ledger["total"][field] == pytest.approx(sum(rows), abs=1e-3)
