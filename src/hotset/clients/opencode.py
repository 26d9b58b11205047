"""opencode."""

from hotset.clients.client import Client

OPENCODE = Client(
    name="opencode",
    session_header="x-opencode-session-id",
    summary_opening="What did we do so far?",
    flattened_opening="Here is the conversation so far:\n\n<conversation>\n",
    users_words=(r"The user (?:rejected|dismissed|denied)",),
    rule_files=("AGENTS.md",),
    working_folder="orking directory: ",
)
