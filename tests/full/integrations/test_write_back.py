"""In no framework can a model write the part of a file that it has seen over the whole."""

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from hotset.core.conversation.tools import NOT_RUN
from tests.full.integrations.hosts import HOSTS, LangChain, OpenAIAgents, PydanticAI
from tests.full.integrations.story import BUDGET, Overwriter, Read
from tests.providers import Reply


class Disk:
    def __init__(self):
        self.done = []

        def Write(file_path: str, content: str) -> str:
            """Write a file."""
            self.done.append(content)
            return "Written."

        def Bash(command: str) -> str:
            """Run a command."""
            self.done.append(command)
            return "Ran."

        self.tools = [Read, Write, Bash]


@pytest.fixture
def disk():
    return Disk()


@pytest.fixture
def story(provider):
    provider.script = Overwriter()
    return provider.script


def managed(kind, provider, disk, api="chat"):
    return kind(provider.url, api, kind.adapter_type(BUDGET), disk.tools)


@pytest.mark.parametrize("kind", HOSTS)
@pytest.mark.parametrize(
    "api, mode", [("chat", "sync"), ("responses", "streamed"), ("binding", "async")]
)
def test_an_overwrite_waits_until_the_model_has_been_given_the_file(
    provider, disk, story, kind, api, mode
):
    host = managed(kind, provider, disk, api if api in kind.apis else "chat")

    assert host.run(story.task, mode).answer == "Done."

    story.check()
    assert disk.done == [story.INFORMED]


def test_a_refusal_in_langchain_outlasts_an_approval_and_a_restart(provider, disk, story):
    saver, config = InMemorySaver(), {"configurable": {"thread_id": 7}}

    def graph():
        host = managed(LangChain, provider, disk)
        middleware = [HumanInTheLoopMiddleware({"Write": True}), host.adapter]
        return create_agent(host.model(), disk.tools, middleware=middleware, checkpointer=saver)

    graph().invoke({"messages": story.task}, config)
    graph().invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)

    story.check()
    assert disk.done == []


async def test_pydantic_ai_asks_no_one_to_approve_a_refused_call(provider, disk, story):
    disk.tools[1] = pydantic_ai.Tool(disk.tools[1], requires_approval=True)
    outputs = [str, pydantic_ai.DeferredToolRequests]

    run = await managed(PydanticAI, provider, disk).agent(output_type=outputs).run(story.task)

    story.check()
    assert [call.args_as_dict()["content"] for call in run.output.approvals] == [story.INFORMED]


async def test_the_agents_sdk_can_check_before_it_asks_for_approval(provider, disk, story):
    host = managed(OpenAIAgents, provider, disk)
    agent, options = host.agent(), host.options()
    agent.tools[1].needs_approval = True
    early = agents.ToolExecutionConfig(pre_approval_tool_input_guardrails=True)
    options["run_config"].tool_execution = early

    [asked] = (await agents.Runner.run(agent, story.task, **options)).interruptions

    story.check()
    assert story.INFORMED in asked.arguments


async def test_the_agents_sdk_checks_without_the_hooks(provider, disk, story):
    host = managed(OpenAIAgents, provider, disk)

    await agents.Runner.run(host.agent(), story.task, **host.options() | {"hooks": None})

    assert story.refusal.startswith(NOT_RUN) and story.BLIND not in disk.done


async def test_the_agents_sdk_checks_the_first_reply_of_a_new_agent(provider, disk, story):
    host = managed(OpenAIAgents, provider, disk)
    whole = (await host.run_async(story.task, [])).history
    history = whole[: [item.get("call_id") for item in whole].index(story.overwrite.id)]
    story.refusal, disk.done[:] = None, []

    await agents.Runner.run(host.agent(), history, **host.options())

    assert disk.done == [story.INFORMED]


async def test_a_later_run_without_hotset_is_not_checked(provider, disk, story):
    host = managed(OpenAIAgents, provider, disk)
    agent = host.agent()
    await agents.Runner.run(agent, story.task, **host.options() | {"hooks": None})
    provider.script, disk.done[:] = lambda prompt: Reply("Done."), []
    provider.queue(Reply(calls=[story.overwrite]))

    await agents.Runner.run(agent, "Start that file afresh.")

    assert disk.done == [story.BLIND]
