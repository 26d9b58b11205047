"""opencode: the output of `opencode export`, or its SQLite database, in version 1 or 2."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct, field

from hotset.base.prices import Usage
from hotset.logs.events import (
    Call,
    Conversation,
    Event,
    EventKind,
    Purpose,
    SideUsage,
    usage_beside,
)
from hotset.logs.readers.content import Content, Count, Moment, text_of
from hotset.logs.readers.records import Members, Records, Tally

_MESSAGE_TABLES = ("message", "session_message")
"""Version 2 writes to the second, and leaves the first as it was."""
_SPOKEN_TO_THE_MODEL = {"user", "synthetic", "skill", "shell", "system"}
_BOOKKEEPING = {"agent-switched", "model-switched", "location-switched", "idle"}
_KNOWN_PARTS = {
    *("text", "tool", "reasoning", "file", "step-start", "step-finish"),
    *("agent", "compaction", "patch", "retry", "snapshot", "subtask"),
}


class Cache(Struct):
    read: Count = 0
    write: Count = 0


class Tokens(Struct):
    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    cache: Cache = field(default_factory=Cache)

    def usage(self) -> Usage | None:
        output = self.output + self.reasoning
        return usage_beside(self.input, output, self.cache.read, self.cache.write)


class Time(Struct):
    created: Moment | None = None


class Failure(Struct):
    message: str = ""


class State(Struct):
    input: Any = None
    output: str | None = None
    content: Content = None
    error: str | Failure | None = None

    def answer(self) -> str | None:
        if self.output is not None:
            return self.output
        if self.content:
            return text_of(self.content)
        return self.error.message if isinstance(self.error, Failure) else self.error


class Part(Struct):
    type: str
    text: str = ""
    tool: str = ""
    name: str = ""
    id: str = ""
    call_id: str = field(default="", name="callID")
    state: State = field(default_factory=State)
    tokens: Tokens | None = None

    def call(self) -> Call:
        return Call(self.call_id or self.id, self.tool or self.name, self.state.input)


class Model(Struct):
    id: str = ""


class Place(Struct):
    cwd: str = ""


class Message(Struct):
    """Version 1 gives a `role` and keeps the parts elsewhere. Version 2 gives a `type`."""

    role: str = ""
    type: str = ""
    model_id: str = field(default="", name="modelID")
    model: Model | None = None
    path: Place | None = None
    time: Time = field(default_factory=Time)
    tokens: Tokens = field(default_factory=Tokens)
    text: str = ""
    content: list[Part] = []
    summary: Any = None
    recent: Any = None


class Exported(Message):
    info: Message | None = None
    parts: list[Part] = []

    def whole(self) -> Message:
        if self.info:
            self.info.content = self.parts
        return self.info or self


class Header(Struct):
    id: str = ""
    directory: str = ""


class Export(Struct):
    info: Header
    messages: list[Raw]


def recognises(record: Members) -> bool:
    return {"info", "messages"} <= record.keys()


class Session(Conversation):
    def __init__(self, name: str, tally: Tally) -> None:
        super().__init__(name, session=name)
        self.tally, self.model = tally, ""

    def add(self, message: Message) -> None:
        kind = message.role or message.type
        texts = [message.text, *(part.text for part in message.content if part.type == "text")]
        text = "\n".join(filter(None, texts))
        self.model = message.model_id or (message.model and message.model.id) or self.model
        if message.path and not self.project:
            self.project = message.path.cwd
        for part in message.content:
            if part.type not in _KNOWN_PARTS:
                self.tally.not_understood("part", part.type)
        if kind == "assistant":
            self._add_reply(message, text)
        elif kind == "compaction":
            self._compact(message)
        elif kind in _SPOKEN_TO_THE_MODEL:
            self.events.append(Event(EventKind.USER, text, injected=kind != "user"))
        elif kind not in _BOOKKEEPING:
            self.tally.not_understood("message", kind)

    def _reply(self, message: Message, text: str, calls: list[Call]) -> Event:
        usage, created = message.tokens.usage(), message.time.created
        reply = Event(EventKind.REPLY, text, calls, usage=usage, model=self.model)
        if created:
            reply.at = created / 1000
            # A fork gives its copies new ids, and keeps all else.
            reply.ids = (f"{created} {usage} {text[:100]} {[call.id for call in calls]}",)
        self.events.append(reply)
        return reply

    def _add_reply(self, message: Message, text: str) -> None:
        tools = [part for part in message.content if part.type == "tool"]
        reply = self._reply(message, text, [part.call() for part in tools])
        # A message that took several steps gives only the last one's usage as its own.
        steps = [part.tokens.usage() for part in message.content if part.tokens]
        if steps and steps[-1] == reply.usage:
            earlier = filter(None, steps[:-1])
            reply.side_usage = [SideUsage(Purpose.ADVICE, self.model, used) for used in earlier]
        for part, call in zip(tools, reply.calls, strict=True):
            if (answer := part.state.answer()) is not None:
                self.events.append(Event(EventKind.RESULT, answer, call_id=call.id))
        if message.summary is True:
            reply.compacts = True
            self.restart([Event(EventKind.USER, text, injected=True)], compacts=True)

    def _compact(self, message: Message) -> None:
        kept = [text for text in (message.summary, message.recent) if isinstance(text, str)]
        if message.tokens.usage():
            self._reply(message, "", []).compacts = True
        if kept:
            self.restart([Event(EventKind.USER, "\n".join(kept), injected=True)], compacts=True)


def read(records: Records) -> Iterator[Conversation]:
    for export in records.of(Export):
        session = Session("", records.tally)
        session.session, session.project = export.info.id, export.info.directory
        for raw in export.messages:
            if message := records.part(raw, Exported):
                session.add(message.whole())
        yield session


def _tables(database: sqlite3.Connection) -> set[str]:
    return {row[0] for row in database.execute("SELECT name FROM sqlite_master WHERE type='table'")}


def owns(tables: set[str]) -> bool:
    return tables >= {"message", "part"} or "session_message" in tables


def names_in(database: sqlite3.Connection) -> list[str]:
    tables = _tables(database).intersection(_MESSAGE_TABLES)
    query = " UNION ".join(f"SELECT DISTINCT session_id FROM {table}" for table in tables)
    return sorted(row[0] for row in database.execute(query))


def report_unread(database: sqlite3.Connection, tally: Tally) -> None:
    """The next version's messages may be in yet another table."""
    for table in sorted(_tables(database).difference(_MESSAGE_TABLES)):
        if "message" in table:
            quoted = table.replace('"', '""')
            if rows := database.execute(f'SELECT count(*) FROM "{quoted}"').fetchone()[0]:
                tally.not_understood("table", table, rows)


