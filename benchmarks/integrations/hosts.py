"""One conversation in each framework's own objects, and its hooks called as it calls them."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace

import agents
import pydantic_ai.messages as pydantic
from agents.extensions import ToolOutputTrimmer
from agents.run import CallModelData, ModelInputData
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    ModelRequest,
    ModelResponse,
)
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from pydantic_ai import RequestUsage, ToolDefinition
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
from pydantic_ai.models.test import TestModel

from benchmarks.workloads import Step
from hotset.core.conversation.tools import RECALL_TOOL
from hotset.integrations.langchain import HotsetMiddleware
from hotset.integrations.openai_agents import HotsetFilter
from hotset.integrations.pydantic_ai import HotsetCapability
from tests.providers import count_tokens
from tests.providers.prompt import CHARS_PER_TOKEN

CLAUDE, GPT = "claude-sonnet-4-6", "gpt-5.6"
TOOL_TOKENS, OUTPUT_TOKENS = 300, 30


def read_file(file_path: str) -> str:
    """Read a file."""
    return ""


class Host:
    """`ours` and `theirs` each make one model call on the history so far."""

    peer = ""

    def __init__(self, budget: int, policy: str):
        self.history, self.reply, self.given = [], [], 0
        self.step, self.model_seconds = Step(), 0.0
        self.options = {"budget": budget, "policy": policy, "clock": lambda: self.step.at}

    def advance(self, step: Step) -> None:
        self.step, self.given = step, self.given + 1
        self.history = [*self.history, *self.reply, *self.heard(step)]
        self.reply = self.said(step)

    @contextmanager
    def model(self, texts: Iterable[object]) -> Iterator[int]:
        """Yields the prompt's size. The time in the block is the model's, and is not counted."""
        started = time.process_time()
        yield sum(count_tokens(str(text)) for text in texts) + TOOL_TOKENS
        self.model_seconds += time.process_time() - started


class LangChain(Host):
    peer = "ContextEditingMiddleware"

    def __init__(self, budget: int, policy: str):
        super().__init__(budget, policy)
        self.chat, self.tool = ChatAnthropic(model=CLAUDE, api_key="dummy"), tool(read_file)
        self.hotset = HotsetMiddleware(**self.options)
        # It counts four characters to a token.
        clearing = ClearToolUsesEdit(trigger=int(budget * CHARS_PER_TOKEN / 4))
        self.clearing = ContextEditingMiddleware(edits=[clearing])

    def heard(self, step: Step) -> list:
        results = [ToolMessage(text, tool_call_id=id) for id, text in step.results.items()]
        return [*results, *map(HumanMessage, step.typed)]

    def said(self, step: Step) -> list:
        """Shaped as ChatAnthropic returns one."""
        calls = [{"id": c.id, "name": c.name, "args": c.arguments} for c in step.calls]
        used = [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments}
            for c in step.calls
        ]
        content = [{"type": "text", "text": step.text}] * bool(step.text) + used
        about = {"model_name": CLAUDE, "stop_reason": "tool_use"}
        return [AIMessage(content, tool_calls=calls, response_metadata=about)]

    def call(self, middleware, tools: list) -> None:
        def handler(packed: ModelRequest) -> ModelResponse:
            with self.model(message.content for message in packed.messages) as tokens:
                usage = {"input_tokens": tokens, "output_tokens": OUTPUT_TOKENS}
                usage["total_tokens"] = sum(usage.values())
                return ModelResponse([self.reply[0].model_copy(update={"usage_metadata": usage})])

        with self.model(()):
            cached = {"cache_control": {"type": "ephemeral"}}
            request = ModelRequest(
                model=self.chat, messages=self.history, tools=tools, model_settings=cached
            )
        middleware.wrap_model_call(request, handler)

    async def ours(self) -> None:
        self.call(self.hotset, [*self.hotset.tools, self.tool])

    async def theirs(self) -> None:
        self.call(self.clearing, [self.tool])


class OpenAIAgents(Host):
    peer = "ToolOutputTrimmer"

    def __init__(self, budget: int, policy: str):
        super().__init__(budget, policy)
        self.hotset, self.trimmer = HotsetFilter(**self.options), ToolOutputTrimmer()
        tools = [agents.function_tool(read_file), self.hotset.tool]
        self.agent = agents.Agent("coder", model=GPT, tools=tools)

    def heard(self, step: Step) -> list:
        kind = "function_call_output"
        results = [{"type": kind, "call_id": id, "output": t} for id, t in step.results.items()]
        return results + [{"role": "user", "content": text} for text in step.typed]

    def said(self, step: Step) -> list:
        return [{"role": "assistant", "content": step.text}] * bool(step.text) + [
            {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.spelled}
            for c in step.calls
        ]

    def data(self) -> CallModelData:
        return CallModelData(ModelInputData(self.history, None), self.agent, None)

    async def ours(self) -> None:
        packed = await self.hotset(self.data())
        with self.model(list(item.values())[-1] for item in packed.input) as tokens:
            usage = agents.Usage(input_tokens=tokens, output_tokens=OUTPUT_TOKENS)
            response = SimpleNamespace(output=self.reply, usage=usage)
        await self.hotset.on_llm_end(None, self.agent, response)

    async def theirs(self) -> None:
        self.trimmer(self.data())


class PydanticAI(Host):
    def __init__(self, budget: int, policy: str):
        super().__init__(budget, policy)
        self.hotset, self.chat = HotsetCapability(**self.options), TestModel(model_name=GPT)
        tools = [ToolDefinition(name=name) for name in ("Read", RECALL_TOOL)]
        self.parameters = ModelRequestParameters(function_tools=tools)

    def heard(self, step: Step) -> list:
        results = [pydantic.ToolReturnPart("Read", text, id) for id, text in step.results.items()]
        return [pydantic.ModelRequest([*results, *map(pydantic.UserPromptPart, step.typed)])]

    def said(self, step: Step) -> list:
        calls = [pydantic.ToolCallPart(c.name, c.arguments, c.id) for c in step.calls]
        return [pydantic.ModelResponse([pydantic.TextPart(step.text), *calls])]

    async def ours(self) -> None:
        run = SimpleNamespace(conversation_id="timed")
        request = ModelRequestContext(
            model=self.chat,
            messages=self.history,
            model_settings=None,
            model_request_parameters=self.parameters,
        )
        packed = await self.hotset.prepare_model_request(run, request)
        parts = (part for message in packed.messages for part in message.parts)
        with self.model(
            getattr(part, "content", None) or vars(part).get("args") for part in parts
        ) as tokens:
            self.reply[0].usage = RequestUsage(input_tokens=tokens, output_tokens=OUTPUT_TOKENS)
        await self.hotset.after_model_request(run, request_context=packed, response=self.reply[0])


HOSTS = (LangChain, OpenAIAgents, PydanticAI)
