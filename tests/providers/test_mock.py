"""The mock is only worth something if it refuses, bills and streams as the real APIs do."""

import json

import pytest

from tests.providers import APIS, Agent, Call, Provider, Refused, Reply, file_text
from tests.providers.thinking import BETA, UNBOUND

MARK = {"cache_control": {"type": "ephemeral"}}


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


def converse(provider, api, rounds=3, **options):
    agent = Agent(provider.url, api, **options).say("Read the files.")
    for n in range(rounds):
        call = Call("Read", {"file_path": f"{n}.py"})
        provider.queue(Reply(f"Reading {n}.", f"Thought {n}.", [call]))
        assert agent.send().calls == [call]
        agent.give(call, file_text(n, 1_500))
    return agent


def refusal(agent):
    with pytest.raises(Refused) as caught:
        agent.send()
    assert caught.value.status in (400, 404)
    return json.loads(caught.value.body)["error"]["message"]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("api", APIS)
def test_growing_conversation_is_read_from_the_cache_until_it_expires(provider, api, stream):
    agent = converse(provider, api, stream=stream)
    earlier = provider.last

    assert agent.fork().send().prompt_tokens == provider.last.tokens
    assert provider.last.usage.cache_read == earlier.tokens
    provider.advance(2_000)
    agent.send()
    assert provider.last.usage.cache_read == 0


@pytest.mark.parametrize("half", [-1, -2])
@pytest.mark.parametrize("api", APIS)
def test_half_a_tool_pair_is_refused(provider, api, half):
    agent = converse(provider, api)
    del agent.history[half]
    assert "tool" in refusal(agent.say("Go on."))


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda h: h[2]["content"].insert(0, {"type": "text", "text": "Note"}), "come first"),
        (lambda h: h[1]["content"][1].update(text=" "), "non-whitespace"),
        (lambda h: h[1]["content"][0].update(thinking="Edited."), "Invalid `signature`"),
        (lambda h: h[1]["content"][0].update(MARK), "cache_control"),
        (lambda h: [h[n]["content"][0].update(MARK) for n in (0, 2, 4)], "maximum of 4"),
        (lambda h: h[2]["content"][0].update(content="", is_error=True), "is_error"),
        (lambda h: h.insert(1, {"role": "system", "content": "Note"}), "Unexpected role"),
        (lambda h: h.append({"role": "assistant", "content": h[0]["content"]}), "end with a user"),
        (lambda h: h.extend(h[1:3]), "must be unique"),
    ],
)
def test_damaged_messages_history_is_refused(provider, spoil, complaint):
    agent = converse(provider, "messages")
    spoil(agent.history)
    assert complaint in refusal(agent)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda h: h.pop(2), "without its following item"),
        (lambda h: h.pop(1), "required 'reasoning' item"),
        (lambda h: h[1].update(encrypted_content="abcd"), "could not be verified"),
        (lambda h: h[1].pop("encrypted_content"), "not found"),
        (lambda h: h[0]["content"][0].update(type="text"), "Invalid value"),
    ],
)
def test_damaged_responses_history_is_refused(provider, spoil, complaint):
    agent = converse(provider, "responses")
    spoil(agent.history)
    assert complaint in refusal(agent)


def test_edit_spoils_only_the_thinking_after_it(provider):
    agent = converse(provider, "messages", model="claude-opus-5-6")
    agent.history[2]["content"][0]["content"] = "A stub."
    assert UNBOUND in refusal(agent)

    binding = {"prefix_mismatch_behavior": "drop_block"}
    agent.extra["thinking"] = {"type": "adaptive", "block_binding": binding}
    assert "block_binding" in refusal(agent)

    agent.headers["anthropic-beta"] = BETA
    provider.queue(Reply("Done.", "Afterwards."))
    assert len(agent.send().whole["input_transformations"]) == 2
    agent.say("Thanks.").send()
    assert provider.last.texts("thinking") == ["Thought 0.", "Afterwards."]


@pytest.mark.parametrize(("omitted", "accepted"), [(1, True), (3, False), (5, True)])
def test_thinking_may_be_omitted_at_either_end_but_not_between(provider, omitted, accepted):
    agent = converse(provider, "messages", model="claude-opus-5-6")
    del agent.history[omitted]["content"][0]
    assert agent.send().text == "ok" if accepted else UNBOUND in refusal(agent)


def test_unchanged_head_is_not_read_when_no_mark_is_within_reach(provider):
    agent = converse(provider, "messages")
    for n in range(12):
        agent.recite(Call("Bash", {"command": f"echo {n}"}), "done")
    agent.send()
    assert provider.last.usage.cache_read == 0
