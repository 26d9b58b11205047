"""opencode: the output of `opencode export`, or its SQLite database."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, field

from hotset.logs.events import Call, Conversation, Event, EventKind, usage_beside
from hotset.logs.readers.content import Count, Moment
from hotset.logs.readers.records import Members, Records, Tally

TABLES = {"message", "part"}


class Cache(Struct):
    read: Count = 0
    write: Count = 0


class Tokens(Struct):
    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    cache: Cache = field(default_factory=Cache)


class Time(Struct):
    created: Moment | None = None


class Info(Struct):
    role: str
    model: str = field(default="", name="modelID")
    time: Time = field(default_factory=Time)
    tokens: Tokens = field(default_factory=Tokens)
    summary: Any = None


class State(Struct):
    input: Any = None
    output: str | None = None
    error: str | None = None


class Part(Struct):
    type: str
    text: str = ""
    tool: str = ""
    call_id: str = field(default="", name="callID")
    state: State = field(default_factory=State)


class Message(Struct):
    info: Info
    parts: list[Part] = []


class Export(Struct):
    messages: list[Message]


def recognises(record: Members) -> bool:
    return {"info", "messages"} <= record.keys()


def _conversation(name: str, messages: Iterable[Message]) -> Conversation:
    conversation = Conversation(name)
    for message in messages:
        info, used = message.info, message.info.tokens
        text = "\n".join(part.text for part in message.parts if part.type == "text")
        if info.role != "assistant":
            conversation.events.append(Event(EventKind.USER, text))
            continue
        tools = [part for part in message.parts if part.type == "tool"]
        output = used.output + used.reasoning
        reply = Event(
            EventKind.REPLY,
            text,
            [Call(part.call_id, part.tool, part.state.input) for part in tools],
            usage=usage_beside(used.input, output, used.cache.read, used.cache.write),
            model=info.model,
            at=info.time.created and info.time.created / 1000,
        )
        conversation.events.append(reply)
        for part in tools:
            answer = part.state.error if part.state.output is None else part.state.output
            if answer is not None:
                conversation.events.append(Event(EventKind.RESULT, answer, call_id=part.call_id))
        if info.summary is True:
            conversation.restart([Event(EventKind.USER, text)])
    return conversation


def read(records: Records) -> Iterator[Conversation]:
    for export in records.of(Export):
        yield _conversation("", export.messages)


def names_in(database: sqlite3.Connection) -> list[str]:
    return [
        row[0] for row in database.execute("SELECT DISTINCT session_id FROM message ORDER BY 1")
    ]


def read_one(database: sqlite3.Connection, name: str, tally: Tally) -> Conversation:
    parts: dict[str, list[Part]] = defaultdict(list)
    query = "SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id"
    for message, data in database.execute(query, [name]):
        parts[message] += filter(None, [tally.part(data, Part)])
    query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    infos = [(key, tally.part(data, Info)) for key, data in database.execute(query, [name])]
    return _conversation(name, (Message(info, parts[key]) for key, info in infos if info))
