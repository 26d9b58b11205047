"""Plays a model behind the Messages API, and bills as a provider with a prompt cache does."""

import re
import time
from itertools import accumulate, count

from aiohttp import web

from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.base.tokens import count_tokens
from hotset.core.conversation.blocks import digest
from hotset.core.conversation.history import REF
from hotset.core.conversation.tools import RECALL_TOOL
from hotset.demo.story import Move

CACHE_SECONDS = 300
LOOKBACK_BLOCKS = 20


class Provider:
    def __init__(self) -> None:
        self.move = Move()
        """What it will do with the next request."""
        self._recalled: Move | None = None
        self._expiry: dict[str, float] = {}
        self._ids = count(1)

    def application(self) -> web.Application:
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/v1/messages", self._answer)
        return app

    async def _answer(self, request: web.Request) -> web.Response:
        body = jsonio.loads(await request.read())
        parts = [*body["tools"], *body["system"]]
        parts += [part for message in body["messages"] for part in message["content"]]
        marks = [index for index, part in enumerate(parts) if part.pop("cache_control", None)]
        texts = [_text_of(part) for part in parts]
        content = self._content("\n".join(texts))
        usage = self._billed(texts, marks)
        usage["output_tokens"] = sum(count_tokens(_text_of(part)) for part in content)
        reply = {
            "id": f"msg_{next(self._ids)}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": "tool_use" if content[-1]["type"] == "tool_use" else "end_turn",
            "usage": usage,
        }
        return web.json_response(reply)

    def _content(self, prompt: str) -> list[Json]:
        move = self.move
        if move.quotes not in prompt and self._recalled is not move:
            self._recalled = move
            path = move.arguments.get("file_path")
            stub = rf"Read [^\n]*{re.escape(path or '')}[^\n]*\n?[^\n]*?({REF.pattern})"
            refs = re.findall(stub, prompt) if path else []
            return [self._call(RECALL_TOOL, {"ref": refs[-1]} if refs else {"grep": move.quotes})]
        said: list[Json] = [{"type": "text", "text": move.text}] if move.text else []
        return said + ([self._call(move.tool, move.arguments)] if move.tool else [])

    def _call(self, tool: str, arguments: Json) -> Json:
        name = f"toolu_{next(self._ids):05}"
        return {"type": "tool_use", "id": name, "name": tool, "input": arguments}

    def _billed(self, texts: list[str], marks: list[int]) -> Json:
        """An entry is written at each mark, and looked for a little way back from each."""
        now, prefixes = time.time(), list(accumulate(texts, digest, initial=""))[1:]
        sizes = list(accumulate(count_tokens(text) + 6 for text in texts))
        reached = (n for mark in marks for n in range(max(mark - LOOKBACK_BLOCKS, 0), mark + 1))
        read = max((sizes[n] for n in reached if self._expiry.get(prefixes[n], 0) > now), default=0)
        cached = sizes[marks[-1]] if marks else 0
        self._expiry |= {prefixes[mark]: now + CACHE_SECONDS for mark in marks}
        return {
            "input_tokens": sizes[-1] - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
        }


def _text_of(part: Json) -> str:
    text = part.get("text") or part.get("content")
    return text if isinstance(text, str) else jsonio.dumps(part).decode()
