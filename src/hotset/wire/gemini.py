"""Gemini's own API, `generateContent`.

Each call keeps its thought signature. An image or an output that leaves takes its own along.
A call may have no id, and clients make up their own, so calls and results pair by name and order.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.base.prices import Usage
from hotset.core.conversation.blocks import (
    Answer,
    Attachment,
    Block,
    Kind,
    Message,
    Role,
    blocks_in,
)
from hotset.core.conversation.identity import said_before
from hotset.core.conversation.tools import RECALL_TOOL, arguments_text
from hotset.core.prompt.recall import DESCRIPTION, SCHEMA
from hotset.providers.profile import Caching
from hotset.wire import attachments, media
from hotset.wire.base import (
    Format,
    Outgoing,
    Request,
    Splicer,
    count,
    expect,
    weighed_as,
    with_media,
    without_calls,
)
from hotset.wire.gemini_stream import (
    GeminiSplicer,
    candidate_of,
    is_call,
    parts_in,
    text_of,
    with_parts,
)

_SNAKE_CASE = {
    "functionCall": "function_call",
    "functionResponse": "function_response",
    "functionDeclarations": "function_declarations",
    "thoughtSignature": "thought_signature",
    "codeExecutionResult": "code_execution_result",
    "cachedContent": "cached_content",
    "generationConfig": "generation_config",
    "candidateCount": "candidate_count",
    "continuationToken": "continuation_token",
    "toolConfig": "tool_config",
    "functionCallingConfig": "function_calling_config",
    "allowedFunctionNames": "allowed_function_names",
}
"""A request may spell its fields either way."""
UNCHECKED = "skip_thought_signature_validator"
"""Google's signature for a part that the model did not write."""
_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED"}
_PATH = re.compile(r"/models/([^/:]+):(generateContent|streamGenerateContent)$")


def implied_by(path: str, query: Mapping[str, str]) -> Json | None:
    """What the URL says that other APIs have in the body. None if it is not for this API."""
    if not (found := _PATH.search(path)):
        return None
    streams = found[2] != "generateContent"
    # Without `alt=sse` a stream is one JSON array, which no SDK asks for.
    return None if streams and query.get("alt") != "sse" else {"model": found[1], "stream": streams}


class _Call(Block):
    given_id: str = ""


def _key(holder: Json, name: str) -> str:
    return name if name in holder else _SNAKE_CASE.get(name, name)


def _get(holder: Any, *path: str) -> Any:
    for name in path:
        holder = holder.get(_key(holder, name)) if isinstance(holder, dict) else None
    return holder


def _parts(content: Json) -> list[Json]:
    parts = content.get("parts") or []
    listed = [parts] if isinstance(parts, dict) else expect(parts, list, "`parts`")
    return [expect(part, dict, "a part") for part in listed]


def _block(part: Json, slot: int, role: Role) -> Block:
    if (call := _get(part, "functionCall")) is not None:
        name, arguments = expect(_get(call, "name"), str, "a call's name"), call.get("args") or {}
        made = _Call(Kind.CALL, slot, arguments_text(arguments), name, name, arguments)
        made.given_id = str(call.get("id") or "")
        made.signature = str(_get(part, "thoughtSignature") or "")
        return made
    if (result := _get(part, "functionResponse")) is not None:
        name, response = (
            expect(_get(result, "name"), str, "a result's name"),
            result.get("response"),
        )
        values = list(response.values()) if isinstance(response, dict) else []
        plain = len(values) == 1 and isinstance(values[0], str)
        block = Block(Kind.RESULT, slot, values[0] if plain else arguments_text(response), name)
        block.error = bool(_get(response, "error"))
        return with_media(block, _parts(result))
    if isinstance(text := part.get("text"), str):
        return Block(Kind.THINKING if part.get("thought") else Kind.TEXT, slot, text)
    if part.keys() <= {"thought", _key(part, "thoughtSignature")}:
        return Block(Kind.THINKING, slot)
    if role is Role.USER and attachments.is_among(part):
        return attachments.file_block(part, slot)
    if isinstance(output := _get(part, "codeExecutionResult", "output"), str):
        served = Attachment(Kind.OTHER, slot, output, label="code_execution result", part=slot)
    elif attachments.is_among(part):
        # A recall gives it back in the user's role, which has no thoughts.
        own = ("thought", _key(part, "thoughtSignature"))
        file = {key: value for key, value in part.items() if key not in own}
        served = attachments.holding(file, slot, f"generated {media.label(file)}")
    else:
        return with_media(Block(Kind.OTHER, slot), [part])
    served.signature = str(_get(part, "thoughtSignature") or "")
    return served


