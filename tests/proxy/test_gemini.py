"""Gemini's own API, with its thought signatures."""

import pytest

from tests.providers import Call, Reply
from tests.proxy.scene import BUDGET, RECALL, streamed_and_not


@streamed_and_not
def test_budget_holds_and_an_evicted_result_comes_back(begin, stream):
    scene = begin("gemini", stream=stream)
    gone = scene.evicted()

    assert scene.outputs[gone.id] in scene.recall(ref=scene.ref(gone))
    scene.fill(2)
    assert (
        max(prompt.tokens for prompt in scene.prompts if prompt.parts[-1].name != RECALL) <= BUDGET
    )


@streamed_and_not
@pytest.mark.parametrize("order", [1, -1])
def test_signature_on_a_hidden_call_goes_back_with_the_clients_results(begin, stream, order):
    scene = begin("gemini", stream=stream)
    recall, own = Call(RECALL, {"grep": "x"}), Call("Bash", {"command": "ls"})
    first = Reply("Let me look.", "Hmm.", [Call(RECALL, {"grep": "y"})])

    answer = scene.ask(first, Reply("Let me look.", calls=[recall, own][::order]))
    before = scene.seen
    scene.give(own, "a.py")
    scene.pause()

    assert (answer.text, answer.calls) == ("Let me look.", [own])
    assert scene.seen.results.keys() >= {recall.id, own.id}
    assert scene.seen.results.keys() > before.results.keys()
