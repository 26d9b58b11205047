"""The vendors' SDKs over a window: wrapped clients, and streams through `call`."""

import json
import re

import anthropic
import openai
import pytest

from hotset import HotsetError, Window
from hotset.core.conversation.tools import RECALL_TOOL
from tests.loop.docs_code import documented
from tests.providers import APIS, Agent, Call, Failure, Provider, Reply, file_text

RECALLING = Reply("Looking. ", calls=[Call(RECALL_TOOL, {"grep": "needle"})])


@pytest.fixture(scope="module")
def serving():
    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(serving):
    serving.reset()
    yield serving
    assert not serving.rejected


def client_for(provider, api, *, blocking=True):
    if api == "messages":
        kind, url = anthropic.Anthropic if blocking else anthropic.AsyncAnthropic, provider.url
    else:
        kind, url = openai.OpenAI if blocking else openai.AsyncOpenAI, f"{provider.url}/v1"
    return kind(base_url=url, api_key="dummy", max_retries=0)


def resource(client, api):
    return client.chat.completions if api == "chat" else getattr(client, api)


def request_for(api, **options):
    agent = Agent("", api, stream=False).say("Find it.")
    agent.recite(Call("Read", {"file_path": "a.txt"}), "the needle is 7Q")
    return {key: value for key, value in agent.body().items() if key != "stream"} | options


def said(events):
    """The texts and the names of tools in the SDK's events, joined."""
    strings = r'"(?:text|content|name)": "([^"]*)"'
    parts = (event.to_json() for event in events if not hasattr(event, "response"))
    return "".join(re.findall(strings, "".join(parts)))


def assert_recalled_unseen(provider, seen):
    assert "Looking." in seen and "Found." in seen and RECALL_TOOL not in seen
    assert "1: the needle is 7Q" in provider.last.texts("result")[-1]


@pytest.mark.parametrize("api", APIS)
def test_call_streams_two_rounds_as_one_reply(provider, api):
    provider.queue(RECALLING, Reply("Found."))
    window, create = Window(), resource(client_for(provider, api), api).create

    with window.call(lambda body: create(**body), request_for(api, stream=True)) as stream:
        with pytest.raises(HotsetError, match="not whole yet"):
            _ = stream.reply
        events = list(stream)

    assert RECALL_TOOL not in json.dumps([e for e in events if "response" not in e])
    assert_recalled_unseen(provider, json.dumps(stream.reply))
    assert window.stats()["total"]["recalls"] == 1


@pytest.mark.parametrize("api", APIS)
async def test_async_clients_stream_through_acall_and_through_wrap(provider, api):
    provider.queue(RECALLING, Reply("Found."), RECALLING, Reply("Found."), Reply("Whole."))
    async with client_for(provider, api, blocking=False) as client:
        create, request = resource(client, api).create, request_for(api, stream=True)
        async with await Window().acall(lambda body: create(**body), request) as stream:
            assert [event async for event in stream]
        assert_recalled_unseen(provider, json.dumps(stream.reply))

        create = resource(Window().wrap(client), api).create
        assert_recalled_unseen(provider, said([event async for event in await create(**request)]))
        assert "Whole." in (await create(**request_for(api))).to_json()


@pytest.mark.parametrize("api", APIS)
def test_a_wrapped_client_gives_the_sdks_own_replies_and_streams(provider, api):
    provider.queue(Reply("Plain."), *[RECALLING, Reply("Found.")] * 2)
    client, window = client_for(provider, api), Window()
    own = type(resource(client, api).create(**request_for(api)))
    wrapped = resource(window.wrap(client), api)

    reply = wrapped.create(**request_for(api))
    assert type(reply) is own
    assert_recalled_unseen(provider, reply.to_json())

    assert_recalled_unseen(provider, said(wrapped.create(**request_for(api, stream=True))))
    assert window.stats()["total"]["tokens_sent"] > 0


def test_the_documented_tool_runner_holds_the_budget_and_reads_the_cache(provider):
    @anthropic.beta_tool
    def read(file_path: str) -> str:
        """Reads a file."""
        return file_text(file_path, 2_500)

    reads = [Reply(calls=[Call("read", {"file_path": f"{n}.py"})]) for n in range(7)]
    provider.queue(*reads, RECALLING, Reply("Found."))

    run_tools = documented("library.md", "run_tools")
    reply, total = run_tools(client_for(provider, "messages"), "Read them all.", [read])

    assert "".join(block.text for block in reply.content) == "Looking. Found."
    assert max(prompt.tokens for prompt in provider.prompts) <= 12_000
    assert total["tokens_sent"] > 0 and provider.prompts[2].usage.cache_read > 2_000


def test_the_documented_stream_prints_the_reply(provider, capsys):
    provider.queue(RECALLING, Reply("Found."))
    say = documented("library.md", "say")
    reply = say(Window(), client_for(provider, "messages"), request_for("messages"))
    assert (capsys.readouterr().out, reply["stop_reason"]) == ("Looking. Found.", "end_turn")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("first", [[], [RECALLING]])
def test_the_providers_errors_are_the_sdks_own_in_any_round(provider, stream, first):
    client, request = client_for(provider, "messages"), request_for("messages", stream=stream)
    provider.queue(*first, Failure(429), *first, Failure(429))
    with pytest.raises(anthropic.APIStatusError, match="rate_limit"):
        list(Window().wrap(client).messages.create(**request))
    with pytest.raises(anthropic.RateLimitError):
        list(Window().call(lambda body: client.messages.create(**body), request))


def test_a_stream_that_ends_early_or_is_none_raises():
    request = request_for("messages", stream=True)
    with pytest.raises(HotsetError, match="ended before the reply did"):
        list(Window().call(lambda body: iter([]), request))
    with pytest.raises(HotsetError, match="must return the events"):
        Window().call(lambda body: {"content": []}, request)


def test_wrap_passes_other_routes_and_names_what_it_cannot_take(provider):
    wrapped = Window().wrap(client_for(provider, "messages"))
    request = request_for("messages")
    assert wrapped.messages.count_tokens(model=request["model"], messages=request["messages"][:1])
    with pytest.raises(anthropic.BadRequestError, match="hotset: "):
        wrapped.messages.create(**request | {"messages": [7]})
    with pytest.raises(HotsetError, match="and not dict"):
        Window().wrap({})
