"""Claude Code: a line for each block of a message, and sub-agents inline or in their own files."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct

from hotset.base.prices import Usage, tier_named
from hotset.logs.events import (
    Conversation,
    Event,
    EventKind,
    Purpose,
    SideUsage,
    is_unique,
    seconds,
    usage_beside,
)
from hotset.logs.readers.content import (
    Content,
    Count,
    calls_in,
    report_unknown_parts,
    text_of,
    user_turn,
)
from hotset.logs.readers.records import Members, Records, Tally

_CONVERSATION = {"user", "assistant", "system", "attachment", "progress"}
_BOOKKEEPING = {
    "agent-color",
    "agent-name",
    "agent-setting",
    "ai-title",
    "api-request",
    "api-request-blob",
    "api-request-route",
    "api-request-shape",
    "atis-latch",
    "attribution-snapshot",
    "cost-state",
    "custom-title",
    "file-history-delta",
    "file-history-snapshot",
    "last-prompt",
    "mode",
    "permission-mode",
    "pr-link",
    "queue-operation",
    "summary",
    "tag",
    "tools-used",
    "worktree-state",
}
"""Lines that add nothing to the history or to the usage of its replies."""
_PASSES = ("message", "fallback_message")
_PURPOSES = {
    "compaction": Purpose.COMPACTION,
    "advisor_message": Purpose.ADVICE,
    **dict.fromkeys(_PASSES, Purpose.ADVICE),
}


class Writes(Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = 0


class Tokens(Struct, gc=False):
    """A reply's usage, or that of one of the iterations that it took."""

    input_tokens: Count | None = 0
    output_tokens: Count | None = 0
    cache_read_input_tokens: Count | None = 0
    cache_creation_input_tokens: Count | None = 0
    cache_creation: Writes | None = None
    speed: str | None = None
    service_tier: str | None = None
    iterations: "list[Tokens] | None" = None
    type: str = "message"
    model: str | None = None

    def usage(self, tier: str) -> Usage | None:
        written = self.cache_creation_input_tokens or 0
        long = self.cache_creation.ephemeral_1h_input_tokens if self.cache_creation else 0
        long = min(long or 0, written)
        read = self.cache_read_input_tokens or 0
        return usage_beside(
            self.input_tokens or 0, self.output_tokens or 0, read, written - long, long, tier
        )


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: Content = None
    usage: Tokens | None = None


class Attachment(Struct, gc=False):
    type: str = ""
    prompt: Content = None


class Progress(Struct, rename="camel", gc=False):
    type: str = ""
    agent_id: str | None = None
    message: Raw = Raw()


class Outcome(Struct, rename="camel", gc=False):
    agent_id: Any = None


class Line(Struct, rename="camel", gc=False):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    session_id: str | None = None
    request_id: str | None = None
    cwd: str | None = None
    is_sidechain: bool | None = False
    is_meta: bool | None = False
    is_compact_summary: bool | None = False
    agent_id: str | None = None
    timestamp: str | int | None = None
    message: Message | str | None = None
    attachment: Attachment | None = None
    data: Progress | str | list[Raw] | None = None
    tool_use_result: Outcome | str | list[Raw] | float | bool | None = None


def recognises(record: Members) -> bool:
    return {"uuid", "parentUuid", "sessionId"} <= record.keys()


def _charge(reply: Event, tokens: Tokens, tally: Tally) -> None:
    """The top level adds up the model's own passes, and leaves out advisors and compactions."""
    tier, iterations = tier_named(tokens.speed, tokens.service_tier), tokens.iterations or []
    passes = [each for each in iterations if each.type in _PASSES]
    last = passes[-1] if len(passes) > 1 else tokens
    if not (usage := last.usage(tier)):
        return
    side = []
    for each in iterations:
        if each.type not in _PURPOSES:
            tally.not_understood("iteration", each.type)
        elif not (passes and each is passes[-1]):
            own_tier = "" if each.type == "advisor_message" else tier
            if used := each.usage(own_tier):
                side.append(SideUsage(_PURPOSES[each.type], each.model or reply.model, used))
    reply.usage, reply.side_usage = usage, side


