"""Who sent a request, as far as it says."""

import re
from collections.abc import Mapping

from msgspec import Struct

from hotset.core import jsonio
from hotset.core.blocks import digest
from hotset.core.jsonio import Json
from hotset.credentials import HEADERS, Keys, keys_in, masked
from hotset.errors import BadRequest
from hotset.store.sql import storable

LONGEST_NAME = 200
COMPACTION_HEADER = "x-hotset-compaction"
SCOPE_HEADER = "x-hotset-scope"
_ASIDES = ("compaction", "auxiliary", "prewarm")
_SESSION_HEADERS = {
    "x-hotset-conversation": "",
    "x-claude-code-session-id": "claude",
    "thread-id": "codex",
    "x-opencode-session-id": "opencode",
    "x-session-id": "",
}
# Claude Code once wrote its device, account and session into `user_id` like this.
_OLD_CLAUDE_ID = re.compile(r"user_(\w+)_account_[\w-]*_session_[\w-]+")


class Caller(Struct, frozen=True):
    session: str | None = None
    """With none, a conversation is known by how it opens."""
    client: str = ""
    """`claude`, `codex` or `opencode`, each of which compacts its own history; or empty."""
    sets_headers: bool = False
    """Headers that a turn asks for will be sent."""
    aside: bool = False
    """It asks for a summary, a suggestion or a warm cache, and is no turn of the conversation."""
    may_compact: bool = True
    """With its compaction switched off, a client that is told of a full window just stops."""
    scope: str | None = None
    """Whose long-term memory it reads and writes, if it says."""
    user: str | None = None
    """The end user on whose behalf an application asks."""
    device: str | None = None
    """The installation of Claude Code that it comes from."""
    keys: Keys = ()
    """Its credentials, which are masked in all that is stored."""
    long_context: bool = False
    """It asks for the model's largest window."""
    owner: str = ""
    """A digest of its key. A library's caller has none, and is trusted to name itself."""

    def __repr__(self) -> str:
        return f"Caller({self.session!r}, {self.client!r})"

    @classmethod
    def of(cls, headers: Mapping[str, str], options: Json, keys: Keys = ()) -> "Caller":
        """`keys` are those that it sent elsewhere than in its headers."""
        keys = keys_in(headers) + keys
        named = next(filter(headers.get, _SESSION_HEADERS), None)
        session = headers[named] if named else _session_in(options.get("metadata"))
        if session and (agent := headers.get("x-claude-code-agent-id")):
            session = f"{session}/{agent}"
        client = next((c for name, c in _SESSION_HEADERS.items() if c and name in headers), "")
        user, device = _sender(options)
        return cls(
            as_name(session, keys),
            client,
            sets_headers=True,
            aside=_kind_of(headers) in _ASIDES,
            may_compact=headers.get(COMPACTION_HEADER, "").lower() != "off",
            scope=as_name(headers.get(SCOPE_HEADER), keys),
            user=as_name(user, keys),
            device=as_name(device, keys),
            keys=keys,
            long_context="context-1m" in headers.get("anthropic-beta", ""),
            owner=digest(*keys, *(headers.get(name, "") for name in HEADERS))[:12],
        )


def as_name(given: str | None, keys: Keys = ()) -> str | None:
    """Fit to be stored and logged. Names that differ only past the limit still differ."""
    name = storable(masked(given or "", keys))
    if len(name) > LONGEST_NAME:
        return name[: LONGEST_NAME - 16] + digest(name)[:16]
    return name or None


def _sender(options: Json) -> tuple[str | None, str | None]:
    """The end user and the device. Claude Code puts a device and a session in the user's place."""
    metadata = options.get("metadata")
    anthropic = metadata.get("user_id") if isinstance(metadata, dict) else None
    given = (options.get("safety_identifier"), options.get("user"), anthropic)
    user = next((str(each) for each in given if isinstance(each, str | int) and each != ""), None)
    if user and (old := _OLD_CLAUDE_ID.fullmatch(user)):
        return None, old[1]
    device = _field(user, "device_id")
    return (None, device) if device or _field(user, "session_id") else (user, None)


def _kind_of(headers: Mapping[str, str]) -> str | None:
    codex = _field(headers.get("x-codex-turn-metadata"), "request_kind")
    return codex or headers.get("x-claude-code-request-class")


def _session_in(metadata: object) -> str | None:
    """Claude Code also names its session in a JSON string, which outlives a gateway's headers."""
    return _field(metadata.get("user_id") if isinstance(metadata, dict) else None, "session_id")


def _field(encoded: object, name: str) -> str | None:
    """Of an object that a client has written into a string."""
    if not (isinstance(encoded, str) and encoded.startswith("{")):
        return None
    try:
        value = jsonio.loads(encoded).get(name)
    except BadRequest:
        return None
    return value if isinstance(value, str) else None
