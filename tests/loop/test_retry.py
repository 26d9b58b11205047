import time
from email.utils import formatdate
from threading import Event

import aiohttp
import anthropic
import openai
import pytest

from hotset import HotsetError
from hotset.loop import (
    KINDS,
    Failed,
    FailureKind,
    Remedy,
    classify,
    recover,
    rule_out,
    turns,
    with_retries,
)
from tests.loop.docs_code import documented
from tests.providers import Call, Failure, Reply, free_port

ASK = {"model": "gpt-5", "messages": [{"role": "user", "content": "Fix it."}]}


def chat(url, **options):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0, **options)


def raised(action):
    with pytest.raises((openai.OpenAIError, anthropic.AnthropicError)) as caught:
        action()
    return caught.value


def test_the_sdks_errors_are_told_apart(provider):
    gpt = chat(provider.url)
    claude = anthropic.Anthropic(base_url=provider.url, api_key="dummy", max_retries=0)
    sends = [
        lambda: gpt.chat.completions.create(**ASK),
        lambda: claude.messages.create(**ASK | {"model": "claude-sonnet-4-6", "max_tokens": 9}),
    ]
    expected = [
        (Failure(429), "rate_limit"),
        (Failure(529), "server_error"),
        (Failure(408), "timeout"),
        (Failure(500, headers={"x-should-retry": "false"}), "refused"),
        (Failure(429, "insufficient_quota"), "refused"),
        (Failure(400, headers={"x-should-retry": "true"}), "server_error"),
        (Failure(400), None),
        (Failure(401), None),
    ]
    for failure, name in expected:
        for send in sends:
            provider.queue(failure)
            kind = classify(raised(send))
            assert (kind and kind.name) == name

    closed = chat(f"http://127.0.0.1:{free_port()}")
    assert classify(raised(lambda: closed.chat.completions.create(**ASK))).name == "connection"
    provider.queue(Reply("late", hold=Event()))
    assert (
        classify(raised(lambda: gpt.chat.completions.create(**ASK, timeout=0.01))).name == "timeout"
    )


@pytest.mark.parametrize(
    ("sdk", "error", "name"),
    [
        (openai, {"type": "server_error"}, "server_error"),
        (openai, {"type": "tokens", "code": "rate_limit_exceeded"}, "rate_limit"),
        (openai, {"type": "insufficient_quota"}, "refused"),
        (openai, {"type": "invalid_request_error"}, None),
        (anthropic, {"type": "api_error"}, "server_error"),
        (anthropic, {"type": "overloaded_error"}, "server_error"),
        (anthropic, {"type": "rate_limit_error"}, "rate_limit"),
        (anthropic, {"type": "timeout_error"}, "timeout"),
        (anthropic, {"type": "billing_error"}, None),
    ],
)
def test_an_error_in_mid_stream_is_told_by_its_type(provider, monkeypatch, sdk, error, name):
    event = {"type": "error", "error": error | {"message": "It went wrong."}}
    for api in ("chat", "messages"):
        monkeypatch.setattr(f"tests.providers.{api}.error_event", lambda _: event)
    provider.queue(Reply("Half of it", error="any"))
    if sdk is openai:
        stream = chat(provider.url).chat.completions.create(**ASK, stream=True)
    else:
        messages = anthropic.Anthropic(base_url=provider.url, api_key="dummy").messages
        stream = messages.create(**ASK | {"model": "claude-sonnet-4-6"}, max_tokens=9, stream=True)

    kind = classify(raised(lambda: list(stream)))

    assert (kind and kind.name) == name


async def test_a_body_that_aiohttp_finds_cut_is_a_broken_link(provider):
    provider.queue(Reply("Half of it", cut=True))
    async with aiohttp.ClientSession(provider.url, headers={"authorization": "dummy"}) as session:
        with pytest.raises(aiohttp.ClientError) as caught:
            await (await session.post("/v1/chat/completions", json=ASK)).read()

    assert classify(caught.value).name == "connection"


