"""The callback, in a real LiteLLM proxy."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import openai
import pytest

from hotset import Window
from tests.full.integrations.gateway import DEPLOYED, MASTER_KEY, Gateway
from tests.full.integrations.story import BUDGET, RECALL, Overwriter, Read, Story, among
from tests.providers import Agent, Call, Failure, Refused, Reply, StreamError, request, until

NATIVE = [
    ("messages", "steady"),
    ("messages", "newest"),
    ("chat", "chatty"),
    ("responses", "clever"),
]
TRANSLATED = [
    ("chat", "steady"),
    ("chat", "newest"),
    ("messages", "chatty"),
    ("messages", "clever"),
    ("responses", "newest"),
]
streamed_and_not = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


@pytest.fixture(scope="module")
def gateway(mock, tmp_path_factory):
    with Gateway(mock.url, tmp_path_factory.mktemp("litellm")) as gateway:
        yield gateway


def read(call):
    return Read(**call.arguments)


@streamed_and_not
@pytest.mark.parametrize("api, model", NATIVE + TRANSLATED)
def test_budget_holds_and_a_recall_is_answered_unseen(provider, gateway, api, model, stream):
    provider.script = story = Story(f"{api}_{model}_{stream}")
    agent = gateway.agent(api, model, stream=stream)

    answer = agent.run(story.task, read)
    recalling = provider.last
    agent.say("Thanks.").send()

    story.check()
    assert answer.text == "Done."
    assert RECALL not in json.dumps([agent.history, answer.events])
    assert provider.last.results["call_recall"] == story.recalled
    if provider.last.tokens < recalling.tokens:
        assert recalling.tokens > BUDGET * 0.8, "only a full window is rewritten"
    else:
        assert provider.last.extends(recalling)
        thought = f"Thought {story.reads + 2}."
        assert model == "chatty" or thought in provider.last.texts("thinking")
    assert recalling.body.keys() == story.prompts[0].body.keys()


@pytest.mark.parametrize("api, model", NATIVE)
def test_the_model_reads_what_it_would_through_the_proxy(provider, gateway, proxy, api, model):
    name = f"same_{api}_{model}"
    provider.script = proxied = Story(name, padding=900)
    Agent(proxy.url, api, model=DEPLOYED[model].partition("/")[2]).run(proxied.task, read)
    provider.script = adapted = Story(name, padding=900)
    gateway.agent(api, model).run(adapted.task, read)

    assert adapted.shown() == proxied.shown()
    assert adapted.recalled == proxied.recalled == Read(adapted.wanted)


@streamed_and_not
@pytest.mark.parametrize("api, model", NATIVE[1:])
def test_a_recall_beside_the_clients_own_call_is_held_for_it(provider, gateway, api, model, stream):
    own, recall = Call("Read", {"file_path": "a.py"}), Call(RECALL, {"grep": "needle"})
    provider.queue(Reply(thinking="Both.", calls=[recall, own]))
    agent = gateway.agent(api, model, stream=stream).say(f"Find the needle, {api} {stream}.")

    assert agent.send().calls == [own]
    agent.give(own, "text").send()

    assert provider.last.results[own.id] == "text"
    assert "Find the needle" in provider.last.results[recall.id]


@streamed_and_not
@pytest.mark.parametrize("api, model", NATIVE[1:] + TRANSLATED[1:3])
def test_an_overwrite_of_a_file_that_has_left_is_refused_unseen(
    provider, gateway, api, model, stream
):
    provider.script = story = Overwriter(f"{api}_{model}_{stream}")
    ran = []

    def run(call):
        ran.append(call.arguments.get("content", call.name))
        return read(call) if call.name == "Read" else "Written."

    answer = gateway.agent(api, model, stream=stream).run(story.task, run)

    story.check()
    assert answer.text == "Done." and set(ran) == {"Read", story.INFORMED}


def test_conversations_at_once_stay_apart_though_their_ids_are_the_same(provider, gateway):
    stories = [Story(name) for name in ("lexer", "cache", "queue")]
    provider.script = among(stories)

    def run(story):
        gateway.agent("chat", "chatty", {"x-litellm-call-id": "same"}).run(story.task, read)

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, stories))

    for story in stories:
        story.check()


@pytest.mark.parametrize("api, model", NATIVE[1:])
def test_text_streams_live(provider, gateway, api, model):
    seen = Event()
    provider.queue(Reply("First words, and then the rest.", stall=seen))

    def on_event(event):
        if "First" in json.dumps(event):
            seen.set()

    answer = gateway.agent(api, model).say("Speak.").send(on_event)

    assert answer.text == "First words, and then the rest."


@streamed_and_not
@pytest.mark.parametrize("guardrail", ["early", "mask"], ids=["listed before", "listed after"])
def test_guardrails_see_the_hidden_rounds(provider, gateway, stream, guardrail):
    recall = Call(RECALL, {"grep": "password"})
    provider.queue(Reply(calls=[recall]), Reply("swordfish" + " is all that I know of it, sorry"))
    agent = gateway.agent("chat", "chatty", stream=stream, extra={"guardrails": [guardrail]})

    answer = agent.say(f"The password is swordfish, {stream} {guardrail}.").send()

    assert "The password is [masked]" in provider.last.results[recall.id]
    assert "swordfish" not in provider.last.text
    assert answer.text.startswith("[masked]")


@streamed_and_not
def test_each_round_is_charged_to_the_callers_key(provider, gateway, stream):
    user = f"payer-{stream}"
    provider.queue(Reply(calls=[Call(RECALL, {"query": "pay"})]), Reply("Paid."))
    gateway.agent("chat", "chatty", stream=stream, extra={"user": user}).say(f"Pay, {user}.").send()

    until(lambda: len(gateway.spent(user)) >= 2)
    rows = gateway.spent(user)

    assert sorted(row["prompt_tokens"] for row in rows) == [p.tokens for p in provider.prompts]
    assert rows[0]["key"] and rows[0]["key"] == rows[1]["key"]
    assert all(row["response_cost"] > 0 for row in rows)


@streamed_and_not
def test_an_error_in_a_later_round_reaches_the_client(provider, gateway, stream):
    provider.queue(Reply(calls=[Call(RECALL, {"query": "x"})]), Failure(429, "Slow down."))

    with pytest.raises((Refused, StreamError), match="Slow down"):
        gateway.agent("chat", "chatty", stream=stream).say(f"Fail, {stream}.").send()


@pytest.mark.parametrize("api, model", NATIVE[1:])
def test_a_stream_that_breaks_off_ends_in_an_error(provider, gateway, api, model):
    provider.queue(Reply("First words, and then the rest.", cut=True))

    with pytest.raises((Refused, StreamError)):
        gateway.agent(api, model).say("Speak until you are cut off.").send()


@streamed_and_not
def test_a_stored_response_that_recalled_can_be_continued(provider, gateway, stream):
    client = openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=MASTER_KEY, max_retries=0)
    tools = [{"type": "function", "name": "Read", "parameters": {"type": "object"}}]
    provider.queue(Reply(calls=[Call(RECALL, {"query": "x"})]), Reply("One."), Reply("Two."))

    first = client.responses.create(
        model="clever", input=f"Go, {stream}.", tools=tools, stream=stream
    )
    first = list(first)[-1].response if stream else first
    second = client.responses.create(model="clever", input="On.", previous_response_id=first.id)

    assert (first.output_text, second.output_text) == ("One.", "Two.")
    assert "One." in provider.last.text


def test_a_request_without_tools_goes_out_as_it_came(provider, gateway):
    gateway.agent("chat", "chatty", tools={}).say("Name this chat.").send()

    assert not provider.last.tools
    assert provider.last.texts("user") == ["Name this chat."]


def test_a_request_that_hotset_cannot_read_gets_litellms_own_answer(provider, gateway):
    body = json.dumps(
        {"model": "chatty", "messages": [{"role": "tool", "content": "private"}, {"content": "x"}]}
    )
    headers = {"authorization": f"Bearer {MASTER_KEY}", "content-type": "application/json"}

    status, _, answer = request(f"{gateway.url}/v1/chat/completions", "POST", body, headers)

    provider.rejected.clear()
    assert status == 400 and b"hotset" not in answer
    assert "A request was left as it came: messages.1" in gateway.log


def test_the_ledger_is_in_the_store_and_no_key_is(provider, gateway):
    gateway.agent("messages", "steady", {"x-hotset-conversation": "named"}).say("Count.").send()

    conversations = Window(store=gateway.store).manager.store.conversations()

    assert any(c.id.endswith("/named") for c in conversations)
    stored = b"".join(file.read_bytes() for file in gateway.home.glob("hotset.db*"))
    assert MASTER_KEY.encode() not in stored


def test_watching_changes_nothing_and_fills_the_ledger(provider, tmp_path):
    with Gateway(provider.url, tmp_path, HOTSET_WATCH="true") as gateway:
        for stream in (True, False):
            provider.script = story = Story(f"watched_{stream}", recalls=False)
            assert (
                gateway.agent("chat", "chatty", stream=stream).run(story.task, read).text == "Done."
            )

            assert RECALL not in provider.last.tools
            assert list(provider.last.results.values()) == story.outputs()

    total = Window(store=gateway.store).stats()["total"]
    assert total["requests"] == len(provider.prompts)
    assert total["tokens_sent"] < total["tokens_without"]
