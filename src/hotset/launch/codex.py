"""Codex. `-c` beats its config files, and a project's own file cannot name a provider."""

import json
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hotset.launch.plan import Plan, Site, occurrences, options_of, read_config, table, without

INSTALL = "npm install -g @openai/codex"
SYSTEM_CONFIG = Path("/etc/codex/config.toml")
BUILT_IN = "openai_base_url"
_SIGNED = "amazon-bedrock"


def base_urls(args: Sequence[str], env: Mapping[str, str]) -> dict[str, Any]:
    """By the key that sets it, each provider's that hotset can stand in for. None if unset."""
    overrides = (_override(text) for _, text in occurrences(args, "-c", "--config"))
    layers = [*_files(args, env), *(_nested(key, value) for key, value in overrides)]
    bases: dict[str, Any] = {BUILT_IN: None}
    for layer in layers:
        bases[BUILT_IN] = layer.get(BUILT_IN, bases[BUILT_IN])
        for name in table(layer, "model_providers"):
            provider = table(layer, "model_providers", name)
            key = f"model_providers.{name}.base_url"
            # A dot in a name cannot be written in an override.
            if not (name.startswith(_SIGNED) or "aws" in provider or "." in name):
                bases[key] = provider.get("base_url", bases.get(key))
    return bases


def plan(args: Sequence[str], site: Site) -> Plan:
    """Every provider is routed: a resumed thread or a sub-agent may not use the default one."""
    overrides = [(at, *_override(text)) for at, text in occurrences(args, "-c", "--config")]
    # The last override of a key wins, so the user's own for providers move ahead of ours.
    theirs = [at for at, key, _ in overrides if key.startswith((BUILT_IN, "model_providers"))]
    words = [args[index] for at in theirs for index in at]
    for key, base in base_urls(args, site.env).items():
        url = site.way_to(base, f"Codex's {key}") if base else f"{site.proxy}/v1"
        words += ["-c", f"{key}={json.dumps(url)}"]
    return Plan([*words, *without(args, theirs)])


def _files(args: Sequence[str], env: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """The weakest first."""
    home = Path(env.get("CODEX_HOME") or Path.home() / ".codex")
    yield read_config(SYSTEM_CONFIG, tomllib.loads)
    if "--ignore-user-config" not in options_of(args):
        yield read_config(home / "config.toml", tomllib.loads)
    for _, profile in list(occurrences(args, "-p", "--profile"))[-1:]:
        yield read_config(home / f"{profile}.config.toml", tomllib.loads)


def _override(text: str) -> tuple[str, Any]:
    key, _, value = (part.strip() for part in text.partition("="))
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value.strip("\"'")


def _nested(key: str, value: Any) -> dict[str, Any]:
    first, _, rest = key.partition(".")
    return {first: _nested(rest, value) if rest else value}
