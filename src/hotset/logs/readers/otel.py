"""OpenTelemetry traces from Jaeger, Tempo or an OTLP file. Each model call repeats its prompt."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count, takewhile
from typing import Any

from msgspec import Struct

from hotset.base.prices import tier_named
from hotset.logs.events import Conversation, Event, EventKind, is_unique, usage_inside
from hotset.logs.readers.chat import Message, ToolCall, events_of
from hotset.logs.readers.content import MOST_TOKENS, Moment
from hotset.logs.readers.records import Members, Records, Tally, Unreadable

Tags = dict[str, str]


class Tag(Struct, gc=False):
    key: str
    value: Any = None

    def __str__(self) -> str:
        typed = isinstance(self.value, dict)
        return str(next(iter(self.value.values()), "") if typed else self.value)


class Node(Struct, rename="camel", gc=False):
    """A span, or any of the levels that the exporters wrap spans in."""

    data: "list[Node]" = []
    batches: "list[Node]" = []
    resource_spans: "list[Node]" = []
    scope_spans: "list[Node]" = []
    instrumentation_library_spans: "list[Node]" = []
    spans: "list[Node]" = []
    tags: list[Tag] = []
    attributes: list[Tag] = []
    trace_id: str = ""
    traceID: str = ""
    start_time: Moment = 0
    start_time_unix_nano: int | str = 0

    def calls(self) -> Iterator[tuple[str, float, Tags]]:
        """Outer spans repeat a call's usage, but only the innermost has its messages."""
        tags = self.tags or self.attributes
        if any(tag.key == "gen_ai.prompt.0.role" for tag in tags):
            named = {tag.key.removeprefix("gen_ai."): str(tag) for tag in tags}
            at = self.start_time / 1e6 or _number(str(self.start_time_unix_nano)) / 1e9
            yield named.get("conversation.id", self.trace_id or self.traceID), at, named
        levels = self.data, self.batches, self.resource_spans, self.scope_spans
        for level in (*levels, self.instrumentation_library_spans, self.spans):
            for node in level:
                yield from node.calls()


def recognises(record: Members) -> bool:
    exported = "batches" in record or "resourceSpans" in record
    return exported or b'"spans"' in bytes(record.get("data", b""))


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 20 else 0


def _numbered(tags: Tags, prefix: str, field: str) -> Iterator[str]:
    return takewhile(lambda name: f"{name}.{field}" in tags, (f"{prefix}.{n}" for n in count()))


def _events(tags: Tags, prefix: str, tally: Tally) -> list[Event]:
    messages = (
        Message(
            tags[f"{name}.role"],
            tags.get(f"{name}.content"),
            [
                ToolCall(
                    tags[f"{call}.name"], tags.get(f"{call}.arguments"), tags.get(f"{call}.id")
                )
                for call in _numbered(tags, f"{name}.tool_calls", "name")
            ],
            tags.get(f"{name}.tool_call_id"),
        )
        for name in _numbered(tags, prefix, "role")
    )
    return events_of(messages, tally)


def _add(conversation: Conversation, at: float, tags: Tags, tally: Tally) -> None:
    conversation.extend_to(_events(tags, "prompt", tally))
    reply = next(iter(_events(tags, "completion", tally)), Event(EventKind.REPLY))

    def used(*names: str) -> int:
        counts = (_number(tags.get(f"usage.{name}_tokens", "")) for name in names)
        return max(tokens if tokens <= MOST_TOKENS else 0 for tokens in counts)

    tier = tier_named(tags.get("openai.response.service_tier"))
    cached = used("cache_read_input"), used("cache_creation_input")
    reply.usage = usage_inside(used("prompt", "input"), used("completion", "output"), *cached, tier)
    reply.model, reply.at = tags.get("request.model", ""), at
    if is_unique(response := tags.get("response.id", "")):
        reply.ids = (response,)
    conversation.events.append(reply)


def read(records: Records) -> Iterator[Conversation]:
    calls = defaultdict(list)
    for export in records.of(Node):
        for name, at, tags in export.calls():
            calls[name].append((at, tags))
    if not calls and not records.tally.skipped:
        raise Unreadable("is a trace with no gen_ai.prompt attributes: prompts were not recorded")
    for name, spans in calls.items():
        conversation = Conversation(name)
        for at, tags in sorted(spans, key=lambda span: span[0]):
            _add(conversation, at, tags, records.tally)
        yield conversation
