"""What Chat Completions and Responses have in common."""

import json
import re

from .prompt import Part, require

NAME = re.compile(r"[A-Za-z0-9_-]{1,128}")
ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


def error(status, message, code=None, param=None):
    kind = "rate_limit_error" if status == 429 else "invalid_request_error"
    kind = "server_error" if status >= 500 else kind
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


def read_content(kind, content, text_types, other_types, **fields):
    """One part for a whole message or tool output."""
    if isinstance(content, str):
        return Part(kind, content, **fields)
    require(isinstance(content, list), "content: expected a string or an array of parts")
    for item in content:
        require(item["type"] in text_types | other_types, f"Invalid value: '{item['type']}'")
    text = "\n".join(item["text"] for item in content if item["type"] in text_types)
    others = [item for item in content if item["type"] in other_types]
    marked = any(item.get("prompt_cache_breakpoint") for item in content)
    return Part(kind, text, attachments=others, mark="explicit" if marked else None, **fields)


def read_tool(tool, definition):
    name = definition.get("name", tool["type"])
    if tool["type"] == "function":
        require("name" in definition and NAME.fullmatch(name), "tools: missing or invalid name")
        schema = definition.get("parameters") or {}
        if definition.get("strict"):
            closed = schema.get("additionalProperties") is False
            complete = set(schema.get("required", ())) == set(schema.get("properties", ()))
            require(closed and complete, f"Invalid schema for function '{name}'")
    return Part("tool", json.dumps(tool, sort_keys=True), tool, name=name)


def check_request(prompt):
    names = [part.name for part in prompt.of("tool")]
    require(len(set(names)) == len(names), "tools: names must be unique")
    require(not prompt.body.keys() & {"thinking", "cache_control"}, "Unknown parameter")


def input_details(usage):
    return {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
