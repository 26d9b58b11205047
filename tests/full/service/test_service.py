"""`hotset service` in a scratch home, and `hotset run` beside it."""

import json
import subprocess
from pathlib import Path

import pytest

from hotset.base import running
from hotset.base.paths import config_dir, data_dir
from hotset.service import state, supervisors
from tests.full.service.machine import PLIST, UNIT, defined, stop, supervised
from tests.launch.stand_in import RUN, environment
from tests.providers import Agent, free_port

ASKS = """
from urllib.request import Request, urlopen
base = os.environ["ANTHROPIC_BASE_URL"]
messages = [{"role": "user", "content": "Hi"}]
body = json.dumps({"model": "claude-opus-5-6", "max_tokens": 9, "messages": messages}).encode()
headers = {"x-api-key": "dummy", "anthropic-version": "2023-06-01"}
urlopen(Request(base + "/v1/messages", body, headers)).read()
print(base)
"""


@pytest.fixture
def port(home, monkeypatch):
    monkeypatch.setenv("PATH", supervised(home))
    for name in (*state.WEB_PROXIES, *state.CERTIFICATES):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    yield str(free_port())
    stop(home)


def files_in(folder):
    return {p for p in folder.rglob("*") if p.is_file() and p.parent.name != "supervisors"}


@pytest.mark.parametrize(("system", "file"), [("Systemd", UNIT), ("Launchd", PLIST)])
def test_its_file_starts_a_proxy_and_uninstall_undoes_it(
    home, hotset, port, provider, monkeypatch, system, file
):
    monkeypatch.setattr(supervisors, "Systemd", getattr(supervisors, system))
    (config_dir() / "hotset.toml").write_text(f'upstream = "{provider.url}"')
    before = files_in(home)

    shown = hotset("service", "install", "--port", port, "--dry-run")
    assert files_in(home) == before
    printed = hotset("service", "install", "--port", port)
    assert all(line.strip() in shown for line in (home / file).read_text().splitlines())
    url = f"http://127.0.0.1:{port}"
    assert f'openai_base_url = "{url}/v1"' in printed and f"ANTHROPIC_BASE_URL={url}" in printed
    assert Agent(url, "messages").say("Hi").send().text == "ok"
    assert hotset("service", "status").startswith(f"The service is running on {url}.\n")
    assert running.on_port(int(port))["key"] not in (home / "supervisors/log").read_text()
    assert all(p.stat().st_mode & 0o077 == 0 for p in files_in(home) - before)

    assert url in hotset("service", "uninstall")
    assert files_in(home) - before == {data_dir() / "hotset.db"}
    with pytest.raises(SystemExit, match="3"):
        hotset("service", "status")


def test_status_tells_of_changed_settings_an_upgrade_and_a_stop(
    home, hotset, port, monkeypatch, capsys
):
    hotset("service", "install", "--port", port)
    Path("hotset.toml").write_text("budget = 70000")
    assert "restart" not in hotset("service", "status")
    (config_dir() / "hotset.toml").write_text("budget = 60000")
    assert "budget has changed since. Run `hotset service restart`" in hotset("service", "status")
    assert port in hotset("service", "restart")
    assert "restart" not in hotset("service", "status")

    with monkeypatch.context() as upgraded:
        (home / "newer").mkdir()
        (home / "newer/__init__.py").touch()
        upgraded.setattr("hotset.__file__", str(home / "newer/__init__.py"))
        assert "has been upgraded since it started" in hotset("service", "status")
    stop(home)
    with pytest.raises(SystemExit, match="3"):
        hotset("service", "status")
    assert "installed, but not running" in capsys.readouterr().out


def test_systemd_accepts_the_unit_and_odd_paths_stay_whole(home, monkeypatch):
    program = home / "odd 100% $HOME" / "python"
    program.parent.mkdir()
    program.touch(0o700)
    env = {"XDG_DATA_HOME": 'a "b" %h\\c'}
    (home / UNIT).parent.mkdir(parents=True)
    (home / UNIT).write_text(supervisors.Systemd().definition([str(program), "-m"], env))

    done = subprocess.run(["systemd-analyze", "verify", home / UNIT], capture_output=True)
    assert (done.returncode, b"hotset.service" in done.stderr) == (0, False), done.stderr
    assert defined(home) == ([str(program), "-m"], env)


def test_install_that_cannot_work_says_why_and_leaves_nothing(home, hotset, provider, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    monkeypatch.setenv("HTTPS_PROXY", "http://ana:secret@127.0.0.1:1")
    monkeypatch.setenv("HOTSET_BUDGET", "60000")
    shown = hotset("service", "install", "--dry-run")
    assert "secret" not in shown and "will not have HOTSET_BUDGET, https_proxy" in shown
    for wanted, told in [(provider.port, "is in use"), (0, "above 0"), (free_port(), "systemctl")]:
        with pytest.raises(SystemExit, match=told):
            hotset("service", "install", "--port", str(wanted))
    assert not files_in(home)


def test_run_uses_the_service_unless_it_would_behave_otherwise(home, hotset, port, provider):
    hotset("service", "install", "--port", port)
    env = environment(home, ASKS, ANTHROPIC_BASE_URL=f"{provider.url}/own")

    def uses_service(*flags, **variables):
        command = [*RUN, *flags, "claude"]
        done = subprocess.run(command, env=env | variables, capture_output=True, text=True)
        assert "hotset: 1 request sent" in done.stderr, done.stderr
        assert provider.requests.pop().path.startswith("/own/v1/messages")
        return running.port_in(done.stdout) == int(port)

    assert uses_service()
    hotset("service", "restart")
    assert uses_service()
    assert not uses_service("--budget", "50000")
    assert not uses_service(ANTHROPIC_BASE_URL=f"{provider.url}/own?key=secret")
    assert not any(b"secret" in file.read_bytes() for file in files_in(data_dir()))


def test_client_that_is_pointed_at_the_service_is_managed_once(home, hotset, port, provider):
    (config_dir() / "hotset.toml").write_text(f'upstream = "{provider.url}"')
    hotset("service", "install", "--port", port)
    env = environment(home, ASKS, ANTHROPIC_BASE_URL=f"http://127.0.0.1:{port}")
    subprocess.run([*RUN, "claude"], env=env, check=True, capture_output=True)
    stop(home)
    assert json.loads(hotset("stats", "--json"))["total"]["requests"] == len(provider.prompts) == 1
