"""Who sent a request, as far as it says."""

from collections.abc import Mapping
from dataclasses import dataclass

from hotset.core import jsonio
from hotset.core.jsonio import Json
from hotset.errors import BadRequest
from hotset.store.sql import storable

LONGEST_NAME = 200
_SESSION_HEADERS = {
    "x-hotset-conversation": "",
    "x-claude-code-session-id": "claude",
    "thread-id": "codex",
    "x-opencode-session-id": "opencode",
    "x-session-id": "",
}


@dataclass(frozen=True)
class Caller:
    session: str | None = None
    """With none, a conversation is known by how it opens."""
    client: str = ""
    """`claude`, `codex` or `opencode`, each of which compacts its own history; or empty."""
    sets_headers: bool = False
    """Headers that a turn asks for will be sent."""

    @classmethod
    def of(cls, headers: Mapping[str, str], options: Json) -> "Caller":
        named = next((name for name in _SESSION_HEADERS if headers.get(name)), None)
        session = headers[named] if named else _session_in(options.get("metadata"))
        if session and (agent := headers.get("x-claude-code-agent-id")):
            session = f"{session}/{agent}"
        client = next((c for name, c in _SESSION_HEADERS.items() if c and name in headers), "")
        return cls(storable(session[:LONGEST_NAME]) if session else None, client, sets_headers=True)


def _session_in(metadata: object) -> str | None:
    """Claude Code also names its session in a JSON string, which outlives a gateway's headers."""
    user = metadata.get("user_id") if isinstance(metadata, dict) else None
    if not (isinstance(user, str) and user.startswith("{")):
        return None
    try:
        session = jsonio.loads(user).get("session_id")
    except BadRequest:
        return None
    return session if isinstance(session, str) else None
