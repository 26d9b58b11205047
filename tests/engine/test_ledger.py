"""The ledger's "without hotset" beside the bill of the same conversation sent directly."""

import json
import random
from dataclasses import astuple

import pytest

from hotset import Window
from hotset.base.prices import Usage, cost, prices_of
from tests.engine.rig import BINDING_MODEL, Oldest, Rig
from tests.providers import Agent, Call, Reply, file_text

SETUPS = [
    ("messages", "claude-sonnet-4-6", "5m"),
    ("messages", BINDING_MODEL, "1h"),
    ("messages", "claude-sonnet-4-6", None),
    ("chat", "gpt-5.5", None),
    ("responses", "gpt-5.6", None),
]


def played(api, model, ttl, *, managed):
    """With a retry of every fifth request, and one pause that outlasts any cache."""
    rig, chance = Rig(api, budget=8_000, policy=Oldest()), random.Random(1)
    agent = rig.agent(model=model, ttl=ttl).say("Hi.")
    for n in range(24):
        rig.model.now += 5_000 if n == 6 else 5
        call = Call("Read", {"file_path": f"{n}.py"}, f"call_{n}")
        reply = Reply(thinking="Hmm.", calls=[call])
        for asker in [agent.fork(), agent] if n % 5 == 4 else [agent]:
            if managed:
                rig.ask(asker, reply)
            else:
                rig.model.queued = [reply]
                asker.client.echo(asker.history, asker.client.read(rig.model(asker.body())).items)
        agent.give(call, file_text(n, chance.randint(200, 1_500)))
    return rig, sum(cost(model, Usage(*astuple(prompt.usage))) for prompt in rig.model.prompts)


@pytest.mark.parametrize("setup", SETUPS, ids=str)
def test_cost_is_the_bill_and_cost_without_is_near_that_of_a_direct_run(setup):
    (rig, bill), (_, direct) = played(*setup, managed=True), played(*setup, managed=False)

    assert sum(charge.cost for charge in rig.charges) == pytest.approx(bill)
    assert sum(charge.cost_without for charge in rig.charges) == pytest.approx(direct, rel=0.12)


def test_a_summary_that_the_provider_writes_is_charged_and_is_no_saving():
    def total(*iterations):
        window = Window()
        window.pack({"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "Hi"}]})
        window.observe({"input_tokens": 1_000, "output_tokens": 0, "iterations": iterations})
        return window.stats()["total"]

    plain = total({"type": "message", "input_tokens": 1_000})
    summarised = total({"type": "compaction", "input_tokens": 9_000})

    assert summarised["cost"] == pytest.approx(10 * plain["cost"])
    assert summarised["saved"] == plain["saved"] == 0


def test_an_advisor_is_charged_at_its_own_prices_and_two_passes_are_not_one_long_prompt():
    window = Window()
    window.pack({"model": "claude-sonnet-4-5", "messages": [{"role": "user", "content": "Hi"}]})
    own = {"type": "message", "input_tokens": 150_000, "output_tokens": 50}
    advisor = {"type": "advisor_message", "model": "claude-opus-4-7", "output_tokens": 8_000}

    window.observe(
        {"input_tokens": 300_000, "output_tokens": 100, "iterations": [own, advisor, own]}
    )

    total = window.stats()["total"]
    assert (total["output"], total["saved"]) == (8_100, 0)
    assert total["cost"] == pytest.approx((300_000 * 3 + 100 * 15 + 8_000 * 25) / 1e6)


@pytest.mark.parametrize(
    ("api", "model", "factor"),
    [("messages", "claude-opus-4-8", 2), ("chat", "gpt-5.5", 2.5), ("responses", "gpt-5.5", 2.5)],
)
def test_a_faster_tier_costs_more_with_hotset_and_without(api, model, factor):
    def total(tier):
        window, agent = Window(), Agent("", api, model=model).say("Hi.")
        window.pack(agent.body())
        usage = {"input_tokens": 1_000, "prompt_tokens": 1_000}
        if api == "messages":
            window.observe({"content": [], "usage": usage | {"speed": tier}})
        else:
            said = {
                "choices": [{"message": {"role": "assistant", "content": "Yes."}}],
                "output": [],
            }
            window.observe(said | {"usage": usage, "service_tier": tier})
        return window.stats()["total"]

    usual, fast = total("default"), total("fast" if api == "messages" else "priority")

    assert fast["cost"] == pytest.approx(factor * usual["cost"])
    assert fast["cost_without"] == pytest.approx(factor * usual["cost_without"])


def test_a_bedrock_id_has_a_price_and_a_window():
    prices = prices_of("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0")

    assert prices.input > 0 and prices.window >= 200_000


def test_a_pause_counts_from_the_reply_and_not_from_the_bookkeeping():
    rig = Rig("messages")
    agent = rig.agent().say("Go.")
    exchange = rig.begin(agent)
    exchange.observe(reply := rig.model(json.loads(exchange.body())))
    agent.client.echo(agent.history, agent.client.read(reply).items)

    rig.model.now += 600
    exchange.close()
    rig.ask(agent.say("Go on."))

    assert rig.record.cold
