"""Streams stay live, and the provider's failures reach the client as they are."""

import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.providers import (
    APIS,
    Agent,
    Call,
    Failure,
    Refused,
    Reply,
    StreamError,
    free_port,
    until,
)
from tests.proxy.scene import RECALL, every_api, streamed_and_not

FIRST_WORDS = "Early words, and much later the rest."


def release_on_first_words(gate):
    def watch(event):
        if "Early" in json.dumps(event):
            gate.set()

    return watch


@pytest.mark.parametrize("after_recall", [False, True])
@every_api
def test_first_chunk_arrives_while_the_provider_waits(begin, api, after_recall):
    scene, gate = begin(api), threading.Event()
    ref = scene.ref(scene.evicted())
    hidden = [Reply(calls=[Call(RECALL, {"ref": ref})])] if after_recall else []

    answer = scene.ask(
        *hidden, Reply(FIRST_WORDS, stall=gate), on_event=release_on_first_words(gate)
    )

    assert answer.text == FIRST_WORDS


def test_pings_cover_a_slow_recall_round(begin, provider):
    gates = {api: threading.Event() for api in APIS}

    def model(prompt):
        if prompt.results:
            return Reply("Found it.", hold=gates[prompt.api])
        return Reply(FIRST_WORDS, calls=[Call(RECALL, {"grep": "failing"})])

    def listen(agent):
        spoken = threading.Event()

        def watch(event):
            if spoken.is_set() and event in (None, {"type": "ping"}):
                gates[agent.api].set()
            release_on_first_words(spoken)(event)

        return agent.send(watch).text

    provider.script = model
    with ThreadPoolExecutor() as pool:
        texts = list(pool.map(listen, [begin(api).agent for api in APIS]))

    assert all(text.endswith("Found it.") for text in texts)


@pytest.mark.parametrize("status", [429, 529])
@streamed_and_not
@every_api
def test_error_status_body_and_retry_headers_pass(begin, provider, api, stream, status):
    headers = {
        "retry-after": "17",
        "x-should-retry": "true",
        "anthropic-ratelimit-unified-status": "rejected",
        "x-ratelimit-remaining-tokens": "0",
    }
    with pytest.raises(Refused) as caught:
        begin(api, stream=stream).ask(Failure(status, "Slow down.", headers))

    assert caught.value.status == status
    assert json.loads(caught.value.body)["error"]["message"] == "Slow down."
    assert {name: caught.value.headers[name] for name in headers} == headers
    assert len(provider.prompts) == 1


@streamed_and_not
@every_api
def test_rate_limit_headers_of_a_good_reply_pass(begin, api, stream):
    answer = begin(api, stream=stream).ask(Reply("Hi.", headers={"x-ratelimit-limit-tokens": "9"}))

    assert answer.headers["x-ratelimit-limit-tokens"] == "9"
    assert answer.headers["request-id"].startswith("req_")


@every_api
def test_error_event_in_a_stream_passes(begin, api):
    with pytest.raises(StreamError, match="Overloaded") as caught:
        begin(api).ask(Reply(FIRST_WORDS, error="Overloaded"))

    assert "Early" in json.dumps(caught.value.events)


@every_api
def test_provider_that_dies_in_mid_stream_gives_an_error_event(begin, api):
    scene = begin(api)
    with pytest.raises(StreamError):
        scene.ask(Reply(FIRST_WORDS, cut=True))

    assert scene.ask(Reply("Back again.")).text == "Back again."


@every_api
def test_provider_that_dies_in_mid_body_gives_no_200(begin, api):
    with pytest.raises((Refused, http.client.IncompleteRead)):
        begin(api, stream=False).ask(Reply(FIRST_WORDS, cut=True))


@streamed_and_not
@every_api
def test_failure_in_a_recall_round_reaches_the_client_and_a_retry_works(begin, api, stream):
    scene = begin(api, stream=stream)
    gone = scene.evicted()
    ref = scene.ref(gone)
    with pytest.raises(StreamError if stream else Refused, match=r"Slow down\."):
        scene.ask(Reply(calls=[Call(RECALL, {"ref": ref})]), Failure(429, "Slow down."))

    assert scene.outputs[gone.id] in scene.recall(ref=ref)


@every_api
def test_client_that_hangs_up_frees_the_provider(begin, provider, api):
    provider.queue(Reply(FIRST_WORDS, stall=threading.Event()))
    with begin(api).agent.open() as response:
        response.readline()

    until(lambda: not provider.active)


def test_unreachable_provider_gives_a_502(own_proxy):
    proxy = own_proxy(upstream=f"http://127.0.0.1:{free_port()}")
    for api in APIS:
        with pytest.raises(Refused) as caught:
            Agent(proxy.url, api).say("Hello").send()
        assert caught.value.status == 502
        assert json.loads(caught.value.body)["error"]["message"]
