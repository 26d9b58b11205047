"""Who may talk to a hotset server. A web page can reach loopback, so that alone is no guard."""

import hmac
import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import sha256
from urllib.parse import urlsplit

from hotset.base.settings import Tenant
from hotset.errors import HotsetError

TOKEN_HEADER = "x-hotset-token"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_secret(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def fingerprint(secret: str) -> bytes:
    """To look a secret up by: how long that takes then tells nothing of the secret."""
    return sha256(secret.encode(errors="replace")).digest()


@lru_cache(maxsize=16)
def _names_loopback(authority: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{authority}").hostname or "")
    except ValueError:
        return False


@dataclass(frozen=True)
class Guard:
    host: str
    token: str | None = None
    tenants: tuple[Tenant, ...] = ()

    def __post_init__(self) -> None:
        if not self._names and not is_loopback(self.host):
            raise HotsetError(
                f"{self.host or 'every address'} is not loopback, so anyone who can reach it could "
                "use it. Set a token with HOTSET_TOKEN, or leave the host at 127.0.0.1."
            )

    @cached_property
    def _names(self) -> dict[bytes, str]:
        own = {fingerprint(self.token): ""} if self.token else {}
        return own | {fingerprint(tenant.token): tenant.name for tenant in self.tenants}

    def tenant(self, headers: Mapping[str, str]) -> str | None:
        """Empty for the default tenant, and None for a stranger."""
        return self._names.get(fingerprint(headers.get(TOKEN_HEADER, ""))) if self._names else ""

    def refusal(self, headers: Mapping[str, str]) -> tuple[int, str] | None:
        """A status and a reason, for headers whose names are case-insensitive or lower-case."""
        if foreign := self.foreign(headers):
            return foreign
        if self.tenant(headers) is None:
            return 401, f"the {TOKEN_HEADER} header is missing or wrong"
        return None

    def foreign(self, headers: Mapping[str, str]) -> tuple[int, str] | None:
        """The refusal of other web pages alone, for a route with a secret of its own."""
        authority, origin = headers.get("host", ""), headers.get("origin")
        # A name that someone else controls can be pointed at loopback. Elsewhere the token guards.
        if not self._names and not _names_loopback(authority):
            return 403, "the Host header does not name this machine"
        if origin is not None and origin.partition("://")[2].lower() != authority.lower():
            return 403, "requests from other web pages are refused"
        return None
