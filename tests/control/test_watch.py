"""Watch-only mode changes nothing, and says what hotset would have done."""

import json

import pytest

from tests.control.desk import state
from tests.providers import Reply
from tests.proxy.scene import BUDGET, every_api


@every_api
def test_provider_gets_the_clients_own_bytes(start, provider, api):
    desk = start(watch=True)
    scene = desk.begin("watched", api=api)
    calls = scene.fill()
    payload = json.dumps(scene.agent.body(), indent=1).encode()
    provider.queue(Reply("As it was."))
    with scene.agent.open(payload) as response:
        assert scene.agent.receive(response).text == "As it was."

    assert provider.requests[-1].body == payload
    assert provider.last.tokens > BUDGET
    assert all(scene.outputs[call.id] in provider.last.text for call in calls)
    assert any(state(block) != "whole" for block in desk.blocks("watch:watched"))


def test_report_matches_what_managing_the_same_work_costs(start, provider, hotset):
    rows = {}
    for watch in (True, False):
        provider.reset()
        desk = start(watch=watch, budget=24_000)
        desk.begin("same").fill(25)
        rows[watch] = desk.api("conversations")[1]["conversations"][0]
        if watch:
            assert rows[watch]["tokens_without"] == sum(p.tokens for p in provider.prompts)
    watched, managed = rows[True], rows[False]

    assert watched["estimated"] == watched["requests"] == 25
    assert watched["tokens_sent"] == pytest.approx(managed["tokens_sent"], rel=0.05)
    assert (
        watched["rewrites"] == pytest.approx(managed["rewrites"], rel=0.2) and managed["rewrites"]
    )
    assert watched["cost"] == pytest.approx(managed["cost"], rel=0.05)
    assert "would have had" in hotset("show", "watch:same")
