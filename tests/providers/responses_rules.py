"""Reads an OpenAI Responses request, and refuses what the API refuses."""

import json

from .openai_common import ROLES, check_request, read_content, read_tool
from .prompt import Part, Prompt, require
from .thinking import unseal

CALLS = {"function_call": "arguments", "custom_tool_call": "input"}
INPUT_PARTS = {"input_image", "input_file", "input_audio"}
ID_PREFIXES = {"message": "msg", "function_call": "fc", "reasoning": "rs"}
AFTER_REASONING = "_r"  # ends the id of an item that followed a reasoning item


def read(body, headers, stored, counting=False):
    items = body.get("input", [])
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    previous = body.get("previous_response_id")
    require(isinstance(items, list) and (items or previous), "input: expected a string or array")
    require(not (previous and body.get("conversation")), "previous_response_id and conversation")
    if previous:
        require(
            previous in stored, "Previous response not found", code="previous_response_not_found"
        )
        items = stored[previous] + items
        body = body | {"input": items}
    _check_order(items, body, stored)

    parts = list(_read_tools(body.get("tools") or []))
    if body.get("instructions"):
        parts.append(Part("system", body["instructions"]))
    parts += [part for item in items for part in _read_item(item)]
    prompt = Prompt("responses", body, headers, parts)
    check_request(prompt)
    return prompt


def follower_of(item):
    """Names the item after a reasoning item, by what every client keeps of it."""
    return item.get("call_id") or item.get("role") or item.get("type", "")


def _read_tools(tools):
    for tool in tools:
        if tool["type"] == "namespace":
            yield from _read_tools(tool["tools"])
        else:
            yield read_tool(tool, tool)


def _read_item(item):
    kind = item.get("type", "message")
    if kind == "message":
        require(item["role"] in ROLES, f"Invalid value for role: '{item['role']}'")
        own = item["role"] == "assistant"
        types = ({"output_text"}, {"refusal"}) if own else ({"input_text"}, INPUT_PARTS)
        yield read_content(ROLES[item["role"]], item["content"], *types, raw=item)
    elif kind in CALLS:
        require(isinstance(item[CALLS[kind]], str), f"{CALLS[kind]}: expected a string")
        yield Part("call", item[CALLS[kind]], item, id=item["call_id"], name=item["name"])
    elif kind.removesuffix("_output") in CALLS:
        output, id_ = item["output"], item["call_id"]
        yield read_content("result", output, {"input_text"}, INPUT_PARTS, raw=item, id=id_)
    elif kind == "reasoning":
        yield Part("thinking", "\n".join(piece["text"] for piece in item["summary"]), item)
    elif kind == "additional_tools":
        require(item["role"] == "developer", "additional_tools: role must be 'developer'")
        yield from _read_tools(item["tools"])
    else:
        yield Part("other", json.dumps(item, sort_keys=True), item, name=kind)


def _check_order(items, body, stored):
    waiting, ids, before = [], set(), None
    for item, following in zip(items, [*items[1:], {}], strict=False):
        kind, id_ = item.get("type", "message"), item.get("id")
        if id_:
            require(id_.startswith(ID_PREFIXES.get(kind, "")), f"Invalid 'input.id': '{id_}'")
            require(id_ not in ids, f"Duplicate item found with id {id_}")
            ids.add(id_)
            lonely = id_.endswith(AFTER_REASONING) and before != "reasoning"
            require(not lonely, f"Item '{id_}' was provided without its required 'reasoning' item")
        if kind in CALLS:
            waiting.append((f"{kind}_output", item["call_id"]))
        elif kind.removesuffix("_output") in CALLS:
            pair = (kind, item["call_id"])
            require(pair in waiting, f"No tool call found for output with call_id {pair[1]}")
            waiting.remove(pair)
        elif kind == "reasoning":
            _check_reasoning(item, following, body, stored)
        require(kind != "compaction_trigger" or not following, "compaction_trigger must be last")
        before = kind
    require(not waiting, f"No tool output found for function call {waiting}")


def _check_reasoning(item, following, body, stored):
    token = item.get("encrypted_content")
    if not token:
        token = body.get("store") is not False and stored.get(item.get("id"))
        require(token, f"Item with id '{item.get('id')}' not found", status=404)
    sealed = unseal(token)
    require(sealed, "The encrypted content could not be verified", code="invalid_encrypted_content")
    require(
        sealed[0] == follower_of(following),
        f"Item '{item.get('id')}' of type 'reasoning' was provided without its following item",
    )
