"""Splices streams of Gemini's own API. A call comes whole, in one part."""

from dataclasses import dataclass, field

from hotset.base.jsonio import Json
from hotset.wire.base import Check, Splicer
from hotset.wire.sse import Event, encode


def is_call(part: Json) -> bool:
    return "functionCall" in part


def text_of(part: Json) -> str:
    return "" if part.get("thought") else str(part.get("text") or "")


def candidate_of(reply: Json) -> Json:
    candidate: Json = (reply.get("candidates") or [{}])[0]
    return candidate


def parts_in(reply: Json) -> list[Json]:
    return list((candidate_of(reply).get("content") or {}).get("parts") or ())


def with_parts(reply: Json, parts: list[Json], *, finished: bool = True) -> Json:
    candidate = {k: v for k, v in candidate_of(reply).items() if finished or k != "finishReason"}
    return reply | {"candidates": [candidate | {"content": {"role": "model", "parts": parts}}]}


def _is_blocked(chunk: Json) -> bool:
    return bool((chunk.get("promptFeedback") or {}).get("blockReason"))


def _joined(parts: list[Json]) -> list[Json]:
    """Pieces of one text become one part. A part with a signature stays as it came."""
    joined: list[Json] = []
    for part in parts:
        plain = "text" in part and part.keys() <= {"text", "thought"}
        if plain and joined and joined[-1] | {"text": ""} == part | {"text": ""}:
            joined[-1] = part | {"text": joined[-1]["text"] + part["text"]}
        elif part.get("text") or not plain:
            joined.append(part)
    return joined


@dataclass
class GeminiSplicer(Splicer):
    ping = b""  # Google's SDKs take a comment for an error.
    parts: list[Json] = field(default_factory=list)
    last: Json = field(default_factory=dict)
    """This round's chunks, each laid over those before."""
    said: int = 0
    """How many characters of text the client has been given."""

    def begin(self, check: Check | None = None) -> None:
        super().begin(check)
        self.parts, self.last = [], {}

    def feed(self, event: Event) -> bytes:
        data = event.data
        self.failed |= "error" in data
        if self.failed or not data:
            return event.raw
        self.last, parts = self.last | data, parts_in(data)
        self.parts += parts
        ends = bool(self.held or candidate_of(data).get("finishReason") or _is_blocked(data))
        shown = [each for part in parts for each in self._visible(part)]
        shown += self._text("", may_grow=False) if ends else []
        if not self.hid and not ends:
            return event.raw
        self.held += [event] * ends
        if not (self.hid and shown):
            return b""
        return encode(with_parts(data, shown, finished=False), named=False)

    def _visible(self, part: Json) -> list[Json]:
        if is_call(part):
            call = part["functionCall"]
            hidden = self._hides(str(call.get("name")), call.get("args"))
            return [*self._text("", may_grow=False), *([] if hidden else [part])]
        if not text_of(part):
            return [part]
        return [part | text for text in self._text(text_of(part), may_grow=True)]

    def _text(self, text: str, *, may_grow: bool) -> list[Json]:
        text = self._unrepeated(text, may_grow=may_grow)
        self.said += len(text)
        return [{"text": text}] if text else []

    def _said(self) -> str:
        return "".join(map(text_of, self.parts))

    def unfinished(self) -> bytes:
        return self.ending(None)

    def reply(self) -> Json | None:
        return with_parts(self.last, _joined(self.parts)) if self.held else None

    def ending(self, merged: Json | None) -> bytes:
        if merged is None:
            return b"".join(event.raw for event in self.held)
        excuse = "".join(map(text_of, parts_in(merged)))[self.said :]
        unsent = [part for event in self.held for part in parts_in(event.data)]
        return encode(with_parts(merged, [{"text": excuse}] if self.hid else unsent), named=False)

    def error(self, error: Json) -> bytes:
        return encode(error, named=False)
