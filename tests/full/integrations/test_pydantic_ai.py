import base64

from pydantic_ai import BinaryContent, DeferredToolRequests, DeferredToolResults, Tool, ToolDenied
from pydantic_ai.messages import ModelMessagesTypeAdapter

from hotset.integrations.pydantic_ai import HotsetCapability
from tests.full.integrations.hosts import PydanticAI
from tests.full.integrations.story import BUDGET, PNG, Read, Story, recalls_a_picture
from tests.providers import Call, Reply


def agent(provider, *tools, api="binding", **options):
    return PydanticAI(provider.url, api, HotsetCapability(BUDGET), [Read, *tools]).agent(**options)


async def test_run_stream_recalls_and_its_history_goes_on_from_json(provider):
    provider.script, coder = (story := Story()), agent(provider)

    async with coder.run_stream(story.task) as result:
        assert await result.get_output() == "Done."
    before = provider.last
    history = ModelMessagesTypeAdapter.validate_json(result.all_messages_json())
    await coder.run("Go on.", message_history=history)

    story.check()
    assert provider.last.extends(before)


async def test_the_users_reason_for_a_refusal_stays(provider):
    def Deploy() -> str:
        """Deploy."""
        return "done"

    reason = " ".join(f"Never deploy on day {day}, because support is away." for day in range(60))
    coder = agent(
        provider, Tool(Deploy, requires_approval=True), output_type=[str, DeferredToolRequests]
    )
    provider.script = story = Story(recalls=False, padding=900)
    provider.queue(Reply(calls=[call := Call("Deploy")]))
    paused = await coder.run(story.task)

    refusal = DeferredToolResults(approvals={call.id: ToolDenied(reason)})
    await coder.run(message_history=paused.all_messages(), deferred_tool_results=refusal)

    assert provider.last.refs and provider.last.results[call.id] == reason


async def test_a_picture_in_a_result_leaves_and_comes_back(provider):
    def Look() -> list:
        """Take a screenshot."""
        return ["The login page.", BinaryContent(base64.b64decode(PNG), media_type="image/png")]

    provider.script = recalls_a_picture

    await agent(provider, Look).run("Check the page.")

    assert provider.last.of("result")[-1].attachments[0]["source"]["data"] == PNG


async def test_history_that_the_provider_holds_is_left_alone(provider):
    provider.script = story = Story(recalls=False)

    settings = {"openai_previous_response_id": "auto"}
    await agent(provider, api="responses").run(story.task, model_settings=settings)

    assert list(provider.last.results.values()) == story.outputs()
