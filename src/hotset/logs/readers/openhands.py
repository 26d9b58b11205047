"""An OpenHands evaluation's output: one conversation a line, as actions and observations."""

from collections.abc import Iterator

from msgspec import Raw, Struct, field

from hotset.logs.events import Conversation, Event, EventKind, is_unique, seconds, usage_inside
from hotset.logs.readers.chat import Choice, events_of
from hotset.logs.readers.content import Count
from hotset.logs.readers.records import Members, Records, Tally

_BOOKKEEPING = {"recall", "change_agent_state", "finish", "null"}


class Response(Struct):
    id: str = ""
    choices: list[Choice] = []


class Metadata(Struct):
    tool_call_id: str = ""
    model_response: Response = field(default_factory=Response)


class Arguments(Struct):
    content: str | None = None
    tools: Raw = Raw()


class Step(Struct):
    source: str = ""
    timestamp: str | None = None
    action: str | None = None
    content: str | None = None
    args: Arguments = field(default_factory=Arguments)
    tool_call_metadata: Metadata | None = None


class Tokens(Struct):
    model: str = ""
    response_id: str = ""
    prompt_tokens: Count = 0
    completion_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0


class Metrics(Struct):
    token_usages: list[Tokens] = []


class Run(Struct):
    instance_id: str | int
    history: list[Step] | None = None
    metrics: Metrics | None = None


def recognises(record: Members) -> bool:
    return {"instance_id", "history"} <= record.keys()


def _conversation(run: Run, tally: Tally) -> Conversation:
    conversation = Conversation(str(run.instance_id))
    events = conversation.events
    by_response: dict[str, Event] = {}
    plain: list[Event] = []
    for step in run.history or []:
        called, text = step.tool_call_metadata, step.args.content or ""
        if called and not step.action:
            events.append(Event(EventKind.RESULT, step.content or "", call_id=called.tool_call_id))
        elif called and called.model_response.id not in by_response:
            said = [choice.message for choice in called.model_response.choices[:1]]
            for reply in events_of(said, tally):
                reply.at = seconds(step.timestamp)
                events.append(by_response.setdefault(called.model_response.id, reply))
        elif step.action == "system":
            events.append(Event(EventKind.SYSTEM, text))
            conversation.tools = bytes(step.args.tools).decode(errors="replace")
        elif step.action == "message" and step.source == "agent":
            plain.append(Event(EventKind.REPLY, text, at=seconds(step.timestamp)))
            events.append(plain[-1])
        elif step.action == "message":
            events.append(Event(EventKind.USER, text))
        elif step.action and not called and step.action not in _BOOKKEEPING:
            tally.not_understood("action", step.action)
    for used in run.metrics.token_usages if run.metrics else []:
        # A reply with no call carries no id, and one that could not be parsed left no event.
        if used.response_id not in by_response and not plain:
            plain.append(Event(EventKind.REPLY))
            events.append(plain[-1])
        reply = by_response.get(used.response_id) or plain.pop(0)
        cached = used.cache_read_tokens, used.cache_write_tokens
        reply.usage = usage_inside(used.prompt_tokens, used.completion_tokens, *cached)
        reply.model = used.model
        reply.ids = (used.response_id,) if is_unique(used.response_id) else ()
    return conversation


def read(records: Records) -> Iterator[Conversation]:
    return (_conversation(run, records.tally) for run in records.of(Run))
