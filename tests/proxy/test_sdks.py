"""The vendors' own SDKs work through the proxy, with a recall in the middle of a reply."""

import anthropic
import openai
import pytest

from tests.providers import Call, Failure, Reply
from tests.proxy.scene import BINDING_MODEL, RECALL, every_api, streamed_and_not


def through_anthropic(url, body, stream):
    with anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0) as client:
        if stream:
            with client.messages.stream(**body) as events:
                message = events.get_final_message()
        else:
            message = client.messages.create(**body)
    return message.to_dict(warnings=False)


def through_chat(url, body, stream):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0) as client:
        if not stream:
            return client.chat.completions.create(**body).to_dict()
        usage = {"include_usage": True}
        with client.chat.completions.stream(**body, stream_options=usage) as events:
            return events.get_final_completion().to_dict(warnings=False)


def through_responses(url, body, stream):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0) as client:
        if not stream:
            return client.responses.create(**body).to_dict()
        with client.responses.stream(**body) as events:
            return events.get_final_response().to_dict(warnings=False)


SDKS = {"messages": through_anthropic, "chat": through_chat, "responses": through_responses}


def send_by_sdk(agent, stream):
    answer = agent.client.read(SDKS[agent.api](agent.url, agent.body(), stream))
    agent.client.echo(agent.history, answer.items)
    return answer


@streamed_and_not
@every_api
def test_sdk_gets_one_reply_and_its_echo_keeps_the_hidden_round(begin, provider, api, stream):
    scene = begin(api, stream=False, model=BINDING_MODEL if api == "messages" else None)
    gone = scene.evicted()
    recall = Call(RECALL, {"ref": scene.ref(gone), "lines": "1-10"})
    bash = Call("Bash", {"command": "ls"})
    provider.queue(Reply("Looking. ", "I need it.", [recall]), Reply("Found.", "Good.", [bash]))

    answer = send_by_sdk(scene.agent, stream)
    hidden = provider.last

    assert (answer.text.split(), answer.calls) == (["Looking.", "Found."], [bash])
    assert answer.prompt_tokens == hidden.tokens
    assert scene.outputs[gone.id].splitlines()[9] in hidden.results[recall.id]
    assert send_by_sdk(scene.agent.give(bash, "a.py"), stream).text == "ok"
    assert provider.last.extends(hidden)


@streamed_and_not
@every_api
def test_sdk_raises_its_own_error_for_a_rate_limit(begin, provider, api, stream):
    provider.queue(Failure(429, "Slow down."))

    with pytest.raises((anthropic.RateLimitError, openai.RateLimitError), match="Slow down"):
        send_by_sdk(begin(api, stream=False).agent, stream)
