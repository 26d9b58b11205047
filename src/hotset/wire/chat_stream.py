"""Splices streams of OpenAI's Chat Completions API."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from hotset.base.jsonio import Json
from hotset.core.conversation.tools import RECALL_TOOL
from hotset.wire.base import Check, Request, Splicer, decoded_arguments
from hotset.wire.sse import Event, encode

DONE = b"data: [DONE]\n\n"


def name_of(call: Json) -> str:
    return str((call.get("function") or call.get("custom") or {}).get("name") or "")


def asks_for_usage(request: Request) -> bool:
    options = request.options.get("stream_options")
    return isinstance(options, dict) and bool(options.get("include_usage"))


class _Call(Struct):
    fragments: list[Json] = []
    name: str = ""
    shown_as: int | None = None
    sent: int = 0
    hidden: bool = False

    def finished(self) -> Json:
        call = {k: v for fragment in reversed(self.fragments) for k, v in fragment.items() if v}
        call.pop("index", None)
        kind, key = ("custom", "input") if "custom" in call else ("function", "arguments")
        text = "".join((fragment.get(kind) or {}).get(key) or "" for fragment in self.fragments)
        return call | {"type": kind, kind: {"name": self.name, key: text}}

    def arguments(self) -> Any:
        call = self.finished()
        detail = call[call["type"]]
        return decoded_arguments(detail.get("arguments", detail.get("input")))


@dataclass
class ChatSplicer(Splicer):
    envelope: Json = field(default_factory=dict)
    """The first chunk's id, model and so on, which every later one repeats."""
    shown: int = 0
    said: int = 0
    """How many characters of text the client has been given."""
    texts: dict[str, list[str]] = field(default_factory=dict)
    calls: dict[int, _Call] = field(default_factory=dict)
    finish: str | None = None
    usage: Json | None = None

    def begin(self, check: Check | None = None) -> None:
        super().begin(check)
        self.texts, self.calls, self.finish, self.usage = defaultdict(list), {}, None, None

    def feed(self, event: Event) -> bytes:
        data = event.data
        if data.get("error"):
            self.failed = True
            return event.raw
        self.usage = data.get("usage") or self.usage
        if not data.get("choices"):
            if self.finish or data.get("usage") or b"[DONE]" in event.raw:
                wanted = not data.get("usage") or asks_for_usage(self.request)
                self.held += [event] * wanted
                # Some servers give no finish reason.
                fragments = self._unsent(ended=True) if b"[DONE]" in event.raw else []
                return self._chunk({"tool_calls": fragments}, None) if fragments else b""
            return event.raw if self.rounds == 1 or not data else b""
        if not self.envelope:
            self.envelope = {k: v for k, v in data.items() if k not in ("choices", "usage")}
        choice = data["choices"][0]
        delta = choice.get("delta") or {}
        self.finish = choice.get("finish_reason") or self.finish
        visible = self._visible(delta)
        if not self.finish and self.rounds == 1 and visible == delta:
            return event.raw
        if self.finish and not any(visible.values()):
            self.held.append(event)
            return b""
        if self.finish:
            # Some servers put the last words, the finish and the usage in one chunk.
            ending = data | self.envelope | {"choices": [choice | {"delta": {}, "logprobs": None}]}
            self.held.append(Event(encode(ending, named=False), {}))
        return self._chunk(visible, None, choice) if visible else self._waiting()

    def _visible(self, delta: Json) -> Json:
        for key, value in delta.items():
            if isinstance(value, str) and key != "role":
                self.texts[key].append(value)
        self.said += len(content) if isinstance(content := delta.get("content"), str) else 0
        if self.rounds == 1 and not (self.calls or delta.get("tool_calls")):
            return delta
        for fragment in delta.get("tool_calls") or ():
            call = self.calls.setdefault(fragment.get("index", len(self.calls)), _Call())
            call.fragments.append(fragment)
            if (name := name_of(fragment)) != call.name:
                call.name += name
        unseen = ("tool_calls", "role") if self.rounds > 1 else ("tool_calls",)
        visible = {key: value for key, value in delta.items() if key not in unseen or not value}
        fragments = self._unsent(ended=bool(self.finish))
        return visible | {"tool_calls": fragments} if fragments else visible

    def _unsent(self, *, ended: bool) -> list[Json]:
        """The fragments that may go to the client now, in the order of their calls."""
        fragments = []
        for position, call in enumerate(self.calls.values(), 1):
            if call.shown_as is None and not call.hidden:
                if not (ended or self._is_known(call, is_last=position == len(self.calls))):
                    break
                call.hidden = self._hides(call.name, call.arguments() if self.check else None)
                if not call.hidden:
                    call.shown_as, self.shown = self.shown, self.shown + 1
            if not call.hidden:
                fragments += [
                    each | {"index": call.shown_as} for each in call.fragments[call.sent :]
                ]
                call.sent = len(call.fragments)
        return fragments

    def _is_known(self, call: _Call, *, is_last: bool) -> bool:
        """Whether enough of a call has come to tell if it is hidden. A name may come in pieces."""
        if call.name == RECALL_TOOL:
            return True
        if self.check:
            return not is_last and isinstance(call.arguments(), dict)
        return not RECALL_TOOL.startswith(call.name)

    def _chunk(self, delta: Json, finish: str | None, like: Json | None = None) -> bytes:
        choice = (like or {"index": 0}) | {"delta": delta, "finish_reason": finish}
        return encode(self.envelope | {"choices": [choice]}, named=False)

    def reply(self) -> Json | None:
        if not self.finish and not (self.envelope and self.held and not self.held[-1].data):
            return None
        message: Json = {key: "".join(parts) for key, parts in self.texts.items()}
        if self.calls:
            message["tool_calls"] = [call.finished() for call in self.calls.values()]
        choice = {"index": 0, "message": message, "finish_reason": self.finish}
        return self.envelope | {"choices": [choice], "usage": self.usage}

    def ending(self, merged: Json | None) -> bytes:
        if merged is None:
            return b"".join(event.raw for event in self.held)
        choice = merged["choices"][0]
        content = choice["message"].get("content")
        excuse = content[self.said :] if isinstance(content, str) else ""
        chunks = [self._chunk({"content": excuse}, None)] if excuse else []
        chunks.append(self._chunk({}, choice["finish_reason"]))
        if merged.get("usage") and asks_for_usage(self.request):
            usage: Json = self.envelope | {"choices": [], "usage": merged["usage"]}
            chunks.append(encode(usage, named=False))
        return b"".join([*chunks, DONE])

    def error(self, error: Json) -> bytes:
        return encode(error, named=False)
