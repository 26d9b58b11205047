import copy
import json

from ..prompt import Call
from .answer import KEY, Answer

PROMPT_FIELDS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class MessagesClient:
    """Spells history as Claude Code does: one mark on the system text, and one that moves."""

    path = "/v1/messages"
    model = "claude-sonnet-4-6"

    @property
    def headers(self):
        return {"x-api-key": KEY, "anthropic-version": "2023-06-01"}

    def tool(self, name, schema):
        return {"name": name, "description": f"The {name} tool.", "input_schema": schema}

    def say(self, history, text):
        for block in [{"type": "text", "text": text}] if isinstance(text, str) else text:
            self._add(history, block)

    def give(self, history, call, output, error):
        block = {"type": "tool_result", "tool_use_id": call.id, "content": output}
        self._add(history, block | ({"is_error": True} if error else {}))

    def _add(self, history, block):
        if not history or history[-1]["role"] != "user":
            history.append({"role": "user", "content": []})
        history[-1]["content"].append(block)

    def spell(self, call):
        return [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}]

    def echo(self, history, items):
        if items:
            history.append({"role": "assistant", "content": items})

    def body(self, agent):
        mark = {"type": "ephemeral"} | ({"ttl": "1h"} if agent.ttl == "1h" else {})
        marked = {"cache_control": mark} if agent.ttl else {}
        *earlier, last = agent.history
        last = last | {"content": [*last["content"][:-1], last["content"][-1] | marked]}
        system = [{"type": "text", "text": agent.system, **marked}]
        return {"max_tokens": 4_096, "system": system, "messages": [*map(_plain, earlier), last]}

    def assemble(self, events):
        start, *middle, ending, stop = [e for e in copy.deepcopy(events) if e["type"] != "ping"]
        outline = [start["type"], ending["type"], stop["type"]]
        assert outline == ["message_start", "message_delta", "message_stop"], outline
        message, block, spelled = start["message"], None, ""
        assert message["content"] == []
        for event in middle:
            assert event["index"] == len(message["content"]), "block indexes have a gap"
            assert (block is None) == (event["type"] == "content_block_start"), event
            if event["type"] == "content_block_start":
                block, spelled = event["content_block"], ""
            elif event["type"] == "content_block_stop":
                message["content"].append(
                    block | ({"input": json.loads(spelled)} if spelled else {})
                )
                block = None
            elif (delta := event["delta"])["type"] == "input_json_delta":
                assert "input" in block
                spelled += delta["partial_json"]
            elif delta["type"] == "citations_delta":
                block["citations"].append(delta["citation"])
            else:
                key = delta["type"].removesuffix("_delta")
                block[key] += delta[key]
        assert block is None, "a block was left open"
        usage = (message.get("usage") or {}) | (ending.get("usage") or {})
        return message | ending["delta"] | {"usage": usage}

    def read(self, message):
        assert (message["type"], message["role"]) == ("message", "assistant")
        content, usage = message["content"], message.get("usage")
        calls = [Call(b["name"], b["input"], b["id"]) for b in content if b["type"] == "tool_use"]
        assert message["stop_reason"], "no stop reason"
        assert (message["stop_reason"] == "tool_use") == bool(calls), message["stop_reason"]
        return Answer(
            text="".join(block["text"] for block in content if block["type"] == "text"),
            thinking=[block["thinking"] for block in content if block["type"] == "thinking"],
            calls=calls,
            items=content,
            prompt_tokens=sum(usage.get(key) or 0 for key in PROMPT_FIELDS) if usage else None,
            whole=message,
        )


def _plain(message):
    """A user message of one text block becomes a string once its mark has moved on."""
    match message:
        case {"role": "user", "content": [{"type": "text", "text": text, **rest}]} if not rest:
            return {"role": "user", "content": text}
    return message
