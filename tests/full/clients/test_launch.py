"""`hotset run` finds each real client's own base URL and login, and changes nothing else."""

import asyncio
import json
import ssl
import subprocess

import pytest
from aiohttp import web

from tests.providers import PATIENCE, Provider


def answer(model):
    model.play(model.read("only"))


def shown(prompt):
    return [(part.kind, part.text) for part in prompt.parts if part.name != "hotset_recall"]


@pytest.mark.parametrize("place", ["user", "local", "flag"])
def test_claude_base_url_in_its_settings_beats_the_variable(sit, provider, place):
    desk, model = sit("claude")
    env = {"ANTHROPIC_BASE_URL": f"{provider.url}/{place}/", "ANTHROPIC_MODEL": "claude-opus-4-8"}
    text = json.dumps({"env": env})
    path = {"user": ".claude/settings.json", "local": "project/.claude/settings.local.json"}
    file = desk.write(path.get(place, "given.json"), text)
    answer(model)
    desk.ask("Read it.", hotset=[], args=["--settings", str(file)] * (place == "flag"))

    assert {request.path for request in provider.requests} == {f"/{place}/v1/messages?beta=true"}
    assert "hotset_recall" in provider.last.tools and provider.last.model == "claude-opus-4-8"
    assert file.read_text() == text


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_client_sends_what_it_would_have_and_the_recall_tool(sit, provider, client):
    desk, _ = sit(client)
    provider.script = None
    desk.ask("Hello.")
    desk.ask("Hello.", hotset=[])
    alone, managed = provider.prompts
    assert shown(managed) == shown(alone)
    assert set(managed.tools) == {*alone.tools, "hotset_recall"}
    assert client == "codex" or "ToolSearch" in managed.tools


def test_claude_subscription_keeps_its_token_and_its_hour_long_cache(sit, provider):
    desk, model = sit("claude")
    desk.subscribe()
    model.play(model.read_many("file", 16))
    desk.ask("Read the sources.", hotset=["--budget", "42000"])

    last = provider.last
    assert last.refs and last.headers["authorization"] == "Bearer dummy"
    assert "oauth-2025-04-20" in last.headers["anthropic-beta"]
    assert not any(prompt.usage.cache_write for prompt in provider.prompts)


def test_codex_subscription_posts_at_once_and_its_zstd_bodies_are_managed(sit, provider):
    desk, model = sit("codex")
    desk.subscribe(provider.url)
    answer(model)
    _, err = desk.ask("Read it.", hotset=[])

    asked = [(r.method, r.path) for r in provider.requests if r.path.endswith("/responses")]
    assert asked == [("POST", "/backend-api/codex/responses")] * 2
    assert "Reconnecting" not in err
    assert "hotset_recall" in provider.last.tools
    assert provider.last.headers["chatgpt-account-id"] == "dummy"


@pytest.mark.parametrize("place", ["profile", "override"])
def test_codex_base_url_from_a_profile_or_an_override_is_followed(sit, provider, place):
    desk, model = sit("codex")
    setting = f'model_providers.mock.base_url="{provider.url}/{place}"'
    desk.write(".codex/work.config.toml", setting)
    answer(model)
    desk.ask("Read it.", hotset=[], args=["-p", "work"] if place == "profile" else ["-c", setting])

    assert {request.path for request in provider.requests} == {f"/{place}/responses"}
    assert "hotset_recall" in provider.last.tools


def test_codex_ignores_a_projects_base_url_as_the_launcher_assumes(sit, provider):
    desk, model = sit("codex")
    desk.write(
        "project/.codex/config.toml", f'model_providers.mock.base_url="{provider.url}/project"'
    )
    with (desk.home / ".codex/config.toml").open("a") as config:
        config.write(f'[projects."{desk.project}"]\ntrust_level = "trusted"\n')
    answer(model)
    desk.ask("Read it.")
    assert {request.path for request in provider.requests} == {"/gateway/v1/responses"}


def test_two_clients_run_at_once_on_one_store(sit, provider):
    desk, _ = sit("claude")
    provider.script = None
    runs = [desk.start(*desk.headless(f"Task {n}."), hotset=[]) for n in range(2)]
    for run in runs:
        _, err = run.communicate(timeout=PATIENCE)
        assert err.startswith("hotset: 1 request sent") and len(err.splitlines()) == 2
    assert {row["title"] for row in desk.stats()["conversations"]} == {"Task 0.", "Task 1."}


def test_web_proxy_in_claudes_settings_is_kept_off_loopback(sit, provider):
    desk, model = sit("claude")
    with Provider() as web_proxy:
        env = {"HTTP_PROXY": web_proxy.url, "HTTPS_PROXY": web_proxy.url, "NO_PROXY": "intranet"}
        desk.write(".claude/settings.json", json.dumps({"env": env}))
        answer(model)
        desk.ask("Read it.", hotset=[])
    assert model.finished and not web_proxy.prompts


@pytest.mark.parametrize("trusted", [True, False])
def test_gateway_is_trusted_only_by_the_certificate_in_claudes_settings(sit, provider, trusted):
    desk, _ = sit("claude")
    provider.script, pem = None, desk.home / "gateway.pem"
    subject = ["-subj", "/CN=gateway", "-addext", "subjectAltName=IP:127.0.0.1"]
    made = ["-nodes", "-newkey", "rsa:2048", "-keyout", pem, "-out", pem]
    subprocess.run(["openssl", "req", "-x509", *subject, *made], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(pem)
    site = web.TCPSite(provider._runner, "127.0.0.1", 8443, ssl_context=context)
    asyncio.run_coroutine_threadsafe(site.start(), provider._loop).result()

    desk.point_at("https://127.0.0.1:8443")
    env = {"CLAUDE_CODE_MAX_RETRIES": "0"} | ({"NODE_EXTRA_CA_CERTS": str(pem)} if trusted else {})
    desk.write(".claude/settings.json", json.dumps({"env": env}))
    out, _ = desk.start(*desk.headless("Hello."), hotset=[]).communicate(timeout=PATIENCE)
    assert bool(provider.prompts) == trusted
    assert trusted or "CertificateError" in out


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_client_with_no_base_url_of_its_own_goes_where_the_proxy_sends_it(sit, provider, client):
    desk, model = sit(client)
    desk.env.pop("ANTHROPIC_BASE_URL", None)
    if client == "codex":
        desk.write(".codex/config.toml", desk.QUIET)
        desk.env["CODEX_API_KEY"] = "dummy"
    answer(model)
    desk.ask("Read it.", hotset=["--upstream", provider.url])
    assert model.finished and provider.requests[-1].path.startswith("/v1/")
