from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from hotset.integrations.adapter import NO_RECALL, UNANSWERED
from hotset.integrations.langchain import HotsetMiddleware
from tests.full.integrations.hosts import LangChain
from tests.full.integrations.story import BUDGET, PNG, RECALL, Read, Story, recalls_a_picture
from tests.providers import Call, Failure, Reply


def agent(provider, api, *middleware, tools=(Read,), checkpointer=None, **options):
    model = LangChain(provider.url, api).model(**options)
    return create_agent(model, list(tools), middleware=middleware, checkpointer=checkpointer)


def test_a_model_not_known_to_bind_thinking_is_asked_again_without_it(provider):
    provider.script = story = Story()

    agent(provider, "claude-binding", HotsetMiddleware(BUDGET)).invoke({"messages": story.task})

    story.check()
    [refusal] = provider.rejected
    assert "bound to a different conversation" in refusal
    provider.rejected.clear()


def test_any_other_error_is_the_providers_own(provider):
    provider.queue(Failure(400, "No such thing."))

    with pytest.raises(Exception, match="No such thing"):
        agent(provider, "chat", HotsetMiddleware()).invoke({"messages": "Hello."})

    assert len(provider.prompts) == 1


@pytest.mark.parametrize("api", ["binding", "responses"])
def test_standard_content_blocks_work_as_the_providers_own_do(provider, api):
    provider.script = story = Story(padding=900)

    graph = agent(provider, api, HotsetMiddleware(BUDGET), output_version="v1")
    graph.invoke({"messages": story.task})

    story.check()


def test_a_cache_that_later_middleware_adds_is_not_rewritten_on_every_call(provider):
    def rewrites(order):
        provider.script = story = Story(reads=24, recalls=False)
        middleware = [AnthropicPromptCachingMiddleware(), HotsetMiddleware(60_000)]
        agent(provider, "messages", *middleware[::order]).invoke({"messages": story.task})
        return [not later.extends(prompt) for prompt, later in pairwise(story.prompts)]

    assert rewrites(-1) == rewrites(1)


def test_without_the_recall_tool_a_stub_says_to_run_the_tool_again(provider):
    @wrap_model_call
    def selector(request, handler):
        return handler(request.override(tools=[t for t in request.tools if t.name != RECALL]))

    provider.script = story = Story(recalls=False)

    agent(provider, "chat", selector, HotsetMiddleware(BUDGET)).invoke({"messages": story.task})

    assert provider.last.tokens <= BUDGET
    assert provider.last.text.count(NO_RECALL) == 1 and RECALL not in provider.last.tools


@pytest.mark.parametrize("restarted", [False, True])
def test_a_recall_survives_an_interrupt_or_says_to_ask_again(provider, restarted):
    saver, hotset, config = InMemorySaver(), HotsetMiddleware(), {"configurable": {"thread_id": 7}}
    review = HumanInTheLoopMiddleware({"Read": True})
    recall = Call(RECALL, {"grep": "needle"})
    provider.queue(Reply(calls=[recall, Call("Read", {"file_path": "a.py"})]))
    agent(provider, "chat", review, hotset, checkpointer=saver).invoke(
        {"messages": "A needle."}, config
    )

    hotset = HotsetMiddleware() if restarted else hotset
    approval = Command(resume={"decisions": [{"type": "approve"}]})
    agent(provider, "chat", review, hotset, checkpointer=saver).invoke(approval, config)

    assert (UNANSWERED if restarted else "A needle.") in provider.last.results[recall.id]
    assert [row["id"] for row in hotset.window.stats()["conversations"]] == ["7"]


def test_a_picture_in_a_result_leaves_and_comes_back(provider):
    def Look() -> list:
        """Take a screenshot."""
        picture = {"type": "image", "base64": PNG, "mime_type": "image/png"}
        return [{"type": "text", "text": "The login page."}, picture]

    provider.script = recalls_a_picture

    graph = agent(provider, "messages", HotsetMiddleware(BUDGET), tools=[Read, Look])
    graph.invoke({"messages": "Check the page."})

    assert provider.last.of("result")[-1].attachments[0]["source"]["data"] == PNG


def test_history_that_the_provider_holds_is_left_alone(provider):
    provider.script = story = Story(recalls=False)

    graph = agent(provider, "responses", HotsetMiddleware(BUDGET), use_previous_response_id=True)
    graph.invoke({"messages": story.task})

    assert list(provider.last.results.values()) == story.outputs()
