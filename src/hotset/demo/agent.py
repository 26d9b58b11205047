"""A client that resends its whole history with every request, as coding agents do."""

from collections.abc import Iterator

from aiohttp import ClientSession

from hotset.base.jsonio import Json
from hotset.demo.provider import Provider
from hotset.demo.story import Move

MODEL = "claude-sonnet-4-6"
"""Only its price list is used."""
_MARK = {"cache_control": {"type": "ephemeral"}}
_RULES = "You are a coding agent. Read before you edit, keep changes small, and run the tests. "
_TOOLS = [
    {"name": name, "description": name, "input_schema": {"type": "object"}}
    for name in ("Read", "Grep", "Edit", "Bash")
]


class Agent:
    def __init__(self, name: str, story: Iterator[Move], provider: Provider, http: ClientSession):
        self.name, self.story, self.provider, self.http = name, story, provider, http
        self.history: list[Json] = []
        self._add("user", [{"type": "text", "text": next(story).output}])

    def _add(self, role: str, content: list[Json]) -> None:
        self.history.append({"role": role, "content": content})

    async def step(self) -> None:
        move = self.provider.move = next(self.story)
        *earlier, last = self.history
        body = {
            "model": MODEL,
            "max_tokens": 4096,
            "tools": _TOOLS,
            "system": [{"type": "text", "text": _RULES * 100} | _MARK],
            "messages": [*earlier, last | {"content": [last["content"][0] | _MARK]}],
        }
        headers = {"anthropic-version": "2023-06-01", "x-hotset-conversation": self.name}
        async with self.http.post("/v1/messages", json=body, headers=headers) as response:
            response.raise_for_status()
            content = (await response.json())["content"]
        self._add("assistant", content)
        if move.tool:
            heard = {
                "type": "tool_result",
                "tool_use_id": content[-1]["id"],
                "content": move.output,
            }
        else:
            heard = {"type": "text", "text": move.output}
        self._add("user", [heard])
