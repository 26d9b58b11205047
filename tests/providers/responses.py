"""OpenAI Responses: replies and streams."""

import time

from .models import reasons
from .openai_common import error, input_details
from .prompt import count_tokens, fragments, new_id
from .responses_rules import AFTER_REASONING, CALLS, follower_of, read
from .thinking import seal

__all__ = ["count", "error", "error_event", "events", "is_text", "read", "respond"]


def count(prompt):
    return {"object": "response.input_tokens", "input_tokens": prompt.tokens}


def error_event(message):
    return {"type": "error", "code": "server_error", "message": message, "param": None}


def is_text(event):
    return event["type"] == "response.output_text.delta"


def respond(prompt, reply, stored):
    body = prompt.body
    response = {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "instructions": body.get("instructions"),
        "model": prompt.model,
        "output": _output(body, reply, stored),
        "parallel_tool_calls": body.get("parallel_tool_calls", True),
        "previous_response_id": body.get("previous_response_id"),
        "store": body.get("store", True),
        "tool_choice": body.get("tool_choice", "auto"),
        "tools": body.get("tools", []),
        "usage": None,
    }
    if reply.usage:
        reasoning = count_tokens(reply.thinking) if reply.thinking else 0
        response["usage"] = {
            "input_tokens": prompt.tokens,
            "input_tokens_details": input_details(prompt.usage),
            "output_tokens": reply.tokens,
            "output_tokens_details": {"reasoning_tokens": reasoning},
            "total_tokens": prompt.tokens + reply.tokens,
        }
    if response["store"] is not False:
        said = body["input"]
        said = [{"role": "user", "content": said}] if isinstance(said, str) else said
        stored[response["id"]] = said + response["output"]
    return response


def _output(body, reply, stored):
    output = [dict(item) for item in reply.blocks]
    if reply.text or not (reply.calls or output):
        part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        message = {"type": "message", "id": new_id("msg_"), "role": "assistant"}
        output.append(message | {"status": "completed", "content": [part]})
    for call in reply.calls:
        custom = isinstance(call.arguments, str)
        kind, prefix = ("custom_tool_call", "ctc_") if custom else ("function_call", "fc_")
        item = {"type": kind, "id": new_id(prefix), "call_id": call.id, "name": call.name}
        item |= {CALLS[kind]: call.spelled, "status": "completed"}
        output.append(item | ({"namespace": call.namespace} if call.namespace else {}))
    if reply.thinking is None or not reasons(body["model"]):
        return output

    if not reply.blocks:
        output[0]["id"] += AFTER_REASONING
    summary = [{"type": "summary_text", "text": reply.thinking}] if reply.thinking else []
    reasoning = {"type": "reasoning", "id": new_id("rs_"), "summary": summary}
    token = seal(follower_of(output[0]))
    if body.get("store") is not False:
        stored[reasoning["id"]] = token
    if body.get("store") is False or "reasoning.encrypted_content" in (body.get("include") or ()):
        reasoning["encrypted_content"] = token
    return [reasoning, *output]


def events(prompt, response):
    for number, (kind, fields) in enumerate(_events(response)):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _events(response):
    opening = response | {"status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": opening}
    yield "in_progress", {"response": opening}
    for index, item in enumerate(response["output"]):
        yield "output_item.added", {"output_index": index, "item": _begun(item)}
        for kind, fields in _item_events(item):
            yield kind, {"output_index": index, "item_id": item["id"], **fields}
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": response}


def _begun(item):
    kind = item["type"]
    if kind == "message":
        return item | {"status": "in_progress", "content": []}
    if kind in CALLS:
        return item | {"status": "in_progress", CALLS[kind]: ""}
    if kind == "reasoning":
        # Only the finished item has all of the encrypted content.
        partial = {key: item[key][:16] for key in item.keys() & {"encrypted_content"}}
        return item | {"summary": []} | partial
    return item


def _item_events(item):
    def spell(kind, key, text, **fields):
        for piece in fragments(text):
            yield f"{kind}.delta", {"delta": piece, **fields}
        yield f"{kind}.done", {key: text, **fields}

    kind = item["type"]
    if kind in CALLS:
        yield from spell(f"{kind}_{CALLS[kind]}", CALLS[kind], item[CALLS[kind]])
    elif kind == "message":
        for index, part in enumerate(item["content"]):
            yield "content_part.added", {"content_index": index, "part": part | {"text": ""}}
            yield from spell("output_text", "text", part["text"], content_index=index, logprobs=[])
            yield "content_part.done", {"content_index": index, "part": part}
    elif kind == "reasoning":
        for index, part in enumerate(item["summary"]):
            where = {"summary_index": index}
            yield "reasoning_summary_part.added", where | {"part": part | {"text": ""}}
            yield from spell("reasoning_summary_text", "text", part["text"], **where)
            yield "reasoning_summary_part.done", where | {"part": part}
