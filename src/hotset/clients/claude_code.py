"""Claude Code."""

import re

from hotset.base.jsonio import Json
from hotset.clients.client import Client, Headers, Hints, field_in, near_window
from hotset.providers import Model

_OLD_USER_ID = re.compile(r"user_(\w+)_account_[\w-]*_session_[\w-]+")


def _hints(headers: Headers, options: Json) -> Hints:
    """It also names its session in the user's place, which outlives a gateway's headers."""
    metadata = options.get("metadata")
    user = metadata.get("user_id") if isinstance(metadata, dict) else None
    session, device = field_in(user, "session_id"), field_in(user, "device_id")
    if isinstance(user, str) and (old := _OLD_USER_ID.fullmatch(user)):
        device = old[1]
    return Hints(
        session=session,
        agent=headers.get("x-claude-code-agent-id"),
        purpose=headers.get("x-claude-code-request-class"),
        device=device or ("" if session else None),
    )


def _compacts_at(model: Model, headers: Headers) -> int:
    """It was seen to compact at 160-170k, and at 360-368k on the newest models."""
    if "context-1m" in headers.get("anthropic-beta", ""):
        return near_window(model, headers)
    return min(360_000 if model.binds_thinking else 160_000, near_window(model, headers))


CLAUDE_CODE = Client(
    name="claude",
    session_header="x-claude-code-session-id",
    hints=_hints,
    compacts_at=_compacts_at,
    summary_opening="This session is being continued from a previous conversation",
    context_openings=("<command-", "<local-command-", "<bash-", "<ide_", "<task-notification>"),
    users_words=(
        r"The user doesn't want",
        r"User (?:has answered|rejected|denied)",
        r"Your questions have been answered",
        r"Permission (?:to use|for this) .{1,2000}? (?:has been|was) denied",
        r"\[Request interrupted",
    ),
    rule_files=("CLAUDE.md", "SKILL.md"),
    working_folder="orking directory: ",
    in_view_notice="file state is current in your context — no need to Read it back",
)
