"""OpenAI's Chat Completions API."""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.core.conversation.blocks import Answer, Block, Kind, Message, Role
from hotset.core.conversation.tools import RECALL_TOOL
from hotset.core.prompt.recall import DESCRIPTION, SCHEMA
from hotset.wire.base import (
    Outgoing,
    Request,
    Splicer,
    call_block,
    decoded_arguments,
    expect,
    parts_of,
    plain_block,
    result_block,
)
from hotset.wire.chat_stream import ChatSplicer, asks_for_usage
from hotset.wire.openai import ROLES, OpenAIFormat


def _call(call: Json) -> Block:
    detail = expect(call.get("function") or call.get("custom"), dict, "a tool call's function")
    arguments = decoded_arguments(detail.get("arguments", detail.get("input")))
    return call_block(0, call.get("id"), detail.get("name"), arguments)


def _message(reply: Json) -> Json:
    choices = reply.get("choices") or [{}]
    return expect(choices[0].get("message") or {}, dict, "a reply's message")


class Chat(OpenAIFormat):
    name = "chat"
    prompt_key, output_key = "prompt_tokens", "completion_tokens"
    recall_tool: ClassVar[Json] = {
        "type": "function",
        "function": {"name": RECALL_TOOL, "description": DESCRIPTION, "parameters": SCHEMA},
    }

    def parse(self, data: Json) -> Message:
        role = expect(data.get("role"), str, "`role`")
        if role == "tool":
            result = result_block(0, data.get("tool_call_id"), data.get("content"))
            result.fixed = bool(result.media)
            return Message(Role.USER, [result], data)
        blocks = [plain_block(part, 0) for part in parts_of(data.get("content"), "text")]
        if isinstance(reasoning := data.get("reasoning_content"), str):
            blocks.insert(0, Block(Kind.THINKING, 0, reasoning))
        calls = expect(data.get("tool_calls") or [], list, "`tool_calls`")
        blocks += [_call(expect(call, dict, "a tool call")) for call in calls]
        return Message(ROLES.get(role, Role.USER), blocks, data)

    def revise(self, message: Message, changes: Mapping[int, str | None]) -> Message | None:
        if message.role is Role.ASSISTANT:
            return message
        return None if changes[0] is None else self.parse(message.data | {"content": changes[0]})

    def results(self, answers: Sequence[tuple[Block, Answer]]) -> list[Message]:
        return [
            self.parse({"role": "tool", "tool_call_id": call.call_id, "content": answer.text})
            for call, answer in answers
        ]

    def out_of_reach(self, request: Request) -> str | None:
        if request.options.get("n") not in (None, 1):
            return "it asks for several replies"
        return super().out_of_reach(request)

    def body(self, request: Request, outgoing: Outgoing) -> bytes:
        fields = self._fields(request, outgoing)
        if outgoing.want_usage and request.stream and not asks_for_usage(request):
            options = expect(request.options.get("stream_options") or {}, dict, "`stream_options`")
            fields["stream_options"] = jsonio.dumps(options | {"include_usage": True})
        return self._assemble(fields, outgoing.messages)

    def echo(self, reply: Json, request: Request) -> list[Json]:
        said = {k: v for k, v in _message(reply).items() if v and k not in ("annotations", "audio")}
        blank = {"content": None if said.get("tool_calls") else ""}
        return [{"role": "assistant"} | blank | said]

    def was_cut(self, reply: Json) -> bool:
        return reply["choices"][0].get("finish_reason") in ("length", "content_filter")

    def merge(
        self, replies: Sequence[Json], hidden: Sequence[Collection[int]], excuse: str
    ) -> Json:
        messages = [_message(reply) for reply in replies]
        message = {key: value for key, value in messages[-1].items() if key != "tool_calls"}
        for key in ("content", "reasoning_content", "reasoning"):
            if texts := [m[key] for m in messages if isinstance(m.get(key), str) and m[key]]:
                message[key] = "".join(texts)
        made = messages[-1].get("tool_calls") or ()
        choice = replies[-1]["choices"][0] | {"message": message}
        if calls := [call for position, call in enumerate(made) if position not in hidden[-1]]:
            message["tool_calls"] = calls
        elif made and not self.was_cut(replies[-1]):
            choice["finish_reason"] = "stop"
            message["content"] = "\n\n".join(filter(None, [message.get("content"), excuse]))
        return replies[-1] | {"id": replies[0].get("id"), "choices": [choice]}

    def splicer(self, request: Request) -> Splicer:
        return ChatSplicer(request)
