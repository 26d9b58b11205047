"""tau-bench, tau2-bench, mini-swe-agent and SWE-agent: chat messages, each in its own wrapping."""

from collections.abc import Iterator

from msgspec import Raw, Struct, field

from hotset.logs.events import Conversation
from hotset.logs.readers.chat import Message, events_of
from hotset.logs.readers.records import Records


class Trial(Struct):
    task_id: str | int = ""
    trial: int | None = 0
    traj: list[Message] = []
    messages: list[Message] = []

    def __str__(self) -> str:
        return f"task {self.task_id} trial {self.trial or 0}"


def read_tau(records: Records) -> Iterator[Conversation]:
    for trial in records.of(Trial):
        yield Conversation(str(trial), events_of(trial.traj, records.tally))


class Party(Struct):
    llm: str | None = None
    policy: str = ""


class Setup(Struct):
    agent_info: Party = field(default_factory=Party)
    environment_info: Party = field(default_factory=Party)


class Simulations(Struct):
    simulations: list[Raw]
    info: Setup = field(default_factory=Setup)


def read_tau2(records: Records) -> Iterator[Conversation]:
    for run in records.of(Simulations):
        system = Message("system", run.info.environment_info.policy)
        for raw in run.simulations:
            if trial := records.part(raw, Trial):
                events = events_of(
                    [system, *trial.messages], records.tally, run.info.agent_info.llm or ""
                )
                # The opening greeting is scripted, and was never asked of the model.
                if trial.messages and trial.messages[0].role == "assistant":
                    events[1].copied = True
                yield Conversation(str(trial), events)


def read_mini_swe_agent(records: Records) -> Iterator[Conversation]:
    for run in records.of(Trial):
        native = any(message.tool_calls for message in run.messages)
        yield Conversation("", events_of(run.messages, records.tally, fenced=not native))


class Named(Struct):
    name: str = ""


class Agent(Struct):
    model: Named = field(default_factory=Named)


class Config(Struct):
    agent: Agent = field(default_factory=Agent)


class Trajectory(Struct):
    history: list[Message]
    replay_config: Config | str | None = None


def read_swe_agent(records: Records) -> Iterator[Conversation]:
    for run in records.of(Trajectory):
        config = run.replay_config
        if isinstance(config, str):
            config = records.part(config, Config)
        model = config.agent.model.name if config else ""
        yield Conversation("", events_of(run.history, records.tally, model, fenced=True))