def _version_1(database: sqlite3.Connection, name: str, tally: Tally) -> dict[str, Message]:
    parts: dict[str, list[Part]] = defaultdict(list)
    query = "SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id"
    for key, data in database.execute(query, [name]):
        parts[key] += filter(None, [tally.part(data, Part)])
    messages = {}
    query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    for key, data in database.execute(query, [name]):
        if message := tally.part(data, Message):
            messages[key], message.content = message, parts[key]
    return messages


def _version_2(database: sqlite3.Connection, name: str, tally: Tally) -> dict[str, Message]:
    columns = {row[1] for row in database.execute("PRAGMA table_info(session_message)")}
    order = "seq" if "seq" in columns else "time_created, id"
    messages = {}
    query = f"SELECT id, type, data FROM session_message WHERE session_id = ? ORDER BY {order}"
    for key, kind, data in database.execute(query, [name]):
        if message := tally.part(data, Message):
            messages[key], message.type = message, kind
    return messages


def _merged(old: dict[str, Message], new: dict[str, Message]) -> list[Message]:
    """An upgrade copies old messages to the new table. Either version may have written since."""
    copied = {(message.type, message.time.created) for message in new.values()}
    rest = [
        m for key, m in old.items() if key not in new and (m.role, m.time.created) not in copied
    ]
    messages = [*rest, *new.values()]
    return sorted(messages, key=lambda m: m.time.created or 0) if rest and new else messages


def _folder(database: sqlite3.Connection, name: str, tables: set[str]) -> str:
    for table in sorted(tables & {"session", "session_v2"}):
        rows = database.execute(f"SELECT * FROM {table} WHERE id = ?", [name])
        columns = [column[0] for column in rows.description]
        if "directory" in columns and (row := rows.fetchone()):
            return str(row[columns.index("directory")] or "")
    return ""


def read_one(database: sqlite3.Connection, name: str, tally: Tally) -> Conversation:
    tables = _tables(database)
    old = _version_1(database, name, tally) if tables >= {"message", "part"} else {}
    new = _version_2(database, name, tally) if "session_message" in tables else {}
    session = Session(name, tally)
    session.project = _folder(database, name, tables)
    for message in _merged(old, new):
        session.add(message)
    return session
