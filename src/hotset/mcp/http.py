"""The server over streamable HTTP, behind the proxy's guard."""

import socket
import sys
from typing import Any

import uvicorn
from mcp.server import MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from yarl import URL

from hotset.base.access import Guard
from hotset.errors import HotsetError

DRAIN_SECONDS = 2
IDLE_SECONDS = 86_400
"""The SDK would end a session after half an hour, and its client would lose its current task."""


def guarded(app: ASGIApp, guard: Guard) -> ASGIApp:
    async def check(scope: Scope, receive: Receive, send: Send) -> None:
        refusal = scope["type"] != "lifespan" and guard.refusal(Headers(scope=scope))
        answer = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else app
        await answer(scope, receive, send)

    return check


def serve_http(server: MCPServer[Any], guard: Guard, port: int) -> None:
    # The SDK's own check knows neither the token nor every loopback address.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    served = server.streamable_http_app(
        transport_security=unchecked, session_idle_timeout=IDLE_SECONDS
    )
    app = guarded(served, guard)
    family = socket.AF_INET6 if ":" in guard.host else socket.AF_INET
    try:
        listener = socket.create_server((guard.host, port), family=family)
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise HotsetError(
            f"cannot listen on {guard.host}:{port}: {reason}. Choose another --port or --host."
        ) from None
    url = URL.build(scheme="http", host=guard.host, port=listener.getsockname()[1], path="/mcp")
    print(f"hotset's MCP server is listening on {url}", file=sys.stderr, flush=True)
    config = uvicorn.Config(
        app, log_level="warning", ws="none", timeout_graceful_shutdown=DRAIN_SECONDS
    )
    uvicorn.Server(config).run([listener])
