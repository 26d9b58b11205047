"""Codex."""

from hotset.base.jsonio import Json
from hotset.clients.client import Client, Headers, Hints, field_in, near_window

COMPACTS_AT = 240_000
"""Of the 272,000 tokens that it takes its models to have."""


def _hints(headers: Headers, options: Json) -> Hints:
    return Hints(purpose=field_in(headers.get("x-codex-turn-metadata"), "request_kind"))


CODEX = Client(
    name="codex",
    session_header="thread-id",
    hints=_hints,
    backend=("chatgpt-account-id", "https://chatgpt.com/backend-api/codex"),
    compacts_at=lambda model, headers: min(COMPACTS_AT, near_window(model, headers)),
    summary_opening="Another language model started to solve this problem",
    keeps_user_tokens=64_000,
    context_openings=(
        "<environment_context>",
        "<user_instructions>",
        "# AGENTS.md",
        "<turn_aborted>",
        "<user_shell_command>",
        "<subagent_notification>",
        "<skill>",
    ),
    users_words=(r"\w+ (?:command )?rejected by user",),
    rule_files=("AGENTS.md",),
    working_folder="<cwd>",
)
