"""What each launcher makes of the user's own configuration."""

import json
import tomllib
from pathlib import Path

import pytest
from aiohttp.test_utils import make_mocked_request

from hotset.errors import HotsetError
from hotset.launch import claude, codex, gemini, opencode
from hotset.launch.plan import Site
from hotset.proxy.upstream import Routes

PROXY = "http://127.0.0.1:1"
GATEWAY = "https://gateway.example/team"
AS_SAVED = {
    "clean": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    for folder in ("project", "scratch"):
        (tmp_path / folder).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(codex, "SYSTEM_CONFIG", tmp_path / "system.toml")
    return Site({"ANTHROPIC_API_KEY": "dummy"}, PROXY, Routes(), tmp_path / "scratch")


def write(path, text, saved="clean"):
    path = Path.home() / path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(AS_SAVED[saved](text))
    return str(path)


def destination(site, url):
    """Where the proxy would send a request for this URL. Nothing is sent."""
    found = site.routes.url_for(make_mocked_request("POST", url.removeprefix(PROXY)))
    return found and str(found)


def with_base(url=GATEWAY, **rest):
    return json.dumps({"env": {claude.BASE_URL: url}} | rest, indent=2)


def overrides(plan):
    pairs = zip(plan.args, plan.args[1:], strict=False)
    settings = (text.partition("=") for flag, text in pairs if flag == "-c")
    return {key: tomllib.loads(f"v = {value}")["v"] for key, _, value in settings}


def test_claude_with_no_base_url_gets_the_proxy_and_its_own_arguments(site):
    plan = claude.plan(["-p", "--", "--bg"], site)
    assert (plan.args, plan.env[claude.BASE_URL]) == (["-p", "--", "--bg"], PROXY)


def test_gemini_follows_an_exported_base_url_and_never_overrides_one_in_a_file(site):
    write(".gemini/.env", f"export GOOGLE_GEMINI_BASE_URL={GATEWAY}")
    with pytest.raises(HotsetError, match="Export it too"):
        gemini.plan([], site)

    site.env = {"GOOGLE_GEMINI_BASE_URL": GATEWAY}
    assert destination(site, gemini.plan([], site).env["GOOGLE_GEMINI_BASE_URL"]) == GATEWAY


def test_base_url_keeps_its_path_and_query_and_stays_out_of_sight(site):
    site.env = {claude.BASE_URL: f"{GATEWAY}/?key=secret"}
    url = claude.plan([], site).env[claude.BASE_URL]
    assert "secret" not in url and "gateway" not in url
    expected = f"{GATEWAY}/v1/messages?key=secret&beta=true"
    assert destination(site, f"{url}/v1/messages?beta=true") == expected


@pytest.mark.parametrize("saved", AS_SAVED)
def test_claudes_own_settings_flag_is_merged_and_not_replaced(site, saved):
    write(".claude/settings.json", with_base(), saved)
    plan = claude.plan(["-c", '--settings={"model": "opus", "env": {"A": "b"}}'], site)
    flag, path, *rest = plan.args
    merged = json.loads(Path(path).read_text())
    assert (flag, rest, merged["model"], merged["env"]["A"]) == ("--settings", ["-c"], "opus", "b")
    assert destination(site, merged["env"][claude.BASE_URL]) == GATEWAY


def test_file_that_claude_names_for_resuming_is_kept_or_its_loss_is_told(site):
    site.statusline = True
    first = claude.plan([], site)
    assert not Path(first.args[1]).is_relative_to(site.scratch) and not first.afterwords
    assert claude.plan(first.args[:2], site).args == first.args
    write(".claude/settings.json", with_base())
    assert "hotset run claude --resume" in claude.plan([], site).afterwords[0]


def test_settings_that_claude_will_not_load_are_not_followed(site):
    write("project/.claude/settings.json", with_base())
    assert claude.plan(["--setting-sources", "user"], site).env[claude.BASE_URL] == PROXY


def test_projects_base_url_is_followed_only_once_the_folder_is_trusted(site):
    write("project/.claude/settings.json", with_base())
    with pytest.raises(HotsetError, match="not trusted"):
        claude.plan([], site)
    trust = {"projects": {str(Path.cwd()): {"hasTrustDialogAccepted": True}}}
    write(".claude.json", json.dumps(trust))
    assert destination(site, claude.plan([], site).env[claude.BASE_URL]) == GATEWAY


def test_settings_file_whose_deny_rule_would_move_is_refused(site):
    path = write("given.json", with_base(permissions={"deny": ["Read(/secrets/**)"]}))
    with pytest.raises(HotsetError, match="relative to its own folder"):
        claude.plan(["--settings", path], site)


@pytest.mark.parametrize("saved", AS_SAVED)
def test_every_codex_provider_is_routed_to_its_own_base_url(site, saved):
    config = (
        f'[model_providers.a]\nbase_url = "{GATEWAY}/a"\n[model_providers.b]\nname = "b"\n'
        '[model_providers.amazon-bedrock.aws]\nregion = "x"\n'
    )
    write(".codex/config.toml", config, saved)
    plan = codex.plan(["exec", f"-copenai_base_url={GATEWAY}/v1", "hi"], site)
    routed = overrides(plan)
    assert plan.args[-2:] == ["exec", "hi"]
    assert routed.pop("model_providers.b.base_url") == f"{PROXY}/v1"
    assert {key: destination(site, url) for key, url in routed.items()} == {
        "openai_base_url": f"{GATEWAY}/v1",
        "model_providers.a.base_url": f"{GATEWAY}/a",
    }


def test_opencode_keeps_the_users_inline_config(site):
    site.env = {opencode.CONFIG: '{"model": "a/b", "plugin": ["theirs"]}'}
    config = json.loads(opencode.plan([], site).env[opencode.CONFIG])
    assert (config["model"], config["plugin"][0], len(config["plugin"])) == ("a/b", "theirs", 2)


@pytest.mark.parametrize(
    ("client", "args", "env", "file", "cause"),
    [
        (claude, ["--bg"], {}, None, "background session"),
        (claude, [], {"CLAUDE_CODE_USE_FOUNDRY": "1"}, None, "CLAUDE_CODE_USE_FOUNDRY"),
        (claude, [], {claude.BASE_URL: "gateway.example"}, None, "ANTHROPIC_BASE_URL must be"),
        (claude, ["--settings", "gone.json"], {}, None, "gone.json"),
        (claude, [], {}, ".claude/settings.json", "settings.json cannot be read"),
        (codex, [], {}, ".codex/config.toml", "config.toml cannot be read"),
        (opencode, ["--pure"], {}, None, "--pure"),
        (opencode, [], {opencode.CONFIG: "{"}, None, opencode.CONFIG),
    ],
)
def test_what_cannot_be_routed_is_refused_by_name(site, client, args, env, file, cause):
    site.env = env
    if file:
        write(file, "{ broken")
    with pytest.raises(HotsetError, match=cause):
        client.plan(args, site)
