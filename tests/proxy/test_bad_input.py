"""A bad request gets a quick error in its API's own shape, and harms nothing."""

import gzip
import json

import pytest

from tests.providers import Agent, request
from tests.proxy.scene import every_api

MAX_BODY = 128 * 2**20


def assert_error(api, exchange, status):
    got, headers, body = exchange
    assert got == status, body
    assert headers.get_content_type() == "application/json"
    error = json.loads(body)
    assert isinstance(error["error"]["message"], str) and isinstance(error["error"]["type"], str)
    if api == "messages":
        assert error["type"] == "error"
    else:
        assert error["error"].keys() >= {"param", "code"}
    return error["error"]["message"]


def post(agent, payload, **headers):
    return request(agent.endpoint, "POST", payload, agent.headers | headers)


def with_history(agent, history):
    return json.dumps(agent.body() | {"input" if agent.api == "responses" else "messages": history})


@pytest.mark.parametrize("payload", [b"", b'{"model": ', b"[]", b'"text"', b"\xff\xfe{}", b"{} {}"])
@every_api
def test_malformed_json_is_refused(begin, provider, api, payload):
    assert_error(api, post(begin(api).agent, payload), 400)
    assert not provider.requests


@pytest.mark.parametrize(
    "history",
    [
        7,
        {"role": "user"},
        [None],
        ["hello"],
        [{"role": ["user"], "content": "hello"}],
        [{"role": "user", "content": 7}],
        [{"role": "user", "content": [7]}],
        [{"role": "user", "content": [{"type": "text", "text": {"a": 1}}]}],
        [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": [], "content": 7}]}],
        [{"role": "assistant", "type": "function_call", "tool_calls": [{}], "content": [{}]}],
    ],
    ids=json.dumps,
)
@every_api
def test_body_of_the_wrong_shape_is_refused(begin, provider, api, history):
    agent = begin(api).agent

    assert_error(api, post(agent, with_history(agent, history)), 400)
    provider.rejected.clear()


@pytest.mark.parametrize("field", [{"model": {}}, {"tools": 7}, {"tools": [7]}], ids=json.dumps)
@every_api
def test_setting_of_the_wrong_type_is_refused(begin, provider, api, field):
    agent = begin(api).agent

    assert_error(api, post(agent, json.dumps(agent.body() | field)), 400)
    provider.rejected.clear()


def nested(agent, depth):
    """A valid request whose deepest value lies inside this many brackets."""
    inner = "[" * (depth - 1) + "]" * (depth - 1)
    return json.dumps(agent.body())[:-1] + f', "nest": {inner}}}'


@pytest.mark.parametrize("depth", [201, 100_000])
@every_api
def test_nesting_past_the_limit_is_refused(begin, provider, api, depth):
    agent = begin(api).agent

    assert "200" in assert_error(api, post(agent, nested(agent, depth)), 400)
    assert not provider.requests


@every_api
def test_nesting_at_the_limit_and_brackets_inside_text_are_accepted(begin, api):
    agent = begin(api).agent.say('\\"' + "[{" * 500)

    assert post(agent, nested(agent, 200))[0] == 200


@every_api
def test_body_declared_past_the_size_limit_is_refused_before_it_is_sent(begin, api):
    exchange = post(begin(api).agent, b"{", **{"content-length": str(MAX_BODY + 1)})

    assert "128" in assert_error(api, exchange, 413)


def test_body_that_inflates_past_the_size_limit_is_refused(begin):
    payload = gzip.compress(b" " * (MAX_BODY + 1), compresslevel=1)

    assert_error("messages", post(begin().agent, payload, **{"content-encoding": "gzip"}), 413)


@every_api
def test_bad_request_in_mid_conversation_harms_nothing(begin, provider, api):
    scene = begin(api)
    gone = scene.evicted()
    earlier = scene.seen
    assert post(scene.agent, json.dumps(scene.agent.body())[:-40])[0] == 400
    assert post(scene.agent, with_history(scene.agent, [*scene.agent.history, 7]))[0] == 400
    provider.rejected.clear()
    scene.pause()

    assert scene.seen.extends(earlier)
    assert scene.outputs[gone.id] in scene.recall(ref=scene.ref(gone))


def test_bad_requests_leave_no_row_in_the_ledger(own_proxy):
    proxy = own_proxy()
    post(Agent(proxy.url, "messages"), b"{")

    assert proxy.stats()["conversations"] == []
