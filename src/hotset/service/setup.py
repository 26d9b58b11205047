"""Installing the service, and taking it away again."""

import os
import shutil
import sys
import time
from dataclasses import dataclass

from hotset.base.paths import private_file
from hotset.errors import HotsetError
from hotset.service import state
from hotset.service.state import Service
from hotset.service.supervisors import Supervisor

START_SECONDS = 30
_FOLDERS = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


@dataclass(frozen=True)
class Draft:
    """What an installation would write."""

    port: int
    text: str
    left_out: list[str]
    """Variables of this shell that the service will not have."""


def draft(supervisor: Supervisor, port: int) -> Draft:
    env = {name: os.environ[name] for name in _FOLDERS if os.environ.get(name)}
    env |= state.network(os.environ)
    # A web proxy's password is a key, and hotset writes none to disk.
    secret = [name for name in state.WEB_PROXIES if "@" in env.get(name, "")]
    env = {name: value for name, value in env.items() if name not in secret}
    # Without -P, a folder named hotset in the home folder would be imported.
    command = [sys.executable, "-P", "-m", "hotset", "service", "run", "--port", str(port)]
    settings = sorted(name for name in os.environ if name.startswith("HOTSET_"))
    return Draft(port, supervisor.definition(command, env), [*settings, *secret])


def install(supervisor: Supervisor, wanted: Draft) -> Service:
    """A first installation that fails leaves nothing behind."""
    is_first = not supervisor.file.exists()
    try:
        try:
            private_file(supervisor.file).write_text(wanted.text, encoding="utf-8")
            private_file(state.folder() / "port").write_text(str(wanted.port))
        except OSError as error:
            raise HotsetError(f"cannot write {error.filename}: {error.strerror}.") from None
        return start(supervisor)
    except HotsetError:
        if is_first:
            uninstall(supervisor)
        raise


def start(supervisor: Supervisor) -> Service:
    """Starts it anew, and waits until it answers."""
    before = state.find()
    supervisor.start()
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        if (found := state.find()) and found.answers and not (before and before.pid == found.pid):
            return found
        time.sleep(0.1)
    raise HotsetError(f"the service did not start. To see why: {supervisor.log}")


def uninstall(supervisor: Supervisor) -> None:
    """The store stays."""
    if supervisor.file.exists():
        supervisor.remove()
    shutil.rmtree(state.folder(), ignore_errors=True)


def pointers(url: str) -> str:
    """The lines that send each client's requests to the service."""
    return f"""\
Claude Code, in ~/.claude/settings.json (its editor extensions read that too):
  "env": {{"ANTHROPIC_BASE_URL": "{url}", "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1"}},
  "statusLine": {{"type": "command", "command": "hotset statusline", "refreshInterval": 30}}
Codex, at the top of ~/.codex/config.toml:
  openai_base_url = "{url}/v1"
opencode, in ~/.config/opencode/opencode.json:
  "provider": {{"anthropic": {{"options": {{"baseURL": "{url}/v1"}}}},
               "openai": {{"options": {{"baseURL": "{url}/v1"}}}}}}
Anything else:
  ANTHROPIC_BASE_URL={url}  OPENAI_BASE_URL={url}/v1"""
