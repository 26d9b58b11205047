"""Checks of each client: its version, where its requests go, and what that turns off."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from hotset.base import running
from hotset.base.settings import Settings
from hotset.doctor.finding import Finding, problem
from hotset.errors import HotsetError
from hotset.launch import codex, gemini
from hotset.launch.claude_settings import ClaudeSettings
from hotset.launch.plan import http_url, read_config, table
from hotset.launch.runner import CLIENTS
from hotset.service import state

VERSION_SECONDS = 30
_VERSION = re.compile(r"\d+\.\d+\.\d+")
_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.S)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])")


@dataclass(frozen=True)
class Known:
    tested: str
    """The version that hotset's tests run."""
    base_urls: Callable[[], Mapping[str, object]]
    """Those that the user has set, by where."""
    turned_off: tuple[tuple[str, str], ...] = ()
    """What any base URL but the vendor's costs, hotset's too, and what to do about it."""


def _claude_urls() -> dict[str, object]:
    settings = ClaudeSettings([], os.environ)
    settings.refuse_clouds()
    return {settings.where(settings.url_variable): settings.env.get(settings.url_variable)}


def _opencode_urls() -> dict[str, object]:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"
    found: dict[str, object] = {}
    for folder in (config, Path.cwd()):
        for file in (folder / "opencode.json", folder / "opencode.jsonc"):
            providers = table(read_config(file, _jsonc), "provider")
            for name in providers:
                url = table(providers, name, "options").get("baseURL")
                # opencode fills in such a reference itself.
                found[f"{name}'s baseURL in {file}"] = None if "{" in str(url) else url
    return found


def _jsonc(text: str) -> object:
    """JSON with comments and trailing commas. The patterns match strings only to keep them."""
    for pattern in (_COMMENT, _LAST_COMMA):
        text = pattern.sub(lambda found: found[1] or "", text)
    return json.loads(text)


KNOWN = {
    "claude": Known(
        "2.1.358",
        _claude_urls,
        (
            (
                "Remote Control, and the fetching of an organisation's settings and policies",
                "Start `claude` without hotset for a session that needs them.",
            ),
        ),
    ),
    "codex": Known(
        "0.177.4",
        lambda: codex.base_urls([], os.environ),
        (("its WebSocket transport", "Nothing is needed: Codex then uses HTTP at once."),),
    ),
    "opencode": Known("1.19.5", _opencode_urls),
    "gemini": Known("0.72.0", lambda: {name: os.environ.get(name) for name in gemini.BASE_URLS}),
}


def examine() -> Iterator[Finding]:
    programs = {name: program for name in KNOWN if (program := shutil.which(name))}
    if not programs:
        text = f"None of {', '.join(KNOWN)} is on your PATH."
        yield Finding("clients", "note", text, "Install one, or point another at `hotset proxy`.")
    for name, program in programs.items():
        known = KNOWN[name]
        yield _version(name, program, known.tested)
        try:
            urls = {where: url for where, url in known.base_urls().items() if url}
            yield from (_base_url(name, where, url) for where, url in urls.items())
        except HotsetError as error:
            yield problem(name, error, "Correct that, and run `hotset doctor` again.")
            continue
        if not urls:
            text = f"It has no base URL of its own, and uses hotset under `hotset run {name}`."
            yield Finding(name, "ok", text)
        for what, fix in known.turned_off:
            yield Finding(name, "note", f"A custom base URL, hotset's too, turns off {what}.", fix)


def _version(name: str, program: str, tested: str) -> Finding:
    upgrade = f"Run `{CLIENTS[name].INSTALL}`."
    try:
        printed = subprocess.run(
            [program, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=VERSION_SECONDS,
        ).stdout.decode(errors="replace")
    except (OSError, subprocess.TimeoutExpired):
        printed = ""
    if not (found := _VERSION.search(printed)):
        return Finding(name, "problem", f"{program} does not tell its version.", upgrade)
    if found[0] == tested:
        return Finding(name, "ok", f"Version {tested}, which hotset is tested with.")
    text = f"Version {found[0]}. hotset is tested with {tested}."
    if _numbers(found[0]) < _numbers(tested):
        return Finding(name, "warning", text, upgrade)
    return Finding(name, "note", text, "If it misbehaves under hotset, look for a newer hotset.")


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _base_url(name: str, where: str, base: object) -> Finding:
    # The rest of it can hold a key.
    origin = http_url(base, where).origin()
    port = running.port_in(str(origin))
    if port and running.on_port(port):
        return Finding(name, "ok", f"{where} is {origin}, where hotset is running.")
    if port and port in (state.installed_port(), Settings().port):
        text = f"{where} is {origin}, which is hotset's address, and hotset is not running there."
        return Finding(name, "problem", text, "Run `hotset service install`, or remove that line.")
    text = f"{where} is {origin}. Under `hotset run {name}`, hotset sends requests on to there."
    return Finding(name, "ok", text)
