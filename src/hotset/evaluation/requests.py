"""A task's turns as a request, in either API's format."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from hotset import wire
from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.evaluation.tasks import SYSTEM, Round, Said, Scripted
from hotset.loop import rule_out
from hotset.providers import model_named
from hotset.wire.reader import Reader

Api = Literal["messages", "chat"]

TOOL = {"name": "shell", "description": "Runs a command."}
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}


@dataclass(frozen=True)
class Speller:
    api: Api
    model: str
    max_output: int
    temperature: float | None = None

    def request(self, turns: Sequence[Scripted]) -> Json:
        request = self._blank()
        for number, turn in enumerate(turns):
            if isinstance(turn, Said):
                request["messages"].append({"role": turn.role, "content": turn.text})
            elif isinstance(turn, Round):
                request["messages"] += self._round(f"call{number:05}", turn)
            else:
                request = rule_out(request, turn.note)
        return request

    def _blank(self) -> Json:
        request: Json = {"model": self.model}
        if self.temperature is not None:
            request["temperature"] = self.temperature
        if self.api == "messages":
            tools = [TOOL | {"input_schema": SCHEMA}]
            fields = {"system": SYSTEM, "max_tokens": self.max_output}
            return request | fields | {"tools": tools, "messages": []}
        return request | {
            "max_completion_tokens": self.max_output,
            "tools": [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}],
            "messages": [{"role": "system", "content": SYSTEM}],
        }

    def _round(self, call_id: str, turn: Round) -> list[Json]:
        arguments = {"command": turn.command}
        if self.api == "messages":
            use = {"type": "tool_use", "id": call_id, "name": TOOL["name"], "input": arguments}
            result = {"type": "tool_result", "tool_use_id": call_id, "content": turn.output}
            return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
        function = {"name": TOOL["name"], "arguments": json.dumps(arguments)}
        call = {"id": call_id, "type": "function", "function": function}
        return [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": turn.output},
        ]


def tokens_in(request: Json) -> int:
    """An estimate of the provider's count, by the engine's own reading of the request."""
    parsed = Reader().read(jsonio.dumps(request), wire.detect(request))
    counted = parsed.head.tokens + sum(step.tokens for step in parsed.history.steps)
    return round(counted * model_named(parsed.model).profile.ratio)
