"""Claude Code. The `env` of a settings file beats the environment, and `--settings` beats both."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hotset.errors import HotsetError
from hotset.launch.plan import (
    Plan,
    Site,
    occurrences,
    options_of,
    past_web_proxies,
    read_config,
    reading,
    table,
    without,
)
from hotset.session.caller import COMPACTION_HEADER

INSTALL = "npm install -g @anthropic-ai/claude-code"
BASE_URL = "ANTHROPIC_BASE_URL"
HEADERS = "ANTHROPIC_CUSTOM_HEADERS"
HINTS = "CLAUDE_CODE_GATEWAY_HINT_HEADERS"
"""It then says which requests are side requests, as it does to its vendor."""
_CLOUD = re.compile(r"CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|ANTHROPIC_\w+)")
_NETWORK = re.compile(r"(https?|no)_proxy|NODE_EXTRA_CA_CERTS", re.I)
_BESIDE_THE_FILE = re.compile(r'"(?:Read|Edit|Write)\(/(?!/)')
_PROJECT_FILES = {"project": "settings.json", "local": "settings.local.json"}


def plan(args: Sequence[str], site: Site) -> Plan:
    if {"--bg", "--background"} & set(options_of(args)):
        raise HotsetError(
            f"a background session would outlive this run. Set {BASE_URL} to `hotset proxy`."
        )
    given = list(occurrences(args, "--settings"))
    flagged = _flagged(given[-1][1]) if given else {}
    layers = [*_files(args, site), ("--settings", flagged)]
    envs = [(place, table(settings, "env")) for place, settings in layers]
    configured = {name: value for _, layer in envs for name, value in layer.items()}
    env = {**site.env, **configured}
    for name, value in env.items():
        if _CLOUD.fullmatch(name) and _is_on(value):
            raise HotsetError(
                f"{name} is set, and hotset does not speak that API. Unset it to use hotset."
            )

    network = {name: str(value) for name, value in configured.items() if _NETWORK.fullmatch(name)}
    ours = {BASE_URL: site.proxy, **past_web_proxies(env)}
    if HINTS not in env:
        ours[HINTS] = "1"
    if base := env.get(BASE_URL):
        place = next((f" in {name}" for name, layer in reversed(envs) if BASE_URL in layer), "")
        ours[BASE_URL] = site.way_to(base, BASE_URL + place)
    if not _compacts(env, [settings for _, settings in layers]):
        ours[HEADERS] = f"{env.get(HEADERS, '')}\n{COMPACTION_HEADER}: off".strip()
    if configured.keys().isdisjoint(ours):
        return Plan(list(args), ours, network)

    if _BESIDE_THE_FILE.search(json.dumps(flagged)) and not _is_json(given[-1][1]):
        raise HotsetError(
            f"{given[-1][1]} has rules relative to its own folder, which hotset's copy of it would "
            "break. Write them as absolute paths, with //."
        )
    # Only the last --settings counts. A file keeps what the user's holds out of the process list.
    merged = site.scratch / "settings.json"
    merged.write_text(json.dumps(flagged | {"env": table(flagged, "env") | ours}))
    rest = without(args, [at for at, _ in given])
    return Plan(["--settings", str(merged), *rest], ours, network)


def _is_on(value: object) -> bool:
    return str(value).lower() in ("1", "true", "yes", "on")


def _compacts(env: Mapping[str, Any], layers: Sequence[dict[str, Any]]) -> bool:
    choices = [layer["autoCompactEnabled"] for layer in layers if "autoCompactEnabled" in layer]
    disabled = any(_is_on(env.get(name)) for name in ("DISABLE_AUTO_COMPACT", "DISABLE_COMPACT"))
    return not disabled and choices[-1:] != [False]


def _is_json(value: str) -> bool:
    return value.lstrip().startswith("{")


def _flagged(value: str) -> dict[str, Any]:
    with reading("--settings"):
        return table(json.loads(value if _is_json(value) else Path(value).read_text("utf-8-sig")))


def _files(args: Sequence[str], site: Site) -> Iterator[tuple[object, dict[str, Any]]]:
    """Each settings file that this launch loads, the weakest first."""
    custom = site.env.get("CLAUDE_CONFIG_DIR")
    state_file = Path(custom or Path.home()) / ".claude.json"
    state = read_config(state_file, json.loads)
    yield state_file, state

    chosen = [value.split(",") for _, value in occurrences(args, "--setting-sources")]
    sources = [name.strip() for name in chosen[-1]] if chosen else ["user", *_PROJECT_FILES]
    if "--restricted" in options_of(args):
        sources = []
    user = Path(custom or Path.home() / ".claude") / "settings.json"
    if "user" in sources:
        yield user, read_config(user, json.loads)
    for source, name in _PROJECT_FILES.items():
        path = Path.cwd() / ".claude" / name
        if source in sources and path != user:
            settings = read_config(path, json.loads)
            steering = [n for n in table(settings, "env") if n == BASE_URL or _NETWORK.fullmatch(n)]
            if steering and not _trusted(args, state):
                raise HotsetError(
                    f"{path} sets {steering[0]}, and this folder is not trusted yet. "
                    "Run claude here once to decide that."
                )
            yield path, settings


def _trusted(args: Sequence[str], state: dict[str, Any]) -> bool:
    """A cloned repository must not get the key sooner than Claude Code itself would send it."""
    folders = (Path.cwd(), *Path.cwd().parents)
    return bool({"-p", "--print"} & set(options_of(args))) or any(
        table(state, "projects", folder.as_posix()).get("hasTrustDialogAccepted")
        for folder in folders
    )
