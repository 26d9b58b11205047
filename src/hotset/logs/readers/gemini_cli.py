"""Gemini CLI: one document, or in newer versions a journal of messages and changes to them."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from hotset.core.conversation.tools import arguments_text
from hotset.logs.events import Call, Conversation, Event, EventKind, seconds, usage_inside
from hotset.logs.readers.content import Content, Count, said, text_of
from hotset.logs.readers.records import Members, Records

_KNOWN = {"user", "gemini", "info", "error", "warning"}


class Tokens(Struct):
    input: Count = 0
    output: Count = 0
    cached: Count = 0
    thoughts: Count = 0
    tool: Count = 0


class Response(Struct):
    response: dict[str, Any] = {}


class ResultPart(Struct, rename="camel"):
    function_response: Response | None = None
    text: str = ""

    def __str__(self) -> str:
        response = self.function_response.response if self.function_response else {}
        return self.text or arguments_text(response.get("output", response.get("error", response)))


class ToolCall(Struct):
    id: str = ""
    name: str = ""
    args: Any = None
    result: list[ResultPart] | ResultPart | str | None = None


class Record(Struct, rename="camel"):
    """A message, the header, a change, or the body of a change."""

    id: str | None = None
    directories: list[str] = []
    type: str = ""
    timestamp: str | None = None
    content: Content = None
    model: str | None = None
    tokens: Tokens | None = None
    tool_calls: list[ToolCall] = []
    messages: "list[Record] | None" = None
    updates: "list[Record]" = []
    remove_ids: list[str] = []
    order_ids: list[str] = []
    set: "Record | None" = field(default=None, name="$set")
    patch: "Record | None" = field(default=None, name="$patch")
    rewind_to: str | None = field(default=None, name="$rewindTo")


def recognises(record: Members) -> bool:
    return "projectHash" in record


def _events(message: Record) -> Iterator[Event]:
    if message.type == "user":
        yield said(EventKind.USER, message.content)
    elif message.type == "gemini":
        used = message.tokens or Tokens()
        yield Event(
            EventKind.REPLY,
            text_of(message.content),
            [Call(call.id, call.name, call.args) for call in message.tool_calls],
            usage=usage_inside(used.input + used.tool, used.output + used.thoughts, used.cached),
            model=message.model or "",
            at=seconds(message.timestamp),
            ids=(f"{message.id} {message.timestamp}",) if message.timestamp else (),
        )
        for call in message.tool_calls:
            if call.result is not None:
                parts = call.result if isinstance(call.result, list) else [call.result]
                yield Event(EventKind.RESULT, "\n".join(map(str, parts)), call_id=call.id)


class Journal:
    """Messages that are rewound or removed were still paid for, so they end a window."""

    def __init__(self) -> None:
        self.messages: dict[str, Record] = {}
        self.windows: list[list[str]] = [[]]

    def put(self, message: Record) -> None:
        key = message.id or str(len(self.messages))
        if key not in self.messages:
            self.windows[-1].append(key)
        self.messages[key] = message

    def keep(self, keys: list[str]) -> None:
        if keys[: len(self.windows[-1])] == self.windows[-1]:
            self.windows.pop()
        self.windows.append(keys)

    def apply(self, record: Record) -> None:
        window = self.windows[-1]
        if record.rewind_to is not None:
            self.keep(
                window[: window.index(record.rewind_to)] if record.rewind_to in window else []
            )
        elif record.patch:
            self._patch(record.patch)
        elif record.set and record.set.messages is not None:
            restated = {message.id: message for message in record.set.messages if message.id}
            self.messages = restated | self.messages
            self.keep(list(restated))
        elif record.id:
            self.put(record)
        else:
            for message in record.messages or []:
                self.put(message)

    def _patch(self, patch: Record) -> None:
        for update in [patch, *patch.updates]:
            if message := self.messages.get(update.id or ""):
                message.content = message.content if update.content is None else update.content
                results = {call.id: call.result for call in update.tool_calls}
                for call in message.tool_calls:
                    call.result = results.get(call.id) or call.result
        places = {key: place for place, key in enumerate(patch.order_ids)}
        kept = [key for key in self.windows[-1] if key not in patch.remove_ids]
        self.keep(sorted(kept, key=lambda key: places.get(key, -1)))


def read(records: Records) -> Iterator[Conversation]:
    journal, conversation, counted = Journal(), Conversation(), set[str]()
    for record in records.of(Record):
        journal.apply(record)
        conversation.project = conversation.project or next(iter(record.directories), "")
    for message in journal.messages.values():
        if message.type not in _KNOWN:
            records.tally.not_understood("message", message.type)
    for window in journal.windows:
        if counted:
            conversation.restart()
        for key in window:
            for event in _events(journal.messages[key]):
                event.copied = key in counted
                conversation.events.append(event)
        counted.update(window)
    yield conversation
