"""When a provider refuses what hotset sent, the client still gets its answer."""

import asyncio
import json
import os
import socket

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request
from yarl import URL

from hotset.proxy.upstream import Upstream
from tests.engine.test_attachments import png
from tests.providers import Refused
from tests.providers.prompt import require
from tests.proxy.scene import BUDGET, RECALL, every_api


def refused(provider):
    """How many requests the provider has refused since this was last asked."""
    count = len(provider.rejected)
    provider.rejected.clear()
    return count


def test_optional_field_is_given_up_first_and_for_good(begin, provider, proxy):
    provider.rule = lambda p: require("stream_options" not in p.body, "Unrecognized argument")
    for attempt in range(2):
        scene = begin("chat", model="gpt-5.5-on-old-azure", extra={"stream_options": None})
        body = scene.agent.body
        scene.agent.body = lambda body=body: {k: v for k, v in body().items() if v is not None}
        scene.fill(2)

        assert refused(provider) == 1 - attempt and RECALL in scene.seen.tools
    assert proxy.log.count("gpt-5.5-on-old-azure") == 1


@every_api
def test_history_that_must_stay_whole_gets_stubs_in_place(begin, provider, api):
    scene = begin(api, model=f"keeps-calls-{api}")
    provider.rule = lambda p: require(p.calls.keys() >= scene.outputs.keys(), "A call is missing")
    for n in range(9):
        scene.step("Edit", {"file_path": "a.py", "new": f"line {n} " * 60}, "Saved.")
        scene.read()
    scene.pause()

    assert refused(provider) == 1 + (api == "messages")  # It tries without its cache marks first.
    assert scene.seen.refs and max(prompt.tokens for prompt in scene.prompts) <= BUDGET


def test_clients_own_request_goes_out_when_nothing_else_is_accepted(begin, provider, proxy):
    provider.rule = lambda prompt: require(RECALL not in prompt.tools, "Unknown tool")
    scene = begin("chat", model="takes-no-tool")
    calls = scene.fill()
    sent = scene.agent.body()
    sent["messages"] = list(sent["messages"])
    scene.pause()

    assert refused(provider) == 1 and all(map(scene.is_whole, calls))
    assert scene.seen.body == sent
    assert proxy.log.count("takes-no-tool") == 1


@every_api
def test_clients_own_error_reaches_it_and_changes_nothing(begin, provider, api):
    scene = begin(api)
    scene.evicted()
    scene.pause()
    before = scene.seen
    provider.rule = lambda prompt: require(False, "That is not allowed.")
    with pytest.raises(Refused) as raised:
        scene.ask()
    provider.rule = None
    scene.ask()

    assert raised.value.status == 400 and b"That is not allowed." in raised.value.body
    assert refused(provider) <= 4 and scene.seen.extends(before)


@pytest.mark.parametrize("words", ["max_tokens: too large", "Your credit balance is too low"])
def test_error_that_is_plainly_the_clients_is_not_tried_again(begin, provider, words):
    provider.rule = lambda prompt: require(False, words)
    with pytest.raises(Refused):
        begin().ask()

    assert refused(provider) == 1


def test_full_list_of_tools_gets_no_other_and_nothing_is_evicted(begin):
    scene = begin("chat", tools={f"tool_{n}": [] for n in range(128)})
    calls = scene.fill(4)
    scene.pause()

    assert len(scene.seen.tools) == 128 and all(map(scene.is_whole, calls))


@pytest.mark.parametrize(
    "words", ["This model's maximum context length is 7000 tokens.", "Input is too long."]
)
def test_window_is_learned_from_a_refusal(begin, provider, words):
    provider.rule = lambda prompt: require(prompt.tokens <= 7_000, words)
    scene = begin("chat", model=f"small-{len(words)}")
    scene.fill(10)

    assert 1 <= refused(provider) <= 2 and scene.seen.refs


@pytest.mark.parametrize("entry", [{"max_model_len": 7_000}, {"meta": {"n_ctx": 7_000}}])
def test_window_is_learned_from_the_list_of_models(begin, provider, entry):
    model = f"listed-{len(str(entry))}"
    provider.listed = [{"id": "other", "max_model_len": 99_000}, {"id": model} | entry]
    scene = begin("chat", model=model)
    scene.fill(6)

    assert max(prompt.tokens for prompt in scene.prompts) <= 7_000
    assert [r.path for r in provider.requests if r.method == "GET"] == ["/v1/models"]


def test_oldest_images_leave_when_the_body_is_too_large(begin, provider):
    provider.rule = lambda p: require(len(json.dumps(p.body)) < 100_000, "<html>", status=413)
    scene = begin(model="claude-behind-nginx")
    for n in range(9):
        scene.step("Shot", {"n": n}, [png(600, 600 + n, padding=15_000)])
    scene.pause()

    assert 1 <= refused(provider) <= 2
    assert scene.seen.of("result")[-1].attachments and scene.seen.refs


@pytest.mark.parametrize(
    ("base", "path"),
    [
        ("/v1", "/v1/chat/completions"),
        ("/v1/account/gateway", "/v1/account/gateway/v1/chat/completions"),
        ("/v1beta/openai/", "/v1beta/openai/chat/completions"),
        ("/api/paas/v4", "/api/paas/v4/chat/completions"),
        (
            "/openai/deployments/d?api-version=1",
            "/openai/deployments/d/chat/completions?api-version=1",
        ),
    ],
)
async def test_base_url_may_name_its_own_version(base, path):
    upstream = Upstream(f"http://127.0.0.1:9{base}")
    url = upstream.url_for(make_mocked_request("POST", "/v1/chat/completions"))
    await upstream.close()

    assert url.raw_path_qs == path


async def test_connection_that_the_server_closes_when_it_is_reused_is_no_error(aiohttp_server):
    served = set()

    async def once_a_connection(request):
        if request.protocol in served:
            request.transport.close()
        served.add(request.protocol)
        return web.Response(body=await request.read())

    app = web.Application()
    app.router.add_post("/", once_a_connection)
    server, upstream = await aiohttp_server(app), Upstream(None)
    for body in (b"first", b"second"):
        async with await upstream.fetch("POST", server.make_url("/"), {}, body) as response:
            assert await response.read() == body
    await upstream.close()

    assert len(served) == 2


async def test_all_proxy_is_honoured_on_a_connection_that_is_kept_alive(
    aiohttp_server, monkeypatch
):
    release = asyncio.Event()

    async def web_proxy(request):
        response = web.StreamResponse(headers={"asked-for": request.host})
        await response.prepare(request)
        await release.wait()
        return response

    app = web.Application()
    app.router.add_get("/", web_proxy)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ALL_PROXY", str((await aiohttp_server(app)).make_url("")))
    upstream = Upstream(None)

    async with await upstream.fetch("GET", URL("http://provider.invalid/"), {}) as response:
        connected = response.connection.transport.get_extra_info("socket")
        assert connected.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert response.headers["asked-for"] == "provider.invalid"
        release.set()
    await upstream.close()
