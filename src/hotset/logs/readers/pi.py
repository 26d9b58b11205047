"""pi: a list of entries, or in newer logs a tree of them."""

from collections.abc import Iterator

from msgspec import Struct

from hotset.logs.events import Conversation, Event, EventKind, seconds, usage_beside
from hotset.logs.readers.content import Content, Count, calls_in, said, text_of
from hotset.logs.readers.records import Members, Records


class Tokens(Struct, rename="camel", gc=False):
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0


class Message(Struct, rename="camel", gc=False):
    role: str
    content: Content = None
    model: str = ""
    usage: Tokens | None = None
    tool_call_id: str = ""
    command: str = ""
    output: str = ""


class Entry(Struct, rename="camel", gc=False):
    type: str
    id: str | None = None
    parent_id: str | None = None
    timestamp: str | None = None
    message: Message | None = None
    summary: str = ""
    content: Content = None
    first_kept_entry_index: int | None = None
    first_kept_entry_id: str | None = None


def recognises(record: Members) -> bool:
    kind = bytes(record.get("type", b""))
    opens = kind == b'"session"' and "cwd" in record
    return opens or (kind == b'"message"' and {"message", "timestamp"} <= record.keys())


def _event(entry: Entry) -> Event | None:
    message = entry.message
    if message is None:
        words = entry.summary or entry.content
        return said(EventKind.USER, words) if words else None
    if message.role == "toolResult":
        return said(EventKind.RESULT, message.content, message.tool_call_id)
    if message.role == "bashExecution":
        return Event(EventKind.USER, f"{message.command}\n{message.output}")
    if message.role != "assistant":
        return said(EventKind.USER, message.content)
    used = message.usage or Tokens()
    return Event(
        EventKind.REPLY,
        text_of(message.content),
        calls_in(message.content),
        usage=usage_beside(used.input, used.output, used.cache_read, used.cache_write),
        model=message.model,
        at=seconds(entry.timestamp),
    )


def read(records: Records) -> Iterator[Conversation]:
    conversation = Conversation()
    events = conversation.events
    index_of: dict[str | None, int] = {}
    """By the id of an entry, and by that of its event."""
    ends: dict[str | None, int] = {}
    for index, entry in enumerate(records.of(Entry)):
        if entry.id and entry.type != "session":
            parent = ends.get(entry.parent_id, len(events)) if entry.parent_id else 0
            if parent < len(events):
                conversation.restart(conversation.window_at(parent))
            index_of[entry.id] = index
        event = _event(entry)
        if entry.type == "compaction":
            first = index_of.get(entry.first_kept_entry_id) or entry.first_kept_entry_index or index
            window = conversation.window_at(len(events))
            kept = [each for each in window if index_of.get(each.id, -1) >= first]
            conversation.restart([event, *kept] if event else kept)
        elif event:
            # A branch saved as a new file repeats these entries with their times.
            event.id = f"{entry.timestamp} {entry.id or index} {len(event.text)}"
            index_of[event.id] = index
            events.append(event)
        ends[entry.id] = len(events)
    yield conversation
