"""Each client's habits, one file a client. To add one, list it in `CLIENTS`."""

from hotset.base.jsonio import Json
from hotset.clients.claude_code import CLAUDE_CODE
from hotset.clients.client import Client, Headers, Hints
from hotset.clients.codex import CODEX
from hotset.clients.gemini_cli import GEMINI_CLI
from hotset.clients.opencode import OPENCODE

__all__ = ["CLIENTS", "UNKNOWN", "Client", "backend_for", "hints_in", "named", "sender"]

CLIENTS = (CLAUDE_CODE, CODEX, OPENCODE, GEMINI_CLI)
UNKNOWN = Client(name="")


def sender(headers: Headers) -> Client:
    return next((c for c in CLIENTS if c.session_header and c.session_header in headers), UNKNOWN)


def named(name: str) -> Client:
    return next((client for client in CLIENTS if client.name == name), UNKNOWN)


def hints_in(headers: Headers, options: Json) -> Hints:
    """Every client is asked, since a gateway may drop the header by which one is known."""
    found = (client.hints(headers, options) for client in CLIENTS)
    return next((hints for hints in found if hints != Hints()), Hints())


def backend_for(headers: Headers) -> str | None:
    """The URL that serves this request's subscription, if it has one of its own."""
    backends = (client.backend for client in CLIENTS if client.backend)
    return next((url for header, url in backends if header in headers), None)