def _with_text(part: Json, text: str) -> Json:
    key = _key(part, "functionResponse")
    result = {name: value for name, value in part[key].items() if name != "parts"}
    response = {"error" if _get(result, "response", "error") else "output": text}
    return part | {key: result | {"response": response}}


class Gemini(Format):
    name = "gemini"
    messages_field, system_field = "contents", "systemInstruction"
    usage_field = "usageMetadata"
    parts_field = "parts"
    adds_calls = False
    recall_tool: ClassVar[Json] = {
        "name": RECALL_TOOL,
        "description": DESCRIPTION,
        "parametersJsonSchema": SCHEMA,
    }

    def listed(self, raw: jsonio.Bytes | None) -> list[jsonio.Bytes]:
        """One message may stand in place of a list."""
        return [raw] if raw and bytes(raw).lstrip().startswith(b"{") else super().listed(raw)

    def parse(self, data: Json) -> Message:
        role = Role.ASSISTANT if data.get("role") == "model" else Role.USER
        blocks = [_block(part, slot, role) for slot, part in enumerate(_parts(data))]
        if role is Role.USER:
            if any(block.kind is Kind.RESULT for block in blocks):
                # A file beside a result is a tool's. A fold would leave it alone, as the user's.
                for block in blocks:
                    block.fixed = block.kind is Kind.OTHER
            return Message(
                role, [each for b in blocks for each in attachments.split(b, b.slot)], data
            )
        # A client may keep each chunk of a streamed text as a part.
        text = "".join(block.text for block in blocks if block.kind is Kind.TEXT)
        said = [Block(Kind.TEXT, 0, text)] if text else []
        return Message(Role.ASSISTANT, said + [b for b in blocks if b.kind is not Kind.TEXT], data)

    def system_parts(self, system: Any) -> list[Json]:
        parts = _parts(system) if isinstance(system, dict) else []
        return [part | {"type": "text"} for part in parts]

    def declared_in(self, tools: list[Json]) -> list[Json]:
        groups = (_get(tool, "functionDeclarations") or [] for tool in tools)
        listed = (expect(group, list, "`functionDeclarations`") for group in groups)
        return [expect(each, dict, "a function") for group in listed for each in group]

    def with_recall(self, tools: list[Json]) -> list[Json]:
        for at, tool in enumerate(tools):
            if declared := tool.get(key := _key(tool, "functionDeclarations")):
                return [*tools[:at], tool | {key: [*declared, self.recall_tool]}, *tools[at + 1 :]]
        return [*tools, {"functionDeclarations": [self.recall_tool]}]

    def revise(self, message: Message, changes: Mapping[int, str | None]) -> Message | None:
        if message.role is Role.ASSISTANT:
            return message
        parts = [
            _with_text(part, text) if (text := changes.get(slot)) else part
            for slot, part in enumerate(_parts(message.data))
            if changes.get(slot, "") is not None
        ]
        return weighed_as(self.parse(message.data | {"parts": parts}), message) if parts else None

    def parts_in(self, data: Json) -> list[Json]:
        return _parts(data)

    def stand_in(self, part: Json, stub: str) -> list[Json]:
        signed = _key(part, "thoughtSignature")
        unchecked = {signed: UNCHECKED} if part.get(signed) else {}
        if result := part.get(key := _key(part, "codeExecutionResult")):
            return [part | {key: result | {"output": stub}} | unchecked]
        return [{"text": stub} | unchecked]

    def note(self, text: str) -> Message:
        return self.parse({"role": "user", "parts": [{"text": text}]})

    def call(self, call_id: str, tool: str, arguments: Json) -> Message:
        part = {"functionCall": {"name": tool, "args": arguments}}
        return self.parse({"role": "model", "parts": [part]})

    def results(self, answers: Sequence[tuple[Block, Answer]]) -> list[Message]:
        def part(call: Block, answer: Answer) -> Json:
            result: Json = {"name": call.name, "response": {"output": answer.text}}
            result |= {"id": call.given_id} if isinstance(call, _Call) and call.given_id else {}
            result |= {"parts": answer.media} if answer.media and not answer.attached else {}
            return {"functionResponse": result}

        # Only the newest models take files inside a result, and not of every kind.
        files = [file for _, answer in answers if answer.attached for file in answer.media]
        parts = jsonio.loads(jsonio.dumps([part(call, answer) for call, answer in answers] + files))
        return [self.parse({"role": "user", "parts": parts})]

    def join(self, messages: Sequence[Message]) -> list[Message]:
        """All results go in one message. hotset's own come first here, and answer later calls."""
        answering = [message for message in messages if blocks_in([message], Kind.RESULT)]
        if len(answering) < 2:
            return list(messages)
        parts = [part for m in (*answering[1:], answering[0]) for part in _parts(m.data)]
        parts.sort(key=lambda part: _get(part, "functionResponse") is None)
        joined = self.parse(answering[1].data | {"parts": parts})
        return [joined, *(message for message in messages if message not in answering)]

    def with_new_ids(self, messages: Sequence[Message], taken: Collection[str]) -> list[Message]:
        return list(messages)

    def out_of_reach(self, request: Request) -> str | None:
        if _get(request.options, "cachedContent"):
            return "the provider holds its tools and the start of its history"
        if _get(request.options, "generationConfig", "candidateCount") not in (None, 1):
            return "it asks for several replies"
        if _get(self._calling(request), "streamFunctionCallArguments"):
            return "its calls come in pieces"
        return super().out_of_reach(request)

    def _calling(self, request: Request) -> Any:
        return _get(request.options, "toolConfig", "functionCallingConfig")

    def may_call_recall(self, request: Request) -> bool:
        calling = self._calling(request)
        forbidden = _get(calling, "mode") in ("NONE", "none")
        return not (forbidden or _get(calling, "allowedFunctionNames"))

    def caching(self, request: Request) -> Caching:
        return request.profile.automatic_cache(request.model, request.options)

    def body(self, request: Request, outgoing: Outgoing) -> bytes:
        fields = dict(request.fields)
        if outgoing.offer_recall:
            fields["tools"] = request.head.with_recall
        if outgoing.earlier:
            # It resumes the reply that has just ended, and no later one.
            fields.pop(_key(fields, "continuationToken"), None)
        if outgoing.forbid_tools:
            fields[_key(fields, "toolConfig")] = b'{"functionCallingConfig":{"mode":"NONE"}}'
        messages = list(outgoing.messages)
        for at in range(1, len(messages)):
            if not messages[at].source:
                messages[at] = _in_order_of_calls(messages[at], messages[at - 1])
        return self._assemble(fields, messages)

    def echo(self, reply: Json, request: Request) -> list[Json]:
        return [{"role": "model", "parts": parts}] if (parts := parts_in(reply)) else []

    def usage(self, reply: Json) -> Usage | None:
        usage = reply.get("usageMetadata")
        prompt = count(usage, "promptTokenCount")
        read = min(count(usage, "cachedContentTokenCount"), prompt)
        output = count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount")
        return Usage(prompt - read, read, output=output) if prompt else None

    def was_cut(self, reply: Json) -> bool:
        return candidate_of(reply).get("finishReason") not in (None, "STOP")

    def merge(
        self, replies: Sequence[Json], hidden: Sequence[Collection[int]], excuse: str
    ) -> Json:
        rounds = zip(replies, hidden, strict=True)
        shown = [without_calls(parts_in(reply), is_call, calls) for reply, calls in rounds]
        texts = ["".join(map(text_of, parts)) for parts in shown]
        parts = [
            part
            for each, text, earlier in zip(shown, texts, said_before(texts), strict=True)
            for part in each
            if text != earlier or not text_of(part)
        ]
        if hidden[-1] and not any(map(is_call, parts)) and not self.was_cut(replies[-1]):
            parts.append({"text": excuse})
        return with_parts(replies[-1], parts)

    def inflate(self, reply: Json, tokens: int) -> Json:
        usage = reply.get("usageMetadata") or {}
        added = tokens - count(usage, "promptTokenCount")
        names = ("promptTokenCount", "cachedContentTokenCount", "totalTokenCount")
        return reply | {
            "usageMetadata": usage | {n: max(count(usage, n) + added, 0) for n in names}
        }

    def splicer(self, request: Request) -> Splicer:
        return GeminiSplicer(request)

    def error(self, status: int, message: str) -> Json:
        name = _STATUSES.get(status, "INVALID_ARGUMENT" if status < 500 else "UNAVAILABLE")
        return {"error": {"code": status, "message": message, "status": name}}


def _in_order_of_calls(message: Message, reply: Message) -> Message:
    names = [call.name for call in blocks_in([reply], Kind.CALL)]
    results, parts = blocks_in([message], Kind.RESULT), _parts(message.data)
    answered = [result.call_id for result in results]
    if answered == names or sorted(answered) != sorted(names):
        return message
    slots = {name: iter([r.slot for r in results if r.call_id == name]) for name in names}
    others = [parts[block.slot] for block in message.blocks if block.kind is not Kind.RESULT]
    ordered = [*(parts[next(slots[name])] for name in names), *others]
    return Message(message.role, message.blocks, message.data | {"parts": ordered})
