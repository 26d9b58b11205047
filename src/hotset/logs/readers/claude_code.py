"""Claude Code: a line for each block of a message, and sub-agents inline or in their own files."""

from collections.abc import Iterator

from msgspec import Struct

from hotset.core.prices import Usage
from hotset.logs.events import Conversation, Event, EventKind, seconds, usage_beside
from hotset.logs.readers.content import Content, Count, calls_in, text_of, user_turn
from hotset.logs.readers.records import Members, Records


class Writes(Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = 0


class Tokens(Struct, gc=False):
    input_tokens: Count | None = 0
    output_tokens: Count | None = 0
    cache_read_input_tokens: Count | None = 0
    cache_creation_input_tokens: Count | None = 0
    cache_creation: Writes | None = None

    def usage(self) -> Usage | None:
        written = self.cache_creation_input_tokens or 0
        long = self.cache_creation.ephemeral_1h_input_tokens if self.cache_creation else 0
        long = min(long or 0, written)
        read = self.cache_read_input_tokens or 0
        return usage_beside(
            self.input_tokens or 0, self.output_tokens or 0, read, written - long, long
        )


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: Content = None
    usage: Tokens | None = None


class Attachment(Struct, gc=False):
    type: str = ""
    prompt: Content = None


class Line(Struct, rename="camel", gc=False):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    is_sidechain: bool | None = False
    is_meta: bool | None = False
    agent_id: str | None = None
    timestamp: str | int | None = None
    message: Message | str | None = None
    attachment: Attachment | None = None


def recognises(record: Members) -> bool:
    return {"uuid", "parentUuid", "sessionId"} <= record.keys()


class Thread(Conversation):
    """The main agent or a sub-agent. File order is the truth: parallel calls fork `parentUuid`."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.replies: dict[str, Event] = {}
        self.prompted_at: dict[str, int] = {}

    def add(self, line: Line, uuid: str) -> None:
        if line.subtype == "compact_boundary":
            self.restart()
        elif line.attachment and line.attachment.type == "queued_command":
            self.events += user_turn(line.attachment.prompt)
        elif isinstance(line.message, Message):
            if line.type == "user":
                self._add_turn(line, line.message, uuid)
            elif line.type == "assistant" and line.message.model != "<synthetic>":
                self._add_reply(line, line.message, uuid)

    def _add_turn(self, line: Line, message: Message, uuid: str) -> None:
        events = user_turn(message.content)
        if events and events[0].kind is EventKind.USER and line.parent_uuid and not line.is_meta:
            position = self.prompted_at.setdefault(line.parent_uuid, len(self.events))
            if any(event.kind is not EventKind.USER for event in self.events[position:]):
                self.restart(self.window_at(position))
            else:
                # The prompt was taken back and edited before any reply.
                del self.events[position:]
        for event in events:
            event.id = uuid
        self.events += events

    def _add_reply(self, line: Line, message: Message, uuid: str) -> None:
        reply = self.replies.get(message.id or uuid)
        if reply is None:
            at = seconds(str(line.timestamp))
            reply = Event(EventKind.REPLY, model=message.model or "", at=at, id=uuid)
            self.replies[message.id or uuid] = reply
            self.events.append(reply)
        reply.text += text_of(message.content)
        reply.calls = [*reply.calls, *calls_in(message.content)]
        if message.usage:
            reply.usage = message.usage.usage() or reply.usage


def read(records: Records) -> Iterator[Conversation]:
    main = latest = Thread("")
    sub_agents: dict[str, Thread] = {}
    thread_of: dict[str, Thread] = {}
    for line in records.of(Line):
        if not line.uuid or line.uuid in thread_of:
            continue
        thread = main
        if line.is_sidechain:
            parent = line.parent_uuid or line.logical_parent_uuid
            thread = thread_of.get(parent, latest) if parent else main
            if line.agent_id or thread is main:
                name = line.agent_id or line.uuid
                thread = sub_agents.get(name) or Thread(f"sub-agent {len(sub_agents) + 1}")
                sub_agents[name] = thread
            latest = thread
        thread.midway |= not thread_of and line.parent_uuid is not None
        thread_of[line.uuid] = thread
        thread.add(line, line.uuid)
    yield main
    yield from sub_agents.values()
