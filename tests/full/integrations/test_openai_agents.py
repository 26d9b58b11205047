import agents
import pytest

from hotset.integrations.adapter import NO_RECALL
from hotset.integrations.openai_agents import HotsetFilter
from tests.full.integrations.hosts import OpenAIAgents
from tests.full.integrations.story import BUDGET, PNG, RECALL, Read, Story, recalls_a_picture
from tests.providers import Call, Reply


@pytest.fixture
def host(provider):
    return OpenAIAgents(provider.url, "responses", HotsetFilter(BUDGET))


@pytest.mark.parametrize("padding", [0, 900], ids=["stubs", "folds"])
async def test_an_agent_without_the_tool_is_told_to_read_again(provider, host, padding):
    provider.script = story = Story(recalls=False, padding=padding)

    await agents.Runner.run(host.agent(recall=False), story.task, **host.options())

    assert provider.last.tokens <= BUDGET
    assert provider.last.text.count(NO_RECALL) == 1 and RECALL not in provider.last.tools


async def test_the_filter_recalls_without_the_hooks(provider, host):
    provider.script = story = Story()

    await agents.Runner.run(host.agent(), story.task, **host.options() | {"hooks": None})

    assert story.recalled == Read(story.wanted)


async def test_a_session_keeps_every_result_whole(provider, host):
    provider.script, session = (story := Story()), agents.SQLiteSession("one")

    await agents.Runner.run(host.agent(), story.task, session=session, **host.options())

    kept = [item["output"] for item in await session.get_items() if "output" in item]
    assert kept == [*story.outputs(), Read(story.wanted)]


async def test_an_agent_used_as_a_tool_has_a_conversation_of_its_own(provider, host):
    outer = host.agent()
    outer.tools.append(host.agent().as_tool("Helper", "Asks a helper.", **host.options()))
    inner, after = Call(RECALL, {"grep": "needle"}), Call(RECALL, {"grep": "needle"})
    helper = Call("Helper", {"input": "The inner needle."})
    provider.queue(Reply(calls=[helper, after]), Reply(calls=[inner]))

    await agents.Runner.run(outer, "The outer needle.", **host.options())

    found = provider.prompts[2].results[inner.id], provider.last.results[after.id]
    assert [("inner" in text, "outer" in text) for text in found] == [(True, False), (False, True)]


async def test_a_picture_in_a_result_leaves_and_comes_back(provider, host):
    url = f"data:image/png;base64,{PNG}"

    def Look():
        """Take a screenshot."""
        return [
            agents.ToolOutputText(text="The login page."),
            agents.ToolOutputImage(image_url=url),
        ]

    host.tools.append(Look)
    provider.script = recalls_a_picture

    await host.run_async("Check the page.", [])

    assert provider.last.of("result")[-1].attachments[0]["image_url"] == url


async def test_history_that_the_provider_holds_is_left_alone(provider):
    host = OpenAIAgents(provider.url, "responses", HotsetFilter(1_500))
    provider.script = story = Story(reads=3, recalls=False)

    await agents.Runner.run(
        host.agent(), story.task, auto_previous_response_id=True, **host.options()
    )

    assert list(provider.last.results.values()) == story.outputs()
