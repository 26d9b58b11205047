"""The proxies that this user has running: a private file for each, named after its port.

The status line reads them, so only quick imports belong here.
"""

import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Entry = dict[str, Any]

LOOPBACK = "127.0.0.1"


def folder() -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "hotset", "running")


def file_for(port: int) -> str:
    return os.path.join(folder(), f"{port}.json")


def on_port(port: int) -> "Entry | None":
    """None once its process has gone, since anyone may have the port by then."""
    try:
        with open(file_for(port), "rb") as file:
            entry: Entry = json.load(file)
        # On Windows that signal is Ctrl-C.
        if sys.platform != "win32":
            os.kill(entry["pid"], 0)
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return entry


def everyone() -> "list[Entry]":
    names = os.listdir(folder()) if os.path.isdir(folder()) else []
    ports = (name.removesuffix(".json") for name in sorted(names))
    return [entry for port in ports if port.isdigit() and (entry := on_port(int(port)))]


def port_in(url: str) -> int | None:
    """The port of a plain HTTP address on this machine."""
    host, _, port = url.strip().removeprefix("http://").partition("/")[0].rpartition(":")
    return int(port) if host in (LOOPBACK, "localhost") and port.isdecimal() else None


def ask(entry: "Entry", target: str, seconds: float = 1.0) -> "Entry | None":
    """The JSON at that path of the proxy, or None if it gives none in time."""
    import socket

    request = (
        f"GET {target} HTTP/1.0\r\nhost: {LOOPBACK}:{entry['port']}\r\n"
        f"x-hotset-key: {entry['key']}\r\n\r\n"
    )
    try:
        with socket.socket() as connection:
            connection.settimeout(seconds)
            connection.connect((LOOPBACK, entry["port"]))
            connection.sendall(request.encode())
            response = b"".join(iter(lambda: connection.recv(65536), b""))
        answer = json.loads(response.partition(b"\r\n\r\n")[2])
    except (OSError, ValueError):
        return None
    return answer if isinstance(answer, dict) else None
