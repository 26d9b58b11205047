"""Gemini CLI. It takes its base URLs from variables, which beat those of a `.env` file."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from hotset.errors import HotsetError
from hotset.launch.plan import Plan, Site, options_of, reading
from hotset.proxy.upstream import VENDOR

INSTALL = "npm install -g @google/gemini-cli"
BASE_URLS = ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL")
NO_LOGIN = "hotset manages Gemini CLI with an API key or Vertex, and not with a Google login."


def plan(args: Sequence[str], site: Site) -> Plan:
    if {"-s", "--sandbox"} & set(options_of(args)):
        raise HotsetError("Gemini CLI's sandbox cannot reach this machine's proxy. Leave it out.")
    env = {}
    for name in BASE_URLS:
        if base := site.env.get(name):
            env[name] = site.way_to(base, name)
        elif file := next((file for file in _env_files(site) if _sets(file, name)), None):
            # Whether it counts depends on the client's trust in the folder, and a key is at stake.
            raise HotsetError(f"{file} sets {name}. Export it too, so that hotset can follow it.")
        else:
            env[name] = site.proxy + site.routes.add(VENDOR)
    keyed = any(map(site.env.get, ("GEMINI_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI")))
    return Plan(list(args), env, notices=[] if keyed else [NO_LOGIN])


def _env_files(site: Site) -> Iterator[Path]:
    for folder in (
        Path.cwd(),
        *Path.cwd().parents,
        Path(site.env.get("GEMINI_CLI_HOME") or Path.home()),
    ):
        yield from (file for file in (folder / ".gemini/.env", folder / ".env") if file.is_file())


def _sets(file: Path, name: str) -> bool:
    with reading(file):
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    return bool(re.search(rf"^[ \t]*(?:export[ \t]+)?{name}[ \t]*[=:][ \t]*\S", text, re.MULTILINE))
