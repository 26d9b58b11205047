"""Harbor's trajectories (ATIF), and the flatter files that its viewer makes of them."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct, field

from hotset.logs.events import Call, Conversation, Event, EventKind, seconds, usage_inside
from hotset.logs.readers.content import Content, Count, said, text_of
from hotset.logs.readers.records import Records

_SPEAKERS = {"system": EventKind.SYSTEM, "user": EventKind.USER}


class ToolCall(Struct, gc=False):
    tool_call_id: str = ""
    function_name: str = ""
    arguments: Any = None


class Result(Struct, gc=False):
    source_call_id: str | None = None
    content: Content = None


class Observation(Struct, gc=False):
    results: list[Result] = []


class VendorMetrics(Struct, gc=False):
    cache_creation_input_tokens: Count | None = 0


class Metrics(Struct, gc=False):
    prompt_tokens: Count | None = 0
    completion_tokens: Count | None = 0
    cached_tokens: Count | None = 0
    extra: VendorMetrics | None = None


class Step(Struct, gc=False):
    source: str
    message: Content = None
    timestamp: str | None = None
    model_name: str | None = None
    tool_calls: list[ToolCall] | None = None
    observation: Observation | None = None
    metrics: Metrics | None = None
    is_copied_context: bool | None = False

    def events(self, model: str) -> Iterator[Event]:
        if self.source in _SPEAKERS:
            yield said(_SPEAKERS[self.source], self.message)
            return
        used = self.metrics or Metrics()
        counts = used.prompt_tokens or 0, used.completion_tokens or 0, used.cached_tokens or 0
        written = used.extra.cache_creation_input_tokens if used.extra else 0
        yield Event(
            EventKind.REPLY,
            text_of(self.message),
            [Call(c.tool_call_id, c.function_name, c.arguments) for c in self.tool_calls or ()],
            usage=usage_inside(*counts, written or 0),
            model=self.model_name or model,
            at=seconds(self.timestamp),
        )
        for result in self.observation.results if self.observation else ():
            yield said(EventKind.RESULT, result.content, result.source_call_id or "")


class Agent(Struct):
    model_name: str | None = None
    tool_definitions: Raw = Raw()


class Trajectory(Struct):
    steps: list[Step]
    agent: Agent = field(default_factory=Agent)
    subagent_trajectories: "list[Trajectory] | None" = None


def _conversations(run: Trajectory, name: str) -> Iterator[Conversation]:
    tools = bytes(run.agent.tool_definitions).decode(errors="replace")
    conversation = Conversation(name, tools=tools)
    for step in run.steps:
        for event in step.events(run.agent.model_name or ""):
            event.copied = bool(step.is_copied_context)
            conversation.events.append(event)
    yield conversation
    for number, child in enumerate(run.subagent_trajectories or (), 1):
        yield from _conversations(child, f"{name} sub-agent {number}".strip())


def read_atif(records: Records) -> Iterator[Conversation]:
    for run in records.of(Trajectory):
        yield from _conversations(run, "")


class ViewerCall(Struct, gc=False):
    name: str = ""
    args: Any = None


class ViewerTokens(Struct, gc=False):
    prompt: Count | None = 0
    completion: Count | None = 0


class ViewerStep(Struct, rename="camel", gc=False):
    role: str
    text: str | None = None
    timestamp: str | None = None
    tool_calls: list[ViewerCall] | None = None
    observation: str | None = None
    tokens: ViewerTokens | None = None

    def as_atif(self) -> Step:
        return Step(
            self.role,
            self.text,
            self.timestamp,
            tool_calls=[ToolCall("", call.name, call.args) for call in self.tool_calls or ()],
            observation=Observation([Result(None, self.observation)]) if self.observation else None,
            metrics=Metrics(self.tokens.prompt, self.tokens.completion) if self.tokens else None,
        )


class ViewerRun(Struct):
    steps: list[ViewerStep]


def read_viewer(records: Records) -> Iterator[Conversation]:
    for run in records.of(ViewerRun):
        yield Conversation("", [event for step in run.steps for event in step.as_atif().events("")])
