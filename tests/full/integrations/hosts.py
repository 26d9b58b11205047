"""Each framework's own agent loop, with hotset's adapter or without it, behind one interface."""

import asyncio
from dataclasses import dataclass
from typing import Any

import agents
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.runnables import RunnableLambda
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from hotset.integrations.langchain import HotsetMiddleware
from hotset.integrations.openai_agents import HotsetFilter
from hotset.integrations.pydantic_ai import HotsetCapability
from tests.full.integrations.story import BINDING, CHAT_GPT, CLAUDE, GPT, KEY, SYSTEM, Read

MODELS = {"messages": CLAUDE, "binding": BINDING, "chat": CHAT_GPT, "responses": GPT}
MOST_TURNS = 100


@dataclass
class Run:
    answer: str
    results: list[Any]
    """The tool results in the history that the host keeps."""
    history: list[Any]
    streamed: str = ""


class Host:
    """`run_sync`, `run_async` and `run_streamed` each take a task and an earlier run."""

    def __init__(self, url, api, adapter=None, tools=(Read,)):
        self.url, self.api, self.adapter, self.tools = url, api, adapter, list(tools)
        self.name = MODELS.get(api, api)

    def run(self, task, mode="sync", after=None):
        history = after.history if after else []
        if mode == "sync":
            return self.run_sync(task, history)
        return asyncio.run(getattr(self, f"run_{mode}")(task, history))


class LangChain(Host):
    adapter_type, apis = HotsetMiddleware, tuple(MODELS)

    def model(self, **options):
        if "claude" in self.name:
            return ChatAnthropic(model=self.name, base_url=self.url, api_key=KEY, **options)
        if self.api == "responses":
            options |= {"use_responses_api": True}
        url = f"{self.url}/v1"
        return ChatOpenAI(model=self.name, base_url=url, api_key=KEY, stream_usage=True, **options)

    def graph(self):
        middleware = [AnthropicPromptCachingMiddleware()] if "claude" in self.name else []
        middleware += [self.adapter] if self.adapter else []
        return create_agent(self.model(), self.tools, system_prompt=SYSTEM, middleware=middleware)

    @staticmethod
    def ended(state, streamed=""):
        history = state["messages"]
        results = [message.content for message in history if message.type == "tool"]
        return Run(history[-1].text, results, history, streamed)

    def run_sync(self, task, history):
        return self.ended(self.graph().invoke({"messages": [*history, task]}))

    async def run_async(self, task, history):
        return self.ended(await self.graph().ainvoke({"messages": [*history, task]}))

    async def run_streamed(self, task, history):
        said, modes = "", ["messages", "values"]
        async for mode, item in self.graph().astream(
            {"messages": [*history, task]}, stream_mode=modes
        ):
            if mode == "values":
                state = item
            elif item[0].type == "AIMessageChunk":
                said += item[0].text
        return self.ended(state, said)


class LangGraph(LangChain):
    """A graph built by hand."""

    def graph(self):
        cache = {} if "claude" not in self.name else {"cache_control": {"type": "ephemeral"}}
        if self.adapter:
            model = self.adapter.bind(self.model(), self.tools, **cache)
            tools = self.adapter.tool_node(self.tools)
        else:
            model, tools = self.model().bind_tools(self.tools, **cache), ToolNode(self.tools)
        prompt = RunnableLambda(lambda state: [("system", SYSTEM), *state["messages"]])
        graph = StateGraph(MessagesState)
        graph.add_node("model", prompt | model | (lambda reply: {"messages": [reply]}))
        graph.add_node("tools", tools)
        graph.add_edge(START, "model")
        graph.add_conditional_edges("model", tools_condition)
        graph.add_edge("tools", "model")
        return graph.compile()


class OpenAIAgents(Host):
    adapter_type, apis = HotsetFilter, ("chat", "responses")

    def agent(self, recall=True):
        client = openai.AsyncOpenAI(base_url=f"{self.url}/v1", api_key=KEY)
        kind = (
            agents.OpenAIChatCompletionsModel if self.api == "chat" else agents.OpenAIResponsesModel
        )
        tools = [agents.function_tool(tool) for tool in self.tools]
        tools += [self.adapter.tool] if self.adapter and recall else []
        settings = agents.ModelSettings(include_usage=True)
        model = kind(self.name, client)
        return agents.Agent(
            "coder", instructions=SYSTEM, model=model, tools=tools, model_settings=settings
        )

    def options(self):
        config = agents.RunConfig(call_model_input_filter=self.adapter, tracing_disabled=True)
        return {"run_config": config, "hooks": self.adapter, "max_turns": MOST_TURNS}

    def start(self, runner, task, history):
        return runner(self.agent(), [*history, {"role": "user", "content": task}], **self.options())

    @staticmethod
    def ended(result, streamed=""):
        history = result.to_input_list()
        results = [i["output"] for i in history if i.get("type") == "function_call_output"]
        return Run(result.final_output, results, history, streamed)

    def run_sync(self, task, history):
        return self.ended(self.start(agents.Runner.run_sync, task, history))

    async def run_async(self, task, history):
        return self.ended(await self.start(agents.Runner.run, task, history))

    async def run_streamed(self, task, history):
        result, said = self.start(agents.Runner.run_streamed, task, history), ""
        async for event in result.stream_events():
            if (
                event.type == "raw_response_event"
                and event.data.type == "response.output_text.delta"
            ):
                said += event.data.delta
        return self.ended(result, said)


class PydanticAI(Host):
    adapter_type, apis = HotsetCapability, tuple(MODELS)

    def agent(self, **options):
        if "claude" in self.name:
            provider = AnthropicProvider(base_url=self.url, api_key=KEY)
            settings = {"anthropic_cache": True, "max_tokens": 4096}
            model = AnthropicModel(self.name, provider=provider, settings=settings)
        else:
            kind = OpenAIChatModel if self.api == "chat" else OpenAIResponsesModel
            model = kind(self.name, provider=OpenAIProvider(base_url=f"{self.url}/v1", api_key=KEY))
        capabilities = [self.adapter] if self.adapter else []
        return pydantic_ai.Agent(
            model, instructions=SYSTEM, tools=self.tools, capabilities=capabilities, **options
        )

    @staticmethod
    def ended(result, streamed=""):
        history = result.all_messages()
        results = [p.content for m in history for p in m.parts if p.part_kind == "tool-return"]
        return Run(result.output, results, history, streamed)

    def run_sync(self, task, history):
        return self.ended(self.agent().run_sync(task, message_history=history))

    async def run_async(self, task, history):
        return self.ended(await self.agent().run(task, message_history=history))

    async def run_streamed(self, task, history):
        said = []

        async def listen(_, events):
            async for event in events:
                if event.event_kind == "part_start" and event.part.part_kind == "text":
                    said.append(event.part.content)
                elif event.event_kind == "part_delta" and event.delta.part_delta_kind == "text":
                    said.append(event.delta.content_delta)

        result = await self.agent().run(task, message_history=history, event_stream_handler=listen)
        return self.ended(result, "".join(said))


HOSTS = (LangChain, LangGraph, OpenAIAgents, PydanticAI)
