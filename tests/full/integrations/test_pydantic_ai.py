import base64
from dataclasses import dataclass

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    BinaryContent,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    Tool,
    ToolDenied,
    messages,
)
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.messages import (
    CompactionPart,
    DataCapabilityPart,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    OperatorSource,
    StructuredContent,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from hotset.integrations.pydantic_ai import HotsetCapability
from tests.full.integrations.hosts import PydanticAI
from tests.full.integrations.story import BUDGET, PNG, SYSTEM, Read, Story, recalls_a_picture
from tests.providers import Call, Failure, Reply, file_text

LONG = file_text("long", 5_000)


@dataclass(kw_only=True)
class Findings(DataCapabilityPart[StructuredContent], namespace="tests", name="findings"):
    pass


def model(provider, api):
    made = PydanticAI(provider.url, api).agent().model
    made.client.max_retries = 0
    return made


def managed(model, *capabilities, **options):
    """An agent, and a function that gives its ledger."""
    hotset = HotsetCapability(BUDGET)
    options |= {"instructions": options.get("instructions", SYSTEM), "tools": [Read]}
    coder = Agent(model, capabilities=[hotset, *capabilities], **options)
    return coder, lambda: hotset.window.stats()["total"]


def rounds(name, tokens, answer=lambda text, id: ToolReturnPart("Read", text, id)):
    for id in (f"{name}_{number}" for number in range(10)):
        yield ModelResponse([ToolCallPart("Read", {"file_path": id}, id)])
        yield ModelRequest([answer(file_text(id, tokens), id)])


def asked(*parts):
    return ModelRequest([UserPromptPart("Review it."), *parts])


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


async def test_history_that_a_fallbacks_provider_holds_is_left_alone(provider):
    provider.script, held = (story := Story(recalls=False)), model(provider, "responses")
    settings = {"openai_previous_response_id": "auto"}
    held = type(held)(held.model_name, provider=held.provider, settings=settings)

    await managed(FallbackModel(model(provider, "chat"), held))[0].run(story.task)

    assert list(provider.last.results.values()) == story.outputs()


@pytest.mark.parametrize("api", ["messages", "responses"])
async def test_fallbacks_and_wrappers_that_are_not_needed_change_nothing(provider, api):
    def wrapped(first):
        return WrapperModel(FallbackModel(WrapperModel(first), model(provider, api)))

    seen = []
    for wrap in (lambda first: first, wrapped):
        provider.reset()
        provider.script = story = Story()
        coder, ledger = managed(wrap(model(provider, api)))
        await coder.run(story.task)
        seen.append(([len(prompt.refs) for prompt in story.prompts], ledger()))

    (plain, plain_ledger), (behind, ledger) = seen
    assert behind == plain and ledger["unpriced"] == 0
    assert ledger["cache_read"] == pytest.approx(plain_ledger["cache_read"], rel=0.01)


@pytest.mark.parametrize("apis", [("chat", "binding"), ("binding", "chat")])
async def test_models_that_take_turns_to_answer_are_each_charged_at_their_own_price(provider, apis):
    story, models = Story(more=4), [model(provider, api) for api in apis]

    def fails_at_times(prompt):
        down = prompt.body["model"] == models[0].model_name and len(story.prompts) % 3 == 1
        return Failure(500) if down else story(prompt)

    provider.script = fails_at_times
    coder, ledger = managed(FallbackModel(*models))
    result = await coder.run(story.task)

    story.check()
    # The prompt is planned for the first model, and Pydantic AI retries for the other's thinking.
    assert ["bound" in why for why in provider.rejected] == [True] * (apis[1] == "binding")
    provider.rejected.clear()
    assert ledger()["cost"] == pytest.approx(float(result.usage.cost))


async def test_a_reply_that_is_rejected_for_another_models_is_in_the_ledger(provider):
    def is_poor(response: ModelResponse) -> bool:
        return response.text == "Poor."

    provider.queue(Reply("Poor."), Reply("Good."))
    second = ModelFallback(model(provider, "messages"), fallback_on=is_poor)
    coder, ledger = managed(model(provider, "chat"), second)
    result = await coder.run("Review it.")

    assert result.output == "Good." and ledger()["requests"] == 2
    assert ledger()["cost"] == pytest.approx(float(result.usage.cost))


async def test_an_hours_cache_for_the_instructions_does_not_price_the_messages(provider):
    provider.script = story = Story(reads=2, recalls=False)
    settings = {"anthropic_cache_instructions": "1h"}
    coder, ledger = managed(model(provider, "messages"), instructions=LONG, model_settings=settings)

    result = await coder.run(story.task)

    assert 0 < result.usage.cache_write_1h_tokens < result.usage.cache_write_tokens
    assert ledger()["cost"] == pytest.approx(float(result.usage.cost))


@pytest.mark.parametrize(
    "part",
    [
        UserPromptPart([BinaryContent(LONG.encode(), media_type="text/plain")]),
        Findings(content=StructuredContent({"notes": LONG}), source=OperatorSource()),
    ],
)
async def test_what_is_not_plain_text_counts_from_the_first_request(provider, part):
    history = [asked(part), *rounds("read", 900)]

    await agent(provider, api="chat").run("Go on.", message_history=history)

    assert 5_000 < provider.last.tokens <= BUDGET


@pytest.mark.filterwarnings("ignore:`RetryPromptPart` is deprecated")
@pytest.mark.parametrize("api", ["messages", "chat"])
async def test_a_retry_in_the_older_form_is_its_calls_result(provider, api):
    def retry(text, id):
        return messages.RetryPromptPart(text, tool_name="Read", tool_call_id=id)

    history = [asked(), *rounds("read", 2_000, retry)]
    provider.queue(lambda p: Reply(calls=[Call("hotset_recall", {"ref": p.refs[0]}, "recall")]))

    await agent(provider, api=api).run("Go on.", message_history=history)

    assert max(prompt.tokens for prompt in provider.prompts) <= BUDGET
    assert provider.last.results["recall"] == file_text("read_0", 2_000)


@pytest.mark.parametrize(
    ("api", "writer", "replaces"),
    [("messages", "anthropic", True), ("messages", None, False), ("chat", "anthropic", False)],
)
async def test_a_summary_replaces_history_only_for_the_provider_that_wrote_it(
    provider, api, writer, replaces
):
    summary = CompactionPart("Ten files were read.", provider_name=writer)
    written = [ModelResponse([summary], provider_name=writer), asked()] if writer else []
    history = [asked(), *rounds("old", 2_000), *(written or [asked(summary)]), *rounds("new", 500)]

    await agent(provider, api=api).run("Go on.", message_history=history)

    assert provider.last.tokens <= BUDGET
    assert bool(provider.last.refs) is not replaces


@pytest.mark.parametrize("api", ["binding", "chat"])
async def test_retries_an_empty_reply_and_an_output_tool_stay_within_budget(provider, api):
    class Verdict(BaseModel):
        faults: int

    def Lint() -> str:
        """Lint."""
        raise ModelRetry(LONG)

    calls = [Call("Lint"), Call("Read", {"path": 1}), Call("Unknown"), Call("Lint"), Call("Lint")]
    calls += [Call("final_result", {"faults": faults}) for faults in ("many", 3)]
    provider.queue(Reply(""), *(Reply(thinking="Next.", calls=[call]) for call in calls))

    result = await agent(provider, Lint, api=api, output_type=Verdict, retries=9).run("Review it.")

    assert result.output == Verdict(faults=3)
    assert provider.last.refs and max(prompt.tokens for prompt in provider.prompts) <= BUDGET


async def test_a_huge_deferred_result_is_paged(provider):
    def Export() -> str:
        """Export."""
        raise CallDeferred

    coder = agent(provider, Export, output_type=[str, DeferredToolRequests])
    provider.queue(Reply(calls=[call := Call("Export")]))
    paused = await coder.run("Export it.")

    results = DeferredToolResults(calls={call.id: {"rows": [LONG] * 4}})
    await coder.run(message_history=paused.all_messages(), deferred_tool_results=results)

    assert provider.last.refs and provider.last.tokens <= BUDGET
