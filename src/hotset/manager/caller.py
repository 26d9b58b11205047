"""Who sent a request, as far as it says."""

from collections.abc import Mapping

from msgspec import Struct

from hotset.core import jsonio
from hotset.core.jsonio import Json
from hotset.errors import BadRequest
from hotset.store.sql import storable

LONGEST_NAME = 200
COMPACTION_HEADER = "x-hotset-compaction"
_ASIDES = ("compaction", "auxiliary", "prewarm")
_SESSION_HEADERS = {
    "x-hotset-conversation": "",
    "x-claude-code-session-id": "claude",
    "thread-id": "codex",
    "x-opencode-session-id": "opencode",
    "x-session-id": "",
}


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

    @classmethod
    def of(cls, headers: Mapping[str, str], options: Json) -> "Caller":
        named = next(filter(headers.get, _SESSION_HEADERS), None)
        session = headers[named] if named else _session_in(options.get("metadata"))
        if session and (agent := headers.get("x-claude-code-agent-id")):
            session = f"{session}/{agent}"
        client = next((c for name, c in _SESSION_HEADERS.items() if c and name in headers), "")
        return cls(
            storable(session[:LONGEST_NAME]) if session else None,
            client,
            sets_headers=True,
            aside=_kind_of(headers) in _ASIDES,
            may_compact=headers.get(COMPACTION_HEADER, "").lower() != "off",
            scope=storable(headers.get("x-hotset-scope", "")[:LONGEST_NAME]) or None,
        )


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
