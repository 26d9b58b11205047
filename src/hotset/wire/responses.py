"""OpenAI's Responses API. Each input item is one message to the engine."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar

from hotset.base import jsonio
from hotset.base.jsonio import Bytes, Json
from hotset.core.conversation.blocks import Answer, Block, Kind, Message, Role, digest
from hotset.core.conversation.tools import RECALL_TOOL, arguments_text
from hotset.core.prompt.decisions import HiddenRounds, Outcome
from hotset.core.prompt.recall import DESCRIPTION, SCHEMA
from hotset.providers import ANTHROPIC
from hotset.wire import media, responses_served
from hotset.wire.base import (
    Format,
    Objection,
    Outgoing,
    Request,
    Splicer,
    call_block,
    content_blocks,
    decoded_arguments,
    expect,
    made_by_program,
    plain_block,
    result_block,
    with_text,
    without_calls,
    without_repeats,
)
from hotset.wire.openai import ROLES, OpenAIFormat
from hotset.wire.responses_stream import ResponsesSplicer, is_call, text_of, without_recall_tool

ENCRYPTED_CHARS_PER_TOKEN = 8
TOOLS_ITEM_WITHIN = 4
_CLIENT_RUN = frozenset(
    {"computer_call", "local_shell_call", "shell_call", "apply_patch_call", "mcp_approval_request"}
)
_CLIENT_SAID = ("compaction_trigger", "configuration_update", "agent_message")
_SERVER_SAID = ("clock_call_output", "program_output")


def _tools_item(messages: Sequence[Message]) -> int | None:
    """Codex declares its tools inside the input."""
    for index, message in enumerate(messages[:TOOLS_ITEM_WITHIN]):
        if message.data.get("type") == "additional_tools":
            return index
    return None


def _with_tools(message: Message, tools: Any) -> Message:
    return Message(message.role, message.blocks, message.data | {"tools": tools})


class Responses(OpenAIFormat):
    name = "responses"
    messages_field, system_field = "input", "instructions"
    text_part: ClassVar[Json] = {"type": "input_text"}
    prompt_key, output_key = "input_tokens", "output_tokens"
    recall_tool: ClassVar[Json] = {
        "type": "function",
        "name": RECALL_TOOL,
        "description": DESCRIPTION,
        "parameters": SCHEMA,
        "strict": False,
    }

    def for_model(self, model: str) -> Format:
        return _TO_CLAUDE if ANTHROPIC.serves(model) else self

    def listed(self, raw: Bytes | None) -> list[Bytes]:
        """The input may be a string, or absent where the provider holds a prompt or a history."""
        items = [] if raw is None else jsonio.items(raw)
        if items is None:
            text = expect(jsonio.loads(raw or b"") or "", str, "`input` that is not an array")
            return [jsonio.dumps({"role": "user", "content": text})] if text else []
        return items

    def parse(self, data: Json) -> Message:
        kind = expect(data.get("type") or ("message" if "role" in data else ""), str, "`type`")
        match kind:
            case "message":
                role = ROLES.get(expect(data.get("role"), str, "`role`"), Role.USER)
                return Message(role, content_blocks(data.get("content"), role), data)
            case "function_call" | "custom_tool_call":
                arguments = decoded_arguments(data.get("arguments", data.get("input")))
                block = call_block(0, data.get("call_id"), data.get("name"), arguments)
                block.fixed, block.custom = made_by_program(data), kind == "custom_tool_call"
            case "function_call_output" | "custom_tool_call_output" if data.get("call_id"):
                result = result_block(0, data["call_id"], data.get("output"))
                result.fixed = made_by_program(data)
                return Message(Role.USER, [result], data)
            case "reasoning":
                sealed = len(str(data.get("encrypted_content") or "")) // ENCRYPTED_CHARS_PER_TOKEN
                summary = "" if sealed else arguments_text(data.get("summary") or "")
                block = Block(Kind.THINKING, 0, summary, hidden_tokens=sealed)
            case "compaction":
                summary = str(data.get("encrypted_content"))
                size = len(summary) // ENCRYPTED_CHARS_PER_TOKEN
                block = Block(Kind.COMPACTION, 0, call_id=digest(summary), hidden_tokens=size)
                return Message(Role.USER, [block], data)
            case _:
                if not kind:
                    expect(data.get("id"), str, "the `id` of an item with no `type` or `role`")
                block = responses_served.block_of(data) or plain_block(data, 0)
                # Another kind of result must stay beside its call, so its step cannot fold.
                block.fixed = kind.endswith(("_output", "_response"))
                served = kind in _SERVER_SAID or data.get("execution") == "server"
                if (block.fixed and not served) or "role" in data or kind in _CLIENT_SAID:
                    return Message(Role.USER, [block], data)
        return Message(Role.ASSISTANT, [block], data)

    def revise(self, message: Message, changes: Mapping[int, str | None]) -> Message | None:
        """Reasoning stays: the call after it is refused without it."""
        if message.role is Role.ASSISTANT:
            return message
        if (text := changes[0]) is None:
            return None
        output = with_text(message.data.get("output"), text, "input_text")
        return self.parse(message.data | {"output": output})

    def detach(self, message: Message, stubs: Sequence[str | None]) -> list[Message]:
        if message.data.get("type") in (None, "", "message"):
            return super().detach(message, stubs)
        return [*map(self.parse, responses_served.stand_in(message.data, stubs[0] or ""))]

    def join(self, messages: Sequence[Message]) -> list[Message]:
        return sorted(messages, key=lambda m: m.data.get("type") == "compaction_trigger")

    def call(self, call_id: str, tool: str, arguments: Json) -> Message:
        item = {"type": "function_call", "call_id": call_id, "name": tool}
        return self.parse(item | {"arguments": jsonio.dumps(arguments).decode()})

    def results(self, answers: Sequence[tuple[Block, Answer]]) -> list[Message]:
        def output(answer: Answer) -> Any:
            text = {"type": "input_text", "text": answer.text}
            files = [file for file in answer.media if not is_spoken(file, answer)]
            return [text, *files] if files else answer.text

        def is_spoken(file: Json, answer: Answer) -> bool:
            return answer.attached and file.get("type") == media.SPEECH

        def kind(call: Block) -> str:
            return "custom_tool_call_output" if call.custom else "function_call_output"

        results = [
            self.parse({"type": kind(call), "call_id": call.call_id, "output": output(answer)})
            for call, answer in answers
        ]
        # A result takes sound in another shape, and the user's speech keeps the user's role.
        spoken = [file for _, answer in answers for file in answer.media if is_spoken(file, answer)]
        return [*results, self.parse({"role": "user", "content": spoken})] if spoken else results

    def out_of_reach(self, request: Request) -> str | None:
        options = request.options
        if options.get("previous_response_id") or options.get("conversation"):
            return "the provider holds its history"
        if options.get("background") or options.get("prompt") or not request.history.messages:
            return "its prompt or its reply does not pass through hotset"
        return super().out_of_reach(request)

    def has_tools(self, request: Request) -> bool:
        return request.head.has_tools or _tools_item(request.history.messages) is not None

    def body(self, request: Request, outgoing: Outgoing) -> bytes:
        fields, messages = self._fields(request, outgoing), list(outgoing.messages)
        if outgoing.orphans:
            messages = self._without_reasoning(messages, outgoing.orphans)
        index = _tools_item(messages)
        if outgoing.offer_recall and index is not None and not request.head.has_tools:
            fields = {key: raw for key, raw in fields.items() if key != "tools"}
            listed = self._in_namespace(messages[index].data.get("tools") or [])
            messages[index] = _with_tools(messages[index], listed)
        for at, message in enumerate(messages if outgoing.offer_recall else ()):
            if message.data.get("type") == "configuration_update":
                update = message.data.get("tools")
                if isinstance(update, dict) and update.get("replace") is not None:
                    replaced = {"replace": self._in_namespace(update["replace"])}
                    messages[at] = _with_tools(message, update | replaced)
        return self._assemble(fields, messages)

    def _in_namespace(self, declared: Any) -> list[Any]:
        """The tools with recall, which goes among the `functions` if there is such a namespace."""
        tools = list(expect(declared, list, "`tools`"))
        for index, tool in enumerate(tools):
            if isinstance(tool, dict) and (tool.get("type"), tool.get("name")) == (
                "namespace",
                "functions",
            ):
                inner = expect(tool.get("tools") or [], list, "a namespace's `tools`")
                tools[index] = tool | {"tools": [*inner, self.recall_tool]}
                break
        else:
            tools.append(self.recall_tool)
        return tools

    def echo(self, reply: Json, request: Request) -> list[Json]:
        items: list[Json] = expect(reply.get("output") or [], list, "a reply's output")
        bare = [i for i in items if i.get("type") == "reasoning" and not i.get("encrypted_content")]
        if not bare or request.options.get("store") is not False:
            return items
        # The provider kept no copy of this reasoning, and the ids of later items would ask for it.
        return [{k: v for k, v in item.items() if k != "id"} for item in items if item not in bare]

    def objections(self, error: bytes) -> set[Objection]:
        orphan = {Objection.ORPHAN} if b"following item" in error else set()
        return orphan | super().objections(error)

    @staticmethod
    def _without_reasoning(messages: Sequence[Message], refusals: bytes) -> list[Message]:
        """Less the reasoning that the refusals name, and the ids that would ask for it again."""
        kept, orphaned = [], False
        for message in messages:
            data = message.data
            if data.get("type") == "reasoning":
                orphaned = f"'{data.get('id')}'".encode(errors="replace") in refusals
            orphaned &= message.role is Role.ASSISTANT
            if not orphaned:
                kept.append(message)
            elif data.get("type") != "reasoning":
                nameless = {key: value for key, value in data.items() if key != "id"}
                kept.append(Message(message.role, message.blocks, nameless))
        return kept

    def was_cut(self, reply: Json) -> bool:
        return reply.get("status") not in (None, "completed")

    def merge(
        self, replies: Sequence[Json], hidden: Sequence[Collection[int]], excuse: str
    ) -> Json:
        rounds = zip(replies, hidden, strict=True)
        shown = [without_calls(reply["output"], is_call, calls) for reply, calls in rounds]
        output = without_repeats(shown, text_of)
        last = replies[-1]
        goes_on = any(map(is_call, output)) or self.waits_on_client(last) or self.was_cut(last)
        silent = all(item.get("type") == "reasoning" for item in output)
        if (hidden[-1] or silent) and not goes_on:
            text = {"type": "output_text", "text": excuse, "annotations": []}
            message = {"type": "message", "role": "assistant", "status": "completed"}
            output.append(message | {"id": f"msg_{replies[-1].get('id')}"[:60], "content": [text]})
        return replies[-1] | {"output": output}

    def waits_on_client(self, reply: Json) -> bool:
        return any(
            item.get("type") in _CLIENT_RUN or item.get("execution") == "client"
            for item in reply["output"]
        )

    def continuation(
        self, request: Request, replies: Sequence[Json], held: list[Json]
    ) -> tuple[str, Outcome] | None:
        """A stream must keep its first id, but only the last response holds every round."""
        if request.options.get("store") is False:
            return None
        known = replies[0 if request.stream else -1]
        return str(known.get("id")), Outcome(
            str(replies[-1].get("id")), 0, hidden=HiddenRounds([], held)
        )

    def resumed(self, request: Request, known: Callable[[str], Outcome | None]) -> bytes | None:
        previous = request.options.get("previous_response_id")
        continuation = known(previous) if isinstance(previous, str) else None
        if not (continuation and continuation.hidden):
            return None
        fields = request.fields | {"previous_response_id": jsonio.dumps(continuation.link)}
        held = [self.parse(data) for data in continuation.hidden.held]
        return self._assemble(fields, [*held, *request.history.messages])

    def as_declared(self, reply: Json) -> Json:
        return without_recall_tool(reply)

    def splicer(self, request: Request) -> Splicer:
        return ResponsesSplicer(request)


class ResponsesToClaude(Responses):
    """Through a gateway. The shape is the client's, and the rules of thinking are Claude's."""

    name = "responses/claude"
    signs_thinking = True

    def revise(self, message: Message, changes: Mapping[int, str | None]) -> Message | None:
        return None if message.role is Role.ASSISTANT else super().revise(message, changes)


_TO_CLAUDE = ResponsesToClaude()
