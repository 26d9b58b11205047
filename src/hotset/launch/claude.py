"""Claude Code. It is steered by variables, and by a settings file that hotset writes."""

import json
import shlex
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from hotset.base.paths import data_dir, private_file
from hotset.core.conversation.blocks import digest
from hotset.core.conversation.tools import RECALL_TOOL
from hotset.errors import HotsetError
from hotset.launch.claude_settings import BASE_URL, BEDROCK, OWN_FILE, ClaudeSettings
from hotset.launch.plan import (
    NeedsOwnProxy,
    Plan,
    Site,
    occurrences,
    options_of,
    past_web_proxies,
    table,
    without,
)
from hotset.proxy.upstream import VENDOR
from hotset.session.caller import COMPACTION_HEADER
from hotset.session.offering import MCP_PATH, MCP_SERVER

INSTALL = "npm install -g @anthropic-ai/claude-code"
HEADERS = "ANTHROPIC_CUSTOM_HEADERS"
HINTS = "CLAUDE_CODE_GATEWAY_HINT_HEADERS"
"""It then says which requests are side requests, as it does to its vendor."""
NO_BACKGROUND = "CLAUDE_CODE_DISABLE_AGENT_VIEW"
REFRESH_SECONDS = 30
_NEEDS_SERVICE = "a background session would outlive this run. `hotset service install` allows it."
_MANAGED_FOLDERS = (
    "/etc/claude-code",
    "/Library/Application Support/ClaudeCode",
    "C:/Program Files/ClaudeCode",
)
_RESUMING = "to resume, use `hotset run claude --resume`: the run's --settings file has gone."
_JOB_COMMANDS = ("agents", "attach", "daemon", "kill", "logs", "respawn", "rm", "stop")
"""They act on sessions that run elsewhere, and are known only as the first word."""


def plan(args: Sequence[str], site: Site) -> Plan:
    options = set(options_of(args))
    if args and args[0] in _JOB_COMMANDS:
        return Plan(list(args), detaches=True)
    detaches = bool({"--bg", "--background"} & options)
    if detaches and not site.lasting:
        raise HotsetError(_NEEDS_SERVICE)
    theirs = ClaudeSettings(args, site.env)
    theirs.refuse_clouds()
    if theirs.is_on(BEDROCK):
        _check_signing(site)
    if theirs.may_use_login and not site.watch:
        args = [*_recall_server(site), *args]

    env, notices = _variables(theirs, site), []
    interactive = not {"-p", "--print"} & options
    background = not (theirs.is_on(NO_BACKGROUND) or theirs.value("disableAgentView"))
    if interactive and background and not site.lasting:
        env[NO_BACKGROUND] = "1"
        notices.append("/background is off without `hotset service install`")
    wanted = interactive and site.statusline and theirs.flag_can_move
    settings = _status_line(theirs) if wanted else {}
    # A background session is started again from its arguments, and not from our environment.
    if (interactive and site.lasting) or theirs.configured.keys() & env:
        settings["env"] = table(theirs.flagged, "env") | env
    if not settings:
        return Plan(list(args), env, theirs.network, notices)

    merged = theirs.flagged | settings
    # Claude Code names the file in the command that it gives for resuming, so one that has no
    # variables, and so neither a key nor this run's address, is kept.
    folder = site.scratch if site.lasting or "env" in merged else data_dir() / "launch"
    _check_copy(theirs, env, site)
    rest = without(args, [at for at, _ in occurrences(args, "--settings")])
    afterwords = [_RESUMING] if interactive and "env" in merged and not site.lasting else []
    args = ["--settings", str(_written(merged, folder)), *rest]
    return Plan(list(args), env, theirs.network, notices, afterwords, detaches)


def _check_signing(site: Site) -> None:
    if site.lasting:
        raise NeedsOwnProxy("requests to Bedrock are signed with this shell's AWS profile")
    # Without the extra, this says how to install it before the client has started.
    import_module("hotset.proxy.bedrock")


def _recall_server(site: Site) -> list[str]:
    """On a subscription hotset adds no tool, so the client gets recall as any other MCP tool."""
    if any(Path(folder, "managed-mcp.json").exists() for folder in _MANAGED_FOLDERS):
        # An organisation has chosen the servers, and Claude Code would not start with another.
        return []
    servers = {"mcpServers": {MCP_SERVER: {"type": "http", "url": site.proxy + MCP_PATH}}}
    # With `=`, neither option takes the words that follow it.
    return [
        f"--mcp-config={json.dumps(servers)}",
        f"--allowedTools=mcp__{MCP_SERVER}__{RECALL_TOOL}",
    ]


def _variables(theirs: ClaudeSettings, site: Site) -> dict[str, str]:
    name = theirs.url_variable
    proxy = site.proxy + ("" if name == BASE_URL else site.routes.add(VENDOR))
    ours = {name: proxy, **past_web_proxies(theirs.env)}
    if HINTS not in theirs.env:
        ours[HINTS] = "1"
    if base := theirs.env.get(name):
        ours[name] = site.way_to(base, theirs.where(name))
    if not theirs.compacts:
        ours[HEADERS] = f"{theirs.env.get(HEADERS, '')}\n{COMPACTION_HEADER}: off".strip()
    return ours


def _status_line(theirs: ClaudeSettings) -> dict[str, Any]:
    """There is room for one command, so ours runs the user's own."""
    own = table(theirs.value("statusLine"))
    command = str(own.get("command") or "")
    if "hotset statusline" in command:
        return {}
    # Without -P, a project's own json.py or hotset/ would be imported in place of the real one.
    words = [Path(sys.executable).as_posix(), "-P", "-m", "hotset", "statusline"]
    words += ["--beside", command] if command else []
    ours = {"type": "command", "command": shlex.join(words)}
    return {"statusLine": {"refreshInterval": REFRESH_SECONDS} | own | ours}


def _check_copy(theirs: ClaudeSettings, env: dict[str, str], site: Site) -> None:
    """Only the last --settings counts, so the user's own are copied into ours."""
    if not theirs.flag_can_move:
        if site.lasting:
            raise NeedsOwnProxy(f"{theirs.flag} cannot be copied")
        raise HotsetError(
            f"{theirs.flag} has rules relative to its own folder, which hotset's copy of it would "
            "break. Write them as absolute paths, with //."
        )
    if site.lasting and (
        table(theirs.flagged, "env") or (HEADERS in env and HEADERS in theirs.env)
    ):
        raise NeedsOwnProxy("a copy of your settings may hold a key, which must not stay on disk")


def _written(settings: dict[str, Any], folder: Path) -> Path:
    """A file keeps them out of the process list. Named by its text, it is shared by like runs."""
    text = json.dumps(settings)
    file = folder / f"{OWN_FILE}{digest(text)[:12]}.json"
    if not file.exists():
        private_file(file).write_text(text)
    return file
