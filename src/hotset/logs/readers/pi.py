"""pi: a list of entries, or in newer logs a tree of them."""

from collections.abc import Iterator

from msgspec import Raw, Struct, field

from hotset.base.prices import Usage
from hotset.logs.events import (
    Conversation,
    Event,
    EventKind,
    Purpose,
    SideUsage,
    seconds,
    usage_beside,
)
from hotset.logs.readers.content import (
    Content,
    Count,
    calls_in,
    report_unknown_parts,
    said,
    text_of,
)
from hotset.logs.readers.records import Members, Records, Tally

_KNOWN = {
    *("session", "message", "custom_message", "compaction", "branch_summary", "usage"),
    *("custom", "label", "model_change", "session_info", "thinking_level_change"),
}


class Tokens(Struct, rename="camel", gc=False):
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    cache_write_1h: Count = field(default=0, name="cacheWrite1h")

    def usage(self) -> Usage | None:
        long = min(self.cache_write_1h, self.cache_write)
        return usage_beside(self.input, self.output, self.cache_read, self.cache_write - long, long)


class SubAgent(Struct, rename="camel", gc=False):
    usage: Tokens | None = None
    model: str | None = None
    session_file: str | None = None


class Details(Struct, gc=False):
    """What the sub-agent extension adds to its result."""

    results: list[SubAgent] = []


class Message(Struct, rename="camel", gc=False):
    role: str
    content: Content = None
    model: str = ""
    usage: Tokens | None = None
    tool_call_id: str = ""
    tool_name: str = ""
    details: Raw = Raw()
    command: str = ""
    output: str = ""


class Entry(Struct, rename="camel", gc=False):
    type: str
    id: str | None = None
    parent_id: str | None = None
    timestamp: str | None = None
    message: Message | None = None
    cwd: str = ""
    model: str = ""
    usage: Tokens | None = None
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
        return Event(EventKind.USER, text_of(words), injected=True) if words else None
    if message.role == "toolResult":
        return said(EventKind.RESULT, message.content, message.tool_call_id)
    if message.role == "bashExecution":
        return Event(EventKind.USER, f"{message.command}\n{message.output}", injected=True)
    if message.role != "assistant":
        return said(EventKind.USER, message.content)
    return Event(
        EventKind.REPLY,
        text_of(message.content),
        calls_in(message.content),
        usage=message.usage.usage() if message.usage else None,
        model=message.model,
        at=seconds(entry.timestamp),
    )


def _side_usage(entry: Entry, model: str, tally: Tally) -> list[SideUsage]:
    """What a summary cost, or a tool that called a model itself."""
    message = entry.message
    if message is None:
        summarises = entry.type in ("compaction", "branch_summary")
        purpose = Purpose.COMPACTION if summarises else Purpose.ADVICE
        spenders = [SubAgent(entry.usage, entry.model)]
    elif message.role == "toolResult":
        purpose, spenders = Purpose.SUB_AGENT, [SubAgent(message.usage)]
        if message.tool_name == "subagent" and message.details and not message.usage:
            details = tally.part(message.details, Details) or Details()
            # One that has a file is counted from that.
            spenders = [each for each in details.results if not each.session_file]
    else:
        return []
    usages = [(each.model or model, each.usage and each.usage.usage()) for each in spenders]
    return [SideUsage(purpose, name, usage) for name, usage in usages if usage]


def read(records: Records) -> Iterator[Conversation]:
    conversation, model = Conversation(), ""
    events = conversation.events
    index_of: dict[str | tuple[str, ...] | None, int] = {}
    """By the id of an entry, and by the ids of its event."""
    ends: dict[str | None, int] = {}
    for index, entry in enumerate(records.of(Entry)):
        if entry.type not in _KNOWN:
            records.tally.not_understood("entry", entry.type)
        if entry.message:
            report_unknown_parts(entry.message.content, records.tally)
            model = entry.message.model or model
        if entry.type == "session":
            conversation.project = entry.cwd
        elif entry.id:
            parent = ends.get(entry.parent_id, len(events)) if entry.parent_id else 0
            if parent < len(events):
                conversation.restart(conversation.window_at(parent))
            index_of[entry.id] = index
        event, side_usage = _event(entry), _side_usage(entry, model, records.tally)
        if entry.type == "compaction":
            first = index_of.get(entry.first_kept_entry_id) or entry.first_kept_entry_index or index
            window = conversation.window_at(len(events))
            kept = [each for each in window if index_of.get(each.ids, -1) >= first]
            event = conversation.restart([event, *kept] if event else kept, compacts=True)
        elif event or side_usage:
            events.append(event := event or Event(EventKind.SYSTEM))
        if event:
            event.side_usage, event.at = side_usage, seconds(entry.timestamp)
            # A branch saved as a new file repeats these entries with their times.
            event.ids = (f"{entry.timestamp} {entry.id or index} {len(event.text)}",)
            index_of[event.ids] = index
        ends[entry.id] = len(events)
    yield conversation
