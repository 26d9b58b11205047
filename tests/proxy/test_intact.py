"""What hotset does not manage goes through as it came."""

import gzip
import json
import sys

import pytest

from tests.providers import Call, Refused, Reply, file_text, request
from tests.proxy.scene import BUDGET, RECALL, every_api, streamed_and_not

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PNG = "iVBORw0KGgo" + "A" * 4_000
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
DOCUMENT = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "x"}}
ATTACHMENTS = {
    "messages": [IMAGE, DOCUMENT],
    "chat": [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}],
    "responses": [
        {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"},
        {"type": "input_file", "file_id": "file-1"},
    ],
}
STRANGE_BLOCKS = {
    "messages": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"q": "x"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
        {"type": "text", "text": "Cited.", "citations": [{"type": "web", "cited_text": "x"}]},
        {"type": "hologram", "depth": [1, 2.5, {"a": None}]},
    ],
    "responses": [
        {"type": "web_search_call", "id": "ws_1", "status": "completed"},
        {"type": "hologram", "id": "holo_1", "depth": [1, 2.5, {"a": None}]},
    ],
}
COUNT_ROUTES = {"messages": "/count_tokens", "responses": "/input_tokens"}


@pytest.mark.parametrize("thinking", ["Signed.", ""], ids=["signed", "empty"])
@streamed_and_not
@pytest.mark.parametrize("api", STRANGE_BLOCKS)
def test_thinking_server_tools_and_unknown_blocks_pass_intact(begin, api, stream, thinking):
    scene, blocks = begin(api, stream=stream), STRANGE_BLOCKS[api]
    answer = scene.ask(Reply("Done.", thinking, blocks=blocks, redacted=True))
    scene.agent.say("Go on.")
    scene.pause()

    assert answer.thinking == [thinking]
    assert answer.items[-1 - len(blocks) : -1] == blocks
    sent = [part.raw for part in scene.seen.parts]
    assert all(block in sent for block in blocks)
    assert len(scene.seen.of("thinking")) == (2 if api == "messages" else 1)


@streamed_and_not
@every_api
def test_lone_surrogates_pass_both_ways_and_through_a_recall(begin, api, stream):
    scene, broken = begin(api, stream=stream), "half an emoji: \ud83d, a separator: \u2028, \0"
    scene.agent.say(broken)
    call = scene.step("Bash", {"command": broken}, f"{file_text(1, 2_000)}\n{broken}")
    assert scene.ask(Reply(broken)).text == broken
    scene.agent.say("Go on.")
    scene.push_out(call)

    assert broken in scene.seen.texts("user")
    assert scene.outputs[call.id] in scene.recall(ref=scene.ref(call))


@every_api
def test_users_images_and_documents_stay_intact(begin, api):
    scene = begin(api)
    scene.agent.say(ATTACHMENTS[api])
    scene.fill()

    assert [item for part in scene.seen.parts for item in part.attachments] == ATTACHMENTS[api]


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_image_in_a_result_is_shown_fresh_and_comes_back_on_recall(begin, api):
    scene, image = begin(api), ATTACHMENTS[api][0]
    text = {"type": "text" if api == "messages" else "input_text", "text": file_text(1, 2_000)}
    call = scene.step("Bash", {"command": "screenshot"}, [text, image])
    scene.outputs[call.id] = text["text"]
    scene.push_out(call)
    scene.recall(ref=scene.ref(call))

    assert scene.prompts[1].of("result")[0].attachments == [image]
    assert scene.seen.of("result")[-1].attachments == [image]


def test_tool_reference_is_never_stubbed(begin):
    scene = begin()
    deferred = {"name": "Deploy", "input_schema": {"type": "object"}, "defer_loading": True}
    scene.agent.tools.append(deferred)
    reference = {"type": "tool_reference", "tool_name": "Deploy"}
    call = scene.step("ToolSearch", {"query": "deploy"}, [reference])
    scene.fill(16)

    assert [p.attachments for p in scene.seen.of("result") if p.id == call.id] == [[reference]]


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_repeated_call_ids_keep_their_own_results(begin, api):
    scene = begin(api)
    for n in range(10):
        call = Call("Read", {"file_path": f"{n}.py"}, id="call_0")
        scene.ask(Reply(calls=[call]))
        scene.give(call, file_text(n, 2_000))
    scene.pause()

    assert scene.seen.tokens <= BUDGET
    assert scene.seen.texts("result")[-1] == file_text(9, 2_000)
    reachable = "\n".join([scene.seen.text, *scene.recall_all()])
    assert all(file_text(n, 2_000) in reachable for n in range(10))


