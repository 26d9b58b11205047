"""Chat Completions messages, as saved requests and several benchmarks' runs hold them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Raw, Struct

from hotset.base.prices import Usage, tier_named
from hotset.logs.events import (
    Call,
    Conversation,
    Event,
    EventKind,
    is_unique,
    shared_opening,
    usage_inside,
)
from hotset.logs.readers.content import Content, Count, Moment, calls_in, said, text_of, user_turn
from hotset.logs.readers.records import Members, Records, Tally

_FENCED = re.compile(r"```\w*\n(.*?)\n?```", re.DOTALL)


class Function(Struct, gc=False):
    name: str = ""
    arguments: Any = None


class ToolCall(Function, gc=False):
    id: str | None = None
    function: Function | None = None


class Details(Struct, gc=False):
    cached_tokens: Count | None = 0
    cache_creation_tokens: Count | None = 0
    cache_write_tokens: Count | None = 0


class Tokens(Struct, gc=False):
    prompt_tokens: Count | None = 0
    completion_tokens: Count | None = 0
    prompt_tokens_details: Details | None = None
    cache_creation_input_tokens: Count | None = 0
    """LiteLLM's name for cache writes."""

    def usage(self, tier: str) -> Usage | None:
        details = self.prompt_tokens_details or Details()
        written = details.cache_write_tokens or details.cache_creation_tokens
        cached = details.cached_tokens or 0, written or self.cache_creation_input_tokens or 0
        return usage_inside(self.prompt_tokens or 0, self.completion_tokens or 0, *cached, tier)


class Response(Struct, gc=False):
    id: str | int | None = None
    service_tier: str | None = None
    model: str | None = None
    created: Moment | None = None
    usage: Tokens | None = None


class Extra(Struct, gc=False):
    response: Response | str | None = None


class Message(Struct, gc=False):
    role: str
    content: Content = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    tool_call_ids: list[str] | None = None
    id: str | None = None
    usage: Tokens | None = None
    extra: Extra | None = None
    is_demo: bool = False


def _reply(message: Message, model: str) -> Event:
    calls = [
        Call(call.id or "", (call.function or call).name, (call.function or call).arguments)
        for call in message.tool_calls or ()
    ]
    response = message.extra.response if message.extra else None
    if not isinstance(response, Response):
        response = Response(usage=message.usage)
    return Event(
        EventKind.REPLY,
        text_of(message.content),
        calls or calls_in(message.content),
        usage=response.usage.usage(tier_named(response.service_tier)) if response.usage else None,
        model=response.model or model,
        at=response.created,
        ids=(f"{response.id} {response.created}",) if is_unique(str(response.id)) else (),
        copied=message.is_demo,
    )


def events_of(
    messages: Iterable[Message], tally: Tally, model: str = "", *, fenced: bool = False
) -> list[Event]:
    """With `fenced`, a reply's code block is a command and the next user message its result."""
    events: list[Event] = []
    for message in messages:
        last = events[-1] if events else Event(EventKind.RESTART)
        if message.role == "assistant":
            events.append(_reply(message, model))
        elif message.role in ("tool", "function"):
            ids = message.tool_call_ids or [message.tool_call_id or message.id or ""]
            events.append(said(EventKind.RESULT, message.content, ids[0]))
        elif message.role in ("system", "developer"):
            events.append(said(EventKind.SYSTEM, message.content))
        elif message.role == "user" and fenced and last.kind is EventKind.REPLY and not last.calls:
            command = "\n".join(_FENCED.findall(last.text))
            last.text = _FENCED.sub("", last.text)
            last.calls = [Call("", "bash", {"command": command})]
            events.append(said(EventKind.RESULT, message.content))
            events[-1].copied = last.copied
        elif message.role == "user":
            events += user_turn(message.content)
        elif message.role != "exit":
            tally.not_understood("role", message.role)
    return events


class Choice(Struct):
    message: Message


class Request(Response):
    messages: list[Message] = []
    choices: list[Choice] = []
    system: Content = None
    tools: Raw = Raw()


def recognises(record: Members) -> bool:
    return b'"role"' in bytes(record.get("messages", b""))


def read(records: Records) -> Iterator[Conversation]:
    """A request that goes on from the one before it is the same conversation."""
    conversation = None
    for request in records.of(Request):
        messages = [Message("system", request.system)] if request.system else []
        messages += request.messages
        for choice in request.choices[:1]:
            choice.message.extra = Extra(request)
            messages.append(choice.message)
        events = events_of(messages, records.tally, request.model or "")
        known = conversation.events if conversation else []
        if conversation and len(events) > shared_opening(known, events) == len(known):
            conversation.events += events[len(known) :]
            continue
        if conversation:
            yield conversation
        conversation = Conversation("", events, bytes(request.tools).decode(errors="replace"))
    if conversation:
        yield conversation
