"""Codex: history items and token counts on separate lines, in either order."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct

from hotset.core import jsonio
from hotset.logs.events import Call, Conversation, Event, EventKind, seconds, usage_inside
from hotset.logs.readers.content import Content, Count, said, text_of
from hotset.logs.readers.records import Members, Records


class Line(Struct, gc=False):
    type: str
    payload: Raw
    timestamp: str | None = None


class Item(Struct, gc=False):
    type: str = ""
    role: str = ""
    content: Content = None
    call_id: str | None = None
    name: str = ""
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Content = None
    tools: Any = None


class Tokens(Struct, gc=False):
    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    output_tokens: Count = 0


class Counts(Struct, gc=False):
    total_token_usage: Tokens
    last_token_usage: Tokens


class Notice(Struct, gc=False):
    type: str = ""
    info: Counts | None = None


class Setting(Struct, gc=False):
    model: str | None = None
    base_instructions: Content = None
    message: str = ""
    replacement_history: list[Item] | None = None


def recognises(record: Members) -> bool:
    kinds = (b'"session_meta"', b'"response_item"')
    return "payload" in record and bytes(record.get("type", b"")) in kinds


class Rollout(Conversation):
    def __init__(self) -> None:
        super().__init__()
        self.system: list[Event] = []
        self.model = ""
        self.total = Tokens()
        self.uncounted: Event | None = None
        """The latest reply, until its count arrives."""

    def reply(self, line: Line) -> Event:
        """The reply that is being written, or else a new one."""
        if not self.uncounted or self.uncounted is not self.events[-1]:
            self.uncounted = Event(EventKind.REPLY, model=self.model, at=seconds(line.timestamp))
            self.events.append(self.uncounted)
        return self.uncounted

    def add(self, item: Item, line: Line) -> None:
        if item.type.endswith("_output"):
            output = jsonio.dumps(item.tools).decode() if item.tools else item.output
            self.events.append(said(EventKind.RESULT, output, item.call_id or ""))
        elif item.type.endswith("_call") and item.call_id:
            reply = self.reply(line)
            arguments = item.arguments or item.input or item.action
            name = item.name or item.type.removesuffix("_call")
            reply.calls = [*reply.calls, Call(item.call_id, name, arguments)]
        elif item.type == "reasoning":
            self.reply(line)
        elif item.role == "assistant":
            self.reply(line).text += text_of(item.content)
        elif item.role:
            self.events.append(
                said(EventKind.USER if item.role == "user" else EventKind.SYSTEM, item.content)
            )

    def count(self, counts: Counts, line: Line) -> None:
        # Counts are emitted again with no call between them; only the total tells.
        if counts.total_token_usage != self.total:
            self.total, last = counts.total_token_usage, counts.last_token_usage
            reply = self.uncounted or self.reply(line)
            reply.usage = usage_inside(
                last.input_tokens, last.output_tokens, last.cached_input_tokens
            )
            self.uncounted = None

    def change(self, setting: Setting, line: Line) -> None:
        self.model = setting.model or self.model
        if setting.base_instructions and not self.system:
            self.system = [said(EventKind.SYSTEM, setting.base_instructions)]
            self.events += self.system
        if line.type == "compacted":
            replacement = Rollout()
            for item in setting.replacement_history or [Item(role="user", content=setting.message)]:
                replacement.add(item, line)
            self.restart([*self.system, *replacement.events])
            self.uncounted = None


def read(records: Records) -> Iterator[Conversation]:
    rollout = Rollout()
    for line in records.of(Line):
        if line.type == "response_item":
            if item := records.part(line.payload, Item):
                rollout.add(item, line)
        elif line.type == "event_msg":
            notice = records.part(line.payload, Notice)
            if notice and notice.type == "token_count" and notice.info:
                rollout.count(notice.info, line)
        elif line.type in ("session_meta", "turn_context", "compacted") and (
            setting := records.part(line.payload, Setting)
        ):
            rollout.change(setting, line)
    yield rollout
