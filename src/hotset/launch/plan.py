"""What the clients' launchers have in common."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from yarl import URL

from hotset.base.running import LOOPBACK, port_in
from hotset.errors import HotsetError
from hotset.proxy.upstream import Routes


class NeedsOwnProxy(Exception):
    """The service cannot serve this run as a proxy of its own would. The message says why."""


@dataclass
class Site:
    """Where a client is about to start."""

    env: Mapping[str, str]
    proxy: str
    routes: Routes
    scratch: Path
    """A folder for this user alone."""
    lasting: bool = False
    """The proxy is the service, so it, the routes and the folder all outlive the run."""
    statusline: bool = False
    watch: bool = False
    service_port: int | None = None
    service_upstream: str | None = None
    """Where the service sends requests, for a client that the user has pointed at it."""

    def way_to(self, base: object, where: str) -> str:
        """The proxy's stand-in for a base URL that the user has set in `where`."""
        url = http_url(base, where)
        if self.service_port and port_in(str(url)) == self.service_port:
            # Two proxies in a row would both manage the conversation, so ours takes its place.
            if self.lasting or not self.service_upstream:
                return self.proxy + url.raw_path_qs.rstrip("/")
            url = URL(self.service_upstream.rstrip("/").removesuffix("/v1") + url.raw_path_qs)
        if self.lasting and (url.user or url.password or url.query_string):
            raise NeedsOwnProxy(f"{where} may hold a key, which must not go to disk")
        return self.proxy + self.routes.add(url)


def http_url(base: object, where: str) -> URL:
    with suppress(ValueError):
        url = URL(str(base).strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    raise HotsetError(f"{where} must be a URL that starts with http:// or https://.")


@dataclass
class Plan:
    args: list[str]
    env: dict[str, str] = field(default_factory=dict)
    """Beside the user's own variables."""
    network: dict[str, str] = field(default_factory=dict)
    """Web proxies and certificates from the client's config, which hotset now has to use."""
    notices: list[str] = field(default_factory=list)
    """What a person should know before the client starts."""
    afterwords: list[str] = field(default_factory=list)
    """The same, for when it has ended."""
    detaches: bool = False
    """The client's requests are made by another process, so there is nothing to report."""


def past_web_proxies(env: Mapping[str, str]) -> dict[str, str]:
    """A company's web proxy cannot reach this machine's loopback. hotset uses it onward."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in env):
        return {}
    theirs = env.get("no_proxy") or env.get("NO_PROXY")
    hosts = "*" if theirs == "*" else ",".join(filter(None, [theirs, LOOPBACK]))
    return {"NO_PROXY": hosts, "no_proxy": hosts}


def occurrences(args: Sequence[str], *flags: str) -> Iterator[tuple[range, str]]:
    """Where each use of an option is, and its value: `--flag x`, `--flag=x`, `-f x` or `-fx`."""
    words = options_of(args)
    for at, word in enumerate(words):
        for flag in flags:
            joined = f"{flag}=" if flag.startswith("--") else flag
            if word == flag and at + 1 < len(words):
                yield range(at, at + 2), words[at + 1]
            elif word != flag and word.startswith(joined):
                yield range(at, at + 1), word.removeprefix(flag).removeprefix("=")


def options_of(args: Sequence[str]) -> Sequence[str]:
    return args[: args.index("--")] if "--" in args else args


def without(args: Sequence[str], places: Sequence[range]) -> list[str]:
    return [word for at, word in enumerate(args) if not any(at in place for place in places)]


def table(value: Any, *path: str) -> dict[str, Any]:
    """The mapping at a path in someone else's config, or an empty one."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


@contextmanager
def reading(what: object) -> Iterator[None]:
    """A config that cannot be read may name a gateway, and its key must not go to a vendor."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise HotsetError(f"{what} cannot be read: {error}. Fix it and run again.") from None


def read_config(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    with reading(path):
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        return table(parse(text)) if text.strip() else {}
