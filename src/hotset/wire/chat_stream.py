"""Splices streams of OpenAI's Chat Completions API."""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec import Struct

from hotset.core.jsonio import Json
from hotset.core.tools import RECALL_TOOL
from hotset.wire.base import GAVE_UP, Request, Splicer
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

    def finished(self) -> Json:
        call = {k: v for fragment in reversed(self.fragments) for k, v in fragment.items() if v}
        call.pop("index", None)
        kind, key = ("custom", "input") if "custom" in call else ("function", "arguments")
        text = "".join((fragment.get(kind) or {}).get(key) or "" for fragment in self.fragments)
        return call | {"type": kind, kind: {"name": self.name, key: text}}


@dataclass
class ChatSplicer(Splicer):
    envelope: Json = field(default_factory=dict)
    """The first chunk's id, model and so on, which every later one repeats."""
    shown: int = 0
    said: bool = False
    texts: dict[str, list[str]] = field(default_factory=dict)
    calls: dict[int, _Call] = field(default_factory=dict)
    finish: str | None = None
    usage: Json | None = None

    def begin(self) -> None:
        super().begin()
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
                return b""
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
        return self._chunk(visible, None, choice) if visible else b""

    def _visible(self, delta: Json) -> Json:
        for key, value in delta.items():
            if isinstance(value, str) and key != "role":
                self.texts[key].append(value)
        self.said |= bool(delta.get("content"))
        if self.rounds == 1 and not (self.calls or delta.get("tool_calls")):
            return delta
        for fragment in delta.get("tool_calls") or ():
            call = self.calls.setdefault(fragment.get("index", len(self.calls)), _Call())
            call.fragments.append(fragment)
            if (name := name_of(fragment)) != call.name:
                call.name += name
        unseen = ("tool_calls", "role") if self.rounds > 1 else ("tool_calls",)
        visible = {key: value for key, value in delta.items() if key not in unseen or not value}
        fragments = [fragment for call in self.calls.values() for fragment in self._unsent(call)]
        return visible | {"tool_calls": fragments} if fragments else visible

    def _unsent(self, call: _Call) -> list[Json]:
        """A name may come in pieces, so a call waits until it cannot be the recall."""
        if call.shown_as is None:
            if call.name == RECALL_TOOL or (RECALL_TOOL.startswith(call.name) and not self.finish):
                return []
            call.shown_as, self.shown = self.shown, self.shown + 1
        fragments, call.sent = call.fragments[call.sent :], len(call.fragments)
        return [fragment | {"index": call.shown_as} for fragment in fragments]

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
        gave_up = not self.said and choice["message"].get("content") == GAVE_UP
        chunks = [self._chunk({"content": GAVE_UP}, None)] if gave_up else []
        chunks.append(self._chunk({}, choice["finish_reason"]))
        if merged.get("usage") and asks_for_usage(self.request):
            usage: Json = self.envelope | {"choices": [], "usage": merged["usage"]}
            chunks.append(encode(usage, named=False))
        return b"".join([*chunks, DONE])

    def error(self, error: Json) -> bytes:
        return encode(error, named=False)
