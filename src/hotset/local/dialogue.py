"""Between Chat Completions requests and a local model's tokens."""

import json
import re
import secrets
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, chain, groupby
from operator import itemgetter
from typing import Any

from hotset.base.jsonio import Json
from hotset.core.conversation.tools import describe
from hotset.local.models import Tokenizer

CALL_TAG = "<tool_call>"
_CALL = re.compile(rf"{CALL_TAG}(.*?)</tool_call>", re.S)


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    settled: int
    """The tokens before the cue for a reply. Later prompts begin with these."""
    spans: dict[str, tuple[int, int]]
    """Where each tool result lies, by the id of its call."""


class Template:
    """A model is offered tools only if its chat template writes calls as <tool_call> tags."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.has_tools = CALL_TAG in tokenizer.get_chat_template()
        added = tokenizer.added_tokens_decoder.items()
        self.control_ids = {number for number, token in added if token.special}
        controls = tokenizer.convert_ids_to_tokens(list(self.control_ids))
        self._controls = re.compile("|".join(map(re.escape, controls)) or "(?!)")
        # A tokenizer cuts the text at these itself, before it does anything else.
        cuts = [t.content for _, t in added if t.special and not (t.lstrip or t.normalized)]
        self._cuts = re.compile(f"(?={'|'.join(map(re.escape, cuts)) or '(?!)'})")
        self._encoded: dict[str, Any] = {}

    def prompt(self, messages: Sequence[Json], tools: Sequence[Json] = ()) -> Prompt:
        messages = [self._defused(message) for message in messages]
        shown = messages if self.has_tools else _without_tools(messages)
        offered = list(tools) if self.has_tools and tools else None
        settled, text = (
            self.tokenizer.apply_chat_template(
                shown, tools=offered, add_generation_prompt=cue, tokenize=False
            )
            for cue in (False, True)
        )
        ids, token_at = self._encode(text)
        spans, reached = {}, 0
        for message in messages:
            content = message["content"].strip() if message["role"] == "tool" else ""
            if content and (start := text.find(content, reached)) >= 0:
                reached = start + len(content)
                spans[message["tool_call_id"]] = token_at(start), token_at(reached)
        cued = len(text) > len(settled) and text.startswith(settled)
        return Prompt(ids, token_at(len(settled)) if cued else len(ids) - 1, spans)

    def response(self, prompt_tokens: int, written: Sequence[int], *, cut: bool) -> Json:
        text = self.tokenizer.decode(written, skip_special_tokens=True)
        calls = []
        for match in _CALL.finditer(text) if self.has_tools else ():
            # What is not a well-formed call stays in the text, where the user can see it.
            with suppress(ValueError, LookupError, TypeError):
                asked = json.loads(match[1])
                calls.append(tool_call(str(asked["name"]), asked["arguments"]))
                text = text.replace(match[0], "")
        message: Json = {"role": "assistant", "content": text.strip()}
        message |= {"tool_calls": calls} if calls else {}
        reason = "length" if cut else "tool_calls" if calls else "stop"
        return {
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": len(written)},
        }

    def _encode(self, text: str) -> tuple[list[int], Callable[[int], int]]:
        """The tokens, and the first of them to hold a character. A turn is tokenised once."""
        pieces = [piece for piece in self._cuts.split(text) if piece]
        for piece in pieces:
            self._encoded[piece] = self._encoded.pop(piece, None) or self.tokenizer(
                piece, add_special_tokens=False, return_offsets_mapping=True, verbose=False
            )
        # Evicted turns are wanted for a while yet, by the prompt that is behind.
        for stale in list(self._encoded)[: -2 * len(pieces)]:
            del self._encoded[stale]
        encoded = [self._encoded[piece] for piece in pieces]
        characters = [0, *accumulate(map(len, pieces[:-1]))]
        tokens = [0, *accumulate(len(each.input_ids) for each in encoded)]

        def token_at(character: int) -> int:
            n = bisect_right(characters, character) - 1
            within = character - characters[n]
            return tokens[n] + bisect_right(encoded[n].offset_mapping, within, key=itemgetter(1))

        return list(chain.from_iterable(each.input_ids for each in encoded)), token_at

    def _defused(self, message: Json) -> Json:
        """A file that spells a control token must not be able to end its turn and start another."""
        content = message.get("content") or ""
        text = content if isinstance(content, str) else "\n".join(p["text"] for p in content)
        text = self._controls.sub(lambda found: f"{found[0][0]}\u200b{found[0][1:]}", text)
        defused = message | {"content": text.encode(errors="replace").decode()}
        if calls := message.get("tool_calls"):
            # Templates take a call's arguments as a dict.
            functions = [call["function"] for call in calls]
            defused["tool_calls"] = [
                call | {"function": function | {"arguments": json.loads(function["arguments"])}}
                for call, function in zip(calls, functions, strict=True)
            ]
        return defused


def tool_call(name: str, arguments: object) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call_{secrets.token_hex(6)}", "type": "function", "function": function}


def _fenced(label: str, text: str) -> str:
    """Small models know a code fence. This one is too long for the text to close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{label}:\n{fence}\n{text}\n{fence}"


def _without_tools(messages: Sequence[Json]) -> list[Json]:
    """Results are quoted in the user's turn. Many templates insist that the roles alternate."""
    labels, turns = {}, []
    for message in messages:
        for call in message.get("tool_calls") or ():
            labels[call["id"]] = describe(call["function"]["name"], call["function"]["arguments"])
        if message["role"] == "tool":
            label = labels[message["tool_call_id"]].label
            turns.append(("user", _fenced(label, message["content"])))
        elif message["content"] or not message.get("tool_calls"):
            turns.append((message["role"], message["content"]))
    return [
        {"role": role, "content": "\n\n".join(text for _, text in run)}
        for role, run in groupby(turns, lambda turn: turn[0])
    ]
