"""Gemini CLI, as far as it shows through a gateway."""

from hotset.clients.client import Client

GEMINI_CLI = Client(
    name="gemini",
    users_words=(r"\[Operation Cancelled\]",),
    rule_files=("GEMINI.md",),
)