def test_repeated_call_ids_that_the_provider_refuses_give_its_own_error(begin, provider):
    scene = begin()
    for output in ("one", "two"):
        scene.agent.recite(Call("Bash", {"command": "ls"}, id="toolu_0"), output)

    with pytest.raises(Refused, match="ids must be unique"):
        scene.ask()
    assert "hotset_recall" not in provider.requests[-1].body.decode()
    provider.rejected.clear()


@every_api
def test_unknown_fields_headers_and_the_query_string_pass(begin, provider, api):
    extra = {"future_option": {"big": 2**70, "small": 1e-7}, "metadata": {"user_id": "u"}}
    headers = {"anthropic-beta": "tool-search-2026-01-01", "x-session-id": "abc"}
    agent = begin(api, extra=extra, headers=headers).agent
    request(f"{agent.endpoint}?beta=true", "POST", json.dumps(agent.body()), agent.headers)

    assert provider.requests[-1].path == f"{agent.client.path}?beta=true"
    assert provider.last.body.items() >= extra.items()
    assert all(provider.last.headers[name] == value for name, value in agent.headers.items())


def test_headers_past_aiohttps_own_limit_pass_both_ways(begin, provider):
    long = "a" * 20_000
    scene = begin("chat", headers={"authorization": f"Bearer {long}"})

    assert scene.ask(Reply("Hi.", headers={"set-cookie": long})).headers["set-cookie"] == long
    assert provider.last.headers["authorization"].endswith(long)


@pytest.mark.parametrize(("encoding", "codec"), [("gzip", gzip), ("zstd", zstd)])
def test_compressed_request_is_managed(begin, provider, encoding, codec):
    agent = begin("responses", headers={"content-encoding": encoding}).agent
    with agent.open(codec.compress(json.dumps(agent.body()).encode())) as response:
        assert agent.receive(response).text == "ok"

    assert RECALL in provider.last.tools


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/v1/models?limit=5&after=a%2Fb", ""),
        ("POST", "/v1/embeddings", '{"input":  "not  respelled"}'),
        ("POST", "/v1/messages/batches", "not even JSON"),
        ("DELETE", "/v1/responses/resp_1", ""),
    ],
)
def test_other_routes_pass_through(proxy, provider, method, path, body):
    status, _, reply = request(proxy.url + path, method, body or None, {"x-api-key": "dummy"})

    assert status == 200
    assert json.loads(reply).items() >= {"method": method, "path": path, "body": body}.items()
    assert provider.requests[-1].headers["x-api-key"] == "dummy"


def test_websocket_is_refused_with_426_so_that_codex_posts_at_once(proxy):
    upgrade = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}

    assert request(f"{proxy.url}/v1/responses", headers=upgrade)[0] == 426


@streamed_and_not
@pytest.mark.parametrize("api", ["messages", "responses"])
def test_history_that_the_provider_holds_passes_through(begin, provider, api, stream):
    opening = {"thread": {"type": "create"}} if api == "messages" else {"store": True}
    scene = begin(api, stream=stream, extra=opening)
    call = Call("Read", {"file_path": "big.py"})
    earlier = scene.ask(Reply(calls=[call])).whole["id"]
    scene.agent.history.clear()
    body = scene.agent.give(call, file_text(1, 2 * BUDGET)).body()
    if api == "messages":
        del body["system"], body["tools"]
        body["thread"] = {"type": "continue", "previous_message_id": earlier}
    else:
        body["previous_response_id"] = earlier
    with scene.agent.open(json.dumps(body).encode()) as response:
        assert scene.agent.receive(response).text == "ok"

    assert json.loads(provider.requests[-1].body) == body
    assert RECALL not in provider.last.tools


def test_several_choices_reach_the_client(begin):
    agent = begin("chat", stream=False, extra={"n": 2}).agent
    with agent.open() as response:
        assert len(json.load(response)["choices"]) == 2


def count(agent):
    body = {k: v for k, v in agent.body().items() if k not in ("max_tokens", "stream")}
    route = agent.endpoint + COUNT_ROUTES[agent.api]
    status, _, reply = request(route, "POST", json.dumps(body), agent.headers)
    assert status == 200, reply
    return json.loads(reply)["input_tokens"]


@pytest.mark.parametrize("api", COUNT_ROUTES)
def test_count_is_of_what_would_really_be_sent(begin, api):
    scene = begin(api)
    for _ in range(10):
        counted = count(scene.agent)
        scene.read()
        assert counted == scene.seen.tokens <= BUDGET


@pytest.mark.parametrize("api", COUNT_ROUTES)
def test_count_decides_nothing_for_the_request_that_follows(begin, api):
    scene = begin(api)
    scene.fill(5)
    crowded = scene.agent.fork()
    crowded.system += file_text("rules", 6_000)
    assert count(crowded) <= BUDGET
    scene.pause()

    assert not scene.seen.refs
