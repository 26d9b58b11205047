"""Whether the service is running, and whether it is what a start now would give."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

import hotset
from hotset.base import running
from hotset.base.paths import data_dir
from hotset.base.settings import Settings
from hotset.core.conversation.blocks import digest

WEB_PROXIES = ("https_proxy", "http_proxy", "no_proxy")
CERTIFICATES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "SSL_CERT_FILE", "SSL_CERT_DIR")
_NOT_COMPARED = ("host", "port", "token", "tenants", "workers", "notice_seconds", "statusline")
"""The service has its own, or they are not the proxy's."""


def folder() -> Path:
    """For what must outlive both a run and a restart of the service."""
    return data_dir() / "service"


def routes_folder() -> Path:
    return folder() / "routes"


def installed_port() -> int | None:
    try:
        return int((folder() / "port").read_text())
    except (OSError, ValueError):
        return None


def code_digest() -> str:
    """Changes with any upgrade, also one in a checkout that keeps its version number."""
    files = sorted(Path(hotset.__file__).parent.rglob("*.py"))
    return digest(*(f"{file} {file.stat().st_mtime_ns}" for file in files))


def settings_digests(settings: Settings) -> dict[str, str]:
    """Digests, since a URL among them can hold a password."""
    values = msgspec.structs.asdict(settings)
    return {name: digest(repr(v)) for name, v in values.items() if name not in _NOT_COMPARED}


def network(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that say how a provider is reached."""
    found = {name: env.get(name) or env.get(name.upper()) for name in WEB_PROXIES}
    if not (found["https_proxy"] or found["http_proxy"]):
        found = {}
    found |= {name: env.get(name) for name in CERTIFICATES}
    return {name: value for name, value in found.items() if value}


def network_digest(env: Mapping[str, str]) -> str:
    return digest(repr(network(env)))


@dataclass(frozen=True)
class Service:
    """One that is running, as it described itself at its start."""

    pid: int
    port: int
    link: str
    code: str
    settings: dict[str, str]
    network: str
    answers: bool

    @property
    def url(self) -> str:
        return url_at(self.port)

    @property
    def is_outdated(self) -> bool:
        return self.code != code_digest()

    def differences(self, settings: Settings) -> list[str]:
        """The names of the settings that it has other values for."""
        ours = settings_digests(settings)
        return [name for name, value in ours.items() if self.settings.get(name) != value]


def url_at(port: int) -> str:
    return f"http://{running.LOOPBACK}:{port}"


def find() -> Service | None:
    for entry in running.everyone():
        if about := entry.get("service"):
            answers = bool(running.ask(entry, "/hotset/health", seconds=3))
            return Service(entry["pid"], entry["port"], entry["link"], answers=answers, **about)
    return None
