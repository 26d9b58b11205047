"""Gemini CLI, as far as it shows through a gateway."""

from hotset.clients.client import Client

GEMINI_CLI = Client(
    name="gemini",
    context_openings=("<session_context>",),
    users_words=(r"\[Operation Cancelled\]",),
    rule_files=("GEMINI.md",),
)
