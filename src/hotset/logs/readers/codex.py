"""Codex: history items and token counts on separate lines, in either order."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import astuple

from hotset.base import jsonio
from hotset.base.prices import tier_named
from hotset.logs.events import (
    Call,
    Conversation,
    Event,
    EventKind,
    is_unique,
    seconds,
    usage_inside,
)
from hotset.logs.readers.content import Content, Count, said, text_of
from hotset.logs.readers.records import Members, Records, Tally

_BOOKKEEPING = {"inter_agent_communication", "inter_agent_communication_metadata", "world_state"}
_UNSEEN_ITEMS = {"compaction", "compaction_summary", "ghost_snapshot"}
"""Encrypted, or never sent."""


class Line(Struct, gc=False):
    type: str
    payload: Raw
    timestamp: str | None = None
    ordinal: int | None = None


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


class Tokens(Struct, frozen=True, gc=False):
    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0

    def since(self, earlier: "Tokens") -> "Tokens":
        pairs = zip(astuple(self), astuple(earlier), strict=True)
        return Tokens(*(max(now - before, 0) for now, before in pairs))


class Counts(Struct, gc=False):
    total_token_usage: Tokens
    last_token_usage: Tokens | None = None


class UsageRecord(Struct, gc=False):
    usage: Tokens
    response_id: str = ""
    model: str | None = None


class Notice(Struct, gc=False):
    type: str = ""
    info: Counts | None = None
    thread_settings: dict[str, Any] | None = None
    usage: Raw = Raw()


class Setting(Struct, gc=False):
    """A session's header, a turn's, or a compaction."""

    id: str | None = None
    cwd: str | None = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    source: Any = None
    subagent_history_start_ordinal: int | None = None
    model: str | None = None
    service_tier: str | None = None
    base_instructions: Content = None
    message: str = ""
    replacement_history: list[Item] | None = None
    compaction_response_id: str | None = None

    def spawned_by(self) -> str | None:
        found = self.source
        for key in ("subagent", "thread_spawn", "parent_thread_id"):
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, str) else self.parent_thread_id


def recognises(record: Members) -> bool:
    kinds = (b'"session_meta"', b'"response_item"')
    return "payload" in record and bytes(record.get("type", b"")) in kinds


class Rollout(Conversation):
    def __init__(self, tally: Tally) -> None:
        super().__init__()
        self.tally = tally
        self.system: list[Event] = []
        self.model = self.tier = ""
        self.header = Setting()
        self.ancestors: set[str] = set()
        """The sessions whose lines it may have copied, with new times."""
        self.total = Tokens()
        self.uncounted: Event | None = None
        """The latest reply, until its count arrives."""
        self.counted_once: dict[tuple[str, Tokens], Event] = {}
        """Newer versions log a call twice: in a running count and in a record of its own."""
        self.by_response: dict[str, Event] = {}

    def reply(self, line: Line) -> Event:
        """The reply that is being written, or else a new one."""
        if not self.uncounted or self.uncounted is not self.events[-1]:
            self.uncounted = Event(EventKind.REPLY, model=self.model, at=seconds(line.timestamp))
            own_start = self.header.subagent_history_start_ordinal or 0
            self.uncounted.copied = line.ordinal is not None and line.ordinal < own_start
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
        elif item.type == "reasoning" or item.type.endswith("_call"):
            self.reply(line)
        elif item.role == "assistant":
            self.reply(line).text += text_of(item.content)
        elif item.role == "user" or item.type == "agent_message":
            self.events.append(words := said(EventKind.USER, item.content))
            words.injected = words.text.startswith("# AGENTS.md instructions")
        elif item.role:
            self.events.append(said(EventKind.SYSTEM, item.content))
        elif item.type not in _UNSEEN_ITEMS:
            self.tally.not_understood("item", item.type)

    def notice(self, notice: Notice, line: Line) -> None:
        if notice.type == "token_count" and notice.info:
            self._count(notice.info, line)
        elif notice.thread_settings and "service_tier" in notice.thread_settings:
            self.tier = tier_named(notice.thread_settings["service_tier"])
        elif notice.usage:
            # The other notices only repeat the history for the screen.
            self.tally.not_understood("usage in the event", notice.type)

    def _count(self, counts: Counts, line: Line) -> None:
        total = counts.total_token_usage
        # Counts are emitted again with no call between them; only the total tells.
        if total == self.total:
            return
        last, self.total = counts.last_token_usage or total.since(self.total), total
        reply = self._charge(last, line, "count", "record")
        place = astuple(total), astuple(last)
        if self.session:
            reply.ids += (f"{self.session} {place}",)
        if reply.ids and reply.ids[0] in self.by_response:
            return
        reply.copy_of = tuple(f"{ancestor} {place}" for ancestor in sorted(self.ancestors))
        if origin := self.header.forked_from_id:
            # Two forks share their history even if the log of their origin is gone.
            content = reply.text[:100], [call.id for call in reply.calls]
            reply.ids += (f"fork of {origin} {place} {content}",)

    def record(self, record: UsageRecord, line: Line) -> None:
        if record.response_id and record.response_id in self.by_response:
            return
        reply = self._charge(record.usage, line, "record", "count")
        self.by_response[record.response_id] = reply
        reply.model = record.model or reply.model
        if is_unique(record.response_id):
            # It alone decides. With `copy_of` too, a copy and its original could each give way.
            reply.ids, reply.copy_of = (record.response_id, *reply.ids), ()

    def _charge(self, tokens: Tokens, line: Line, source: str, other_source: str) -> Event:
        if reply := self.counted_once.pop((other_source, tokens), None):
            return reply
        reply = self.counted_once[source, tokens] = self.uncounted or self.reply(line)
        cached = tokens.cached_input_tokens, tokens.cache_write_input_tokens
        reply.usage = usage_inside(tokens.input_tokens, tokens.output_tokens, *cached, self.tier)
        self.uncounted = None
        return reply

    def open(self, header: Setting) -> None:
        """A fork has its own header, and then perhaps its origin's."""
        if not self.session:
            self.header, self.session, self.project = header, header.id or "", header.cwd or ""
            self.name = "sub-agent" if header.spawned_by() else ""
        related = header.id, header.forked_from_id, header.spawned_by()
        self.ancestors |= {name for name in related if name and name != self.session}
        if header.base_instructions and not self.system:
            self.system = [said(EventKind.SYSTEM, header.base_instructions)]
            self.events += self.system

    def compact(self, setting: Setting, line: Line) -> None:
        last = next((e for e in reversed(self.events) if e.kind is EventKind.REPLY), None)
        if summary := self.by_response.get(setting.compaction_response_id or "none"):
            summary.compacts = True
        elif last and last.text and not last.calls and setting.message.endswith(last.text):
            last.compacts = True
        replacement = Rollout(self.tally)
        for item in setting.replacement_history or [Item(role="user", content=setting.message)]:
            replacement.add(item, line)
        self.restart([*self.system, *replacement.events], compacts=True)
        self.uncounted = None

    def change(self, setting: Setting, line: Line) -> None:
        self.model = setting.model or self.model
        if setting.service_tier:
            self.tier = tier_named(setting.service_tier)
        if line.type == "session_meta":
            self.open(setting)
        elif line.type == "compacted":
            self.compact(setting, line)


def read(records: Records) -> Iterator[Conversation]:
    rollout = Rollout(records.tally)
    for line in records.of(Line):
        if line.type == "response_item":
            if item := records.part(line.payload, Item):
                rollout.add(item, line)
        elif line.type == "event_msg":
            if notice := records.part(line.payload, Notice):
                rollout.notice(notice, line)
        elif line.type == "token_usage_record":
            if record := records.part(line.payload, UsageRecord):
                rollout.record(record, line)
        elif line.type in ("session_meta", "turn_context", "compacted"):
            if setting := records.part(line.payload, Setting):
                rollout.change(setting, line)
        elif line.type not in _BOOKKEEPING:
            records.tally.not_understood("line", line.type)
    yield rollout
