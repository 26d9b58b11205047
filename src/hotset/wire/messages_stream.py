"""Splices streams of Anthropic's Messages API."""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec import Struct

from hotset.core.jsonio import Json
from hotset.core.tools import RECALL_TOOL
from hotset.wire.base import GAVE_UP, Splicer, decoded_arguments
from hotset.wire.sse import Event, encode


def is_recall(part: Json) -> bool:
    return part.get("type") == "tool_use" and part.get("name") == RECALL_TOOL


class _Open(Struct):
    start: Json
    shown_as: int | None
    deltas: list[Json] = []

    def finished(self) -> Json:
        block, strings = dict(self.start), defaultdict[str, list[str]](list)
        for delta in self.deltas:
            for key, value in delta.items():
                if key == "citation":
                    block["citations"] = [*(block.get("citations") or ()), value]
                elif key == "signature" or (key != "type" and block.get("type") == "compaction"):
                    block[key] = value
                elif key != "type" and isinstance(value, str):
                    strings[key].append(value)
        if arguments := "".join(strings.pop("partial_json", ())):
            decoded = decoded_arguments(arguments)
            block["input"] = decoded if isinstance(decoded, dict) else {}
        return block | {key: (block.get(key) or "") + "".join(s) for key, s in strings.items()}


@dataclass
class MessagesSplicer(Splicer):
    ping = encode({"type": "ping"})
    shown: int = 0
    message: Json = field(default_factory=dict)
    blocks: dict[int, _Open] = field(default_factory=dict)

    def begin(self) -> None:
        super().begin()
        self.message, self.blocks = {}, {}

    def feed(self, event: Event) -> bytes:
        data = event.data
        match data.get("type"):
            case "content_block_delta":
                self.blocks[data["index"]].deltas.append(data["delta"])
            case "message_start":
                self.message = dict(data["message"])
                return event.raw if self.rounds == 1 else b""
            case "content_block_start":
                hidden = is_recall(data["content_block"])
                self.blocks[data["index"]] = _Open(
                    data["content_block"], None if hidden else self.shown
                )
                self.shown += not hidden
            case "content_block_stop":
                pass
            case "message_delta" | "message_stop":
                usage = {k: v for k, v in (data.get("usage") or {}).items() if v is not None}
                self.message |= data.get("delta") or {}
                self.message["usage"] = (self.message.get("usage") or {}) | usage
                self.held.append(event)
                return b""
            case kind:
                self.failed |= kind == "error"
                return event.raw
        index = self.blocks[data["index"]].shown_as
        if data.get("incomplete"):
            # It is no part of the reply, and a fallback model's first block takes its index.
            del self.blocks[data["index"]]
            self.shown -= index is not None
        if index is None:
            return b""
        return event.raw if index == data["index"] else encode(data | {"index": index})

    def reply(self) -> Json | None:
        if not self.held or self.held[-1].data["type"] != "message_stop":
            return None
        return self.message | {"content": [block.finished() for block in self.blocks.values()]}

    def ending(self, merged: Json | None) -> bytes:
        if merged is None:
            return b"".join(event.raw for event in self.held)
        events: list[Json] = []
        if len(merged["content"]) > self.shown:
            at: Json = {"index": self.shown}
            events += [
                {"type": "content_block_start", "content_block": {"type": "text", "text": ""}} | at,
                {"type": "content_block_delta", "delta": {"type": "text_delta", "text": GAVE_UP}}
                | at,
                {"type": "content_block_stop"} | at,
            ]
        last: Json = self.held[-2].data if len(self.held) > 1 else {"type": "message_delta"}
        delta = (last.get("delta") or {}) | {"stop_reason": merged.get("stop_reason")}
        events += [last | {"delta": delta, "usage": merged["usage"]}, self.held[-1].data]
        return b"".join(map(encode, events))

    def error(self, error: Json) -> bytes:
        return encode(error | {"type": "error"})