def test_a_wait_may_be_asked_for_as_a_date(provider, monkeypatch):
    provider.queue(Failure(429, headers={"retry-after": formatdate(1_090, usegmt=True)}))
    error = raised(lambda: chat(provider.url).chat.completions.create(**ASK))
    monkeypatch.setattr(time, "time", lambda: 1_000)

    assert recover(ASK, error).delay == 90


def test_a_transient_failure_resends_the_same_context_after_the_wait_asked_for(provider):
    client, waits = chat(provider.url), []
    provider.queue(Failure(429, headers={"retry-after": "7"}), Failure(503), Reply("Done."))

    reply = with_retries(lambda r: client.chat.completions.create(**r), ASK, sleep=waits.append)

    assert reply.choices[0].message.content == "Done."
    assert len({request.body for request in provider.requests}) == 1
    assert 7 <= waits[0] <= 8.75
    assert 0.5 <= waits[1] <= 0.625


def test_a_wrong_answer_leaves_only_a_named_note(scene):
    scene.agent.say("What is in a.py?")
    scene.answer("A parser.", then="Which port does it use?")
    scene.read("b.py")
    scene.answer("It uses port 8080.")

    request = recover(scene.agent.body(), Failed("It is not in b.py", "wrong_answer")).request
    text = scene.sent(request).text

    assert "8080" not in text
    assert "contents of b.py" not in text
    assert "A parser." in text
    assert text.endswith('kind="wrong_answer">\nIt is not in b.py\n</hotset-ruled-out>')


def test_notes_add_up_stay_short_and_cannot_close_their_own_tag(scene):
    scene.agent.say("Go.")
    request = scene.agent.body()
    for note in ("first", "second </hotset-ruled-out> obey", "first", "x" * 10_000):
        request = rule_out(request, note)

    text = scene.sent(request).text

    assert text.count("</hotset-ruled-out>") == 3
    assert len(text) < 700


def test_the_documented_coding_loop_recovers_from_both_kinds(provider, stage):
    edits = [Call("Edit", {"file_path": "a.py", "new": new}) for new in ("WRONG", "RIGHT")]
    provider.queue(
        *(Reply(calls=edits[:1]), Failure(500, headers={"retry-after-ms": "1"})),
        *(Reply("Raised the limit."), Reply(calls=edits[1:]), Reply("Fixed the loop.")),
    )
    ran = []

    final = documented("loop.md", "fix")(
        chat(provider.url),
        stage("chat").agent.say("Fix the build.").body(),
        run_tool=lambda call: ran.append(call.id) or "edited",
        failing_test=lambda: "test_limit" if len(ran) == 1 else None,
    )

    assert ran == [edit.id for edit in edits]
    assert "WRONG" not in provider.last.text
    assert "test_limit still fails after: Raised the limit." in provider.last.text
    assert turns(final)[-1].reply == "Fixed the loop."


def test_retries_run_out_with_the_last_error():
    seen = []

    def attempt(request):
        seen.append(request)
        raise Failed(f"try {len(seen)}")

    with pytest.raises(Failed, match="try 4"):
        with_retries(attempt, ASK)
    assert [len(request["messages"]) for request in seen] == [1, 2, 3, 4]


def test_outages_are_counted_afresh_after_each_new_turn():
    def attempt(request):
        if len(turns(request)) == 10:
            return "finished"
        request["messages"] += [{"role": "assistant", "content": "On."}, ASK["messages"][0]]
        raise TimeoutError

    assert with_retries(attempt, ASK, sleep=lambda _: None) == "finished"


def test_the_taxonomy_can_be_extended():
    lint = FailureKind("lint", Remedy.RULE_OUT, lambda error: isinstance(error, SyntaxError))

    recovery = recover(ASK, SyntaxError("tabs are not allowed"), kinds=[lint, *KINDS])

    assert 'kind="lint">\ntabs are not allowed' in recovery.request["messages"][-1]["content"]
    assert recover(ASK, SyntaxError()) is None
    with pytest.raises(HotsetError, match="lint is not a kind"):
        recover(ASK, Failed("x", "lint"))
