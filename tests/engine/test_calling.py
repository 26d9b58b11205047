"""`Window.call` with a function of the builder's own."""

import pytest

from hotset import HotsetError, Window
from tests.engine.rig import Model
from tests.providers import Agent, Reply


def begun(stream):
    model = Model("chat")
    model.queued = [Reply("Hello there, my friend.")]

    def send(body):
        reply = model(body)
        events = model.rules.events(model.prompts[-1], reply)
        return (event for event in events if event != "[DONE]") if stream else reply

    return send, Agent("", "chat", stream=stream).say("Hi").body()


def test_stream_can_be_peeked_at_and_read_on():
    with Window().call(*begun(stream=True)) as stream:
        events = [next(stream)]
        for event in stream:
            events.append(event)
            break
        events += stream

    deltas = (choice["delta"] for event in events for choice in event["choices"])
    assert "".join(delta.get("content") or "" for delta in deltas) == "Hello there, my friend."
    assert stream.reply["choices"][0]["message"]["content"] == "Hello there, my friend."


@pytest.mark.parametrize("extra", [{}, {"n": 2}], ids=["managed", "untouched"])
async def test_function_of_the_wrong_kind_is_told_which_call_takes_it(extra):
    send, request = begun(stream=False)

    async def asend(body):
        return send(body)

    with pytest.raises(HotsetError, match=r"window\.acall"):
        Window().call(asend, request | extra)
    with pytest.raises(HotsetError, match=r"window\.call"):
        await Window().acall(send, request | extra)