class Thread(Conversation):
    """The main agent or a sub-agent. File order is the truth: parallel calls fork `parentUuid`."""

    def __init__(self, name: str, tally: Tally, *, echoed: bool = False) -> None:
        super().__init__(name)
        self.tally, self.echoed = tally, echoed
        self.replies: dict[tuple[str, str | None], Event] = {}
        self.prompted_at: dict[str, int] = {}

    def add(self, line: Line) -> None:
        self.project = self.project or line.cwd or ""
        if line.session_id:
            self.session = "/".join(filter(None, [line.session_id, line.agent_id]))
        if isinstance(outcome := line.tool_use_result, Outcome) and outcome.agent_id:
            self.sub_agents.append(f"{line.session_id}/{outcome.agent_id}")
        if line.subtype == "compact_boundary":
            self.restart(compacts=True)
        elif line.attachment and line.attachment.type == "queued_command":
            self.events += user_turn(line.attachment.prompt)
        elif isinstance(line.message, Message):
            report_unknown_parts(line.message.content, self.tally)
            if line.type == "user":
                self._add_turn(line, line.message)
            elif line.type == "assistant" and line.message.model != "<synthetic>":
                self._add_reply(line, line.message)

    def _add_turn(self, line: Line, message: Message) -> None:
        events = user_turn(message.content)
        if events and events[0].kind is EventKind.USER and line.parent_uuid and not line.is_meta:
            position = self.prompted_at.setdefault(line.parent_uuid, len(self.events))
            if any(event.kind is not EventKind.USER for event in self.events[position:]):
                self.restart(self.window_at(position))
            else:
                # The prompt was taken back and edited before any reply.
                del self.events[position:]
        for event in events:
            event.injected = bool(line.is_meta or line.is_compact_summary)
        self.events += events

    def _add_reply(self, line: Line, message: Message) -> None:
        key = message.id or line.uuid or "", line.request_id
        reply = self.replies.get(key)
        if reply is None:
            at = seconds(str(line.timestamp))
            reply = self.replies[key] = Event(EventKind.REPLY, model=message.model or "", at=at)
            reply.compacts = (line.agent_id or "").startswith("acompact")
            self.events.append(reply)
        reply.text += text_of(message.content)
        reply.calls = [*reply.calls, *calls_in(message.content)]
        if message.usage:
            _charge(reply, message.usage, self.tally)
        # Forks and side files may give a line a new uuid, but they keep the provider's id.
        scope = "" if is_unique(message.id) else line.session_id
        ids = line.uuid or "", f"{scope} {key[0]} {reply.prompt}"
        if self.echoed:
            reply.ids, reply.copy_of = (f"echo {ids[1]}",), ids
        else:
            reply.ids = ids


class Transcript:
    """Sorts a file's lines into threads."""

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.main = self.latest = Thread("", tally)
        self.sub_agents: dict[str, Thread] = {}
        self.thread_of: dict[str, Thread] = {}

    def add(self, line: Line) -> None:
        if line.type not in _CONVERSATION and line.type not in _BOOKKEEPING:
            self.tally.not_understood("line", line.type)
        if not line.uuid or line.uuid in self.thread_of:
            return
        thread = self._sidechain(line, line.uuid) if line.is_sidechain else self.main
        thread.midway |= not self.thread_of and line.parent_uuid is not None
        self.thread_of[line.uuid] = thread
        thread.add(line)
        if isinstance(line.data, Progress) and line.data.type == "agent_progress":
            self._add_echo(line, line.data)

    def _sidechain(self, line: Line, uuid: str) -> Thread:
        parent = line.parent_uuid or line.logical_parent_uuid
        thread = self.thread_of.get(parent, self.latest) if parent else self.main
        if line.agent_id or thread is self.main:
            thread = self._sub_agent(line.agent_id or uuid)
        self.latest = thread
        return thread

    def _add_echo(self, outer: Line, progress: Progress) -> None:
        """A sub-agent's line, which counts only if the sub-agent's own file is missing."""
        if progress.message and (line := self.tally.part(progress.message, Line)):
            line.session_id, line.agent_id, line.cwd = (
                outer.session_id,
                progress.agent_id,
                outer.cwd,
            )
            self._sub_agent(f"echo {progress.agent_id}", echoed=True).add(line)

    def _sub_agent(self, key: str, *, echoed: bool = False) -> Thread:
        if key not in self.sub_agents:
            name = f"sub-agent {len(self.sub_agents) + 1}"
            self.sub_agents[key] = Thread(name, self.tally, echoed=echoed)
        return self.sub_agents[key]


def read(records: Records) -> Iterator[Conversation]:
    transcript = Transcript(records.tally)
    for line in records.of(Line):
        transcript.add(line)
    yield transcript.main
    yield from transcript.sub_agents.values()
