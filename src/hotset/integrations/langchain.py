"""Middleware for LangChain's `create_agent`, and a model node for any LangGraph graph."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

from cachetools import FIFOCache

from hotset import wire
from hotset.base.jsonio import Json
from hotset.core.conversation.tools import RECALL_TOOL
from hotset.core.prompt.recall import DESCRIPTION, SCHEMA
from hotset.errors import needs_extra
from hotset.integrations import adapter, items
from hotset.integrations.adapter import Call, Packed, Scope
from hotset.window import Window
from hotset.wire import marks

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.tools import ToolRuntime
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import (
        AIMessage,
        AnyMessage,
        SystemMessage,
        ToolMessage,
        convert_to_messages,
    )
    from langchain_core.runnables import Runnable, RunnableLambda
    from langchain_core.runnables.config import var_child_runnable_config
    from langchain_core.tools import BaseTool, StructuredTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
    from langgraph.runtime import get_runtime
    from pydantic import SecretStr

    from hotset.integrations import langchain_messages as messages

MOST_WAITING = 1024
"""Recalls that were made and never run, as when a person rejects the calls."""
REFUSED = "hotset_refused"
"""In a reply's metadata. Kept there, a refusal outlasts an interrupt and a restart."""


class HotsetMiddleware(AgentMiddleware):
    """Holds each model call under a budget. The graph's state keeps every message whole.

    Takes the arguments of `hotset.Window`, or a `Window`. Put it last in the list of middleware.
    `scope` says whose long-term memory a run has, as a function of its `Runtime`.
    """

    def __init__(self, budget: int | Window | None = None, *, scope: Scope = None, **options: Any):
        self.window = adapter.window_of(budget, options)
        self._scope = scope
        self._waiting: FIFOCache[tuple[str | None, ...], Packed] = FIFOCache(MOST_WAITING)
        self._lock = Lock()
        self._schemas: WeakKeyDictionary[type, Json] = WeakKeyDictionary()

        def recall(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str | list[Json]:
            answer = adapter.recall(self._asked_in(runtime), arguments)
            return [items.text(answer.text), *answer.media] if answer.media else answer.text

        self.tools = [
            StructuredTool(
                name=RECALL_TOOL, description=DESCRIPTION, args_schema=SCHEMA, func=recall
            )
        ]

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        packed = self._begin(request)
        if packed is None:
            return handler(request)
        try:
            response = handler(_packed(request, packed))
        except Exception as error:
            if not packed.recover(error):
                raise
            response = handler(_packed(request, packed))
        return self._finish(packed, response)

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        packed = await asyncio.to_thread(self._begin, request)
        if packed is None:
            return await handler(request)
        try:
            response = await handler(_packed(request, packed))
        except Exception as error:
            if not await asyncio.to_thread(packed.recover, error):
                raise
            response = await handler(_packed(request, packed))
        return await asyncio.to_thread(self._finish, packed, response)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        return _refusal(request) or handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return _refusal(request) or await handler(request)

    def tool_node(self, tools: Sequence[Any], **options: Any) -> ToolNode:
        """In place of `ToolNode(tools)`. It answers recalls, and runs no call that is refused."""
        return ToolNode(
            self._with_recall(tools),
            wrap_tool_call=self.wrap_tool_call,
            awrap_tool_call=self.awrap_tool_call,
            **options,
        )

    def _with_recall(self, tools: Sequence[Any]) -> list[Any]:
        return [*(tool for tool in tools if tool not in self.tools), *self.tools]

    def bind(
        self, model: BaseChatModel, tools: Sequence[Any], **settings: Any
    ) -> Runnable[Sequence[Any], AIMessage]:
        """In place of `model.bind_tools(tools)`. Run its calls with `tool_node`."""
        offered = self._with_recall(tools)
        bound = model.bind_tools(offered, **settings)

        def request(history: Sequence[Any]) -> ModelRequest:
            given: Any = convert_to_messages(history)
            system = given.pop(0) if given and isinstance(given[0], SystemMessage) else None
            return ModelRequest(
                model=model,
                messages=given,
                system_message=system,
                tools=offered,
                tool_choice=settings.get("tool_choice"),
                model_settings=settings,
            )

        def prompt(packed: ModelRequest) -> list[AnyMessage]:
            return [*filter(None, [packed.system_message]), *packed.messages]

        def invoke(history: Sequence[Any]) -> Any:
            def send(packed: ModelRequest) -> ModelResponse:
                return ModelResponse([bound.invoke(prompt(packed))])

            return self.wrap_model_call(request(history), send).result[0]

        async def ainvoke(history: Sequence[Any]) -> Any:
            async def send(packed: ModelRequest) -> ModelResponse:
                return ModelResponse([await bound.ainvoke(prompt(packed))])

            return (await self.awrap_model_call(request(history), send)).result[0]

        return RunnableLambda(invoke, ainvoke, name="hotset")

    def _begin(self, request: ModelRequest) -> Packed | None:
        model = request.model
        if getattr(model, "use_previous_response_id", False):
            return None
        names = (getattr(model, key, None) for key in ("model_name", "model", "model_id"))
        name = next((name for name in names if isinstance(name, str)), "")
        format = items.format_for(name, responses=bool(getattr(model, "use_responses_api", None)))
        settings = _settings(request)
        own = [tool for tool in request.tools if getattr(tool, "name", None) != RECALL_TOOL]
        call = Call(
            format,
            name,
            request.messages,
            messages.as_item,
            messages.origin,
            system=str(request.system_prompt or ""),
            tools=[self._definition(tool, format) for tool in own],
            options={
                "tool_choice": request.tool_choice,
                marks.KEY: settings.get(marks.KEY) or messages.cache_in_use(request.messages),
                "prompt_cache_options": settings.get("prompt_cache_options"),
            },
            conversation=_thread(var_child_runnable_config.get()),
            scope=self._scope_of(request),
            keys=[v.get_secret_value() for v in vars(model).values() if isinstance(v, SecretStr)],
            offers_recall=len(own) < len(request.tools),
            system_opens=format.api is wire.RESPONSES,
        )
        return adapter.begin(self.window, call)

    def _scope_of(self, request: ModelRequest) -> str | None:
        runtime = request.runtime
        if runtime is None and callable(self._scope):
            runtime = get_runtime()  # `bind` makes its own requests, in a node of the graph.
        return adapter.scope_in(self._scope, runtime)

    def _definition(self, tool: Any, format: items.Items) -> Json:
        if isinstance(tool, dict):
            return tool
        if isinstance(tool, BaseTool) and isinstance(tool.args_schema, type):
            # Deriving a schema takes longer than all the rest of a call's planning.
            if tool.args_schema not in self._schemas:
                function = convert_to_openai_tool(tool)["function"]
                self._schemas[tool.args_schema] = function.get("parameters")
            return format.tool(tool.name, tool.description, self._schemas[tool.args_schema])
        spelt = convert_to_openai_tool(tool)
        if function := spelt.get("function"):
            schema = function.get("parameters")
            return format.tool(function["name"], function.get("description"), schema)
        return spelt

    def _finish(self, packed: Packed, response: ModelResponse) -> ModelResponse:
        for reply in response.result[:1]:
            if isinstance(reply, AIMessage):
                packed.finish([messages.as_item(reply)], messages.usage_of(reply))
                if packed.refused:
                    reply.response_metadata[REFUSED] = packed.refused
                thread = _thread(var_child_runnable_config.get())
                with self._lock:
                    for call in reply.tool_calls:
                        if call["name"] == RECALL_TOOL:
                            self._waiting[thread, reply.id, call["id"]] = packed
        return response

    def _asked_in(self, runtime: ToolRuntime[Any, Any]) -> Packed | None:
        """Some providers number their calls, so a call's id alone could be a stranger's."""
        thread = _thread(runtime.config)
        with self._lock:
            for reply in _replies_in(runtime.state):
                with suppress(KeyError):
                    return self._waiting.pop((thread, reply.id, runtime.tool_call_id))
        return None


def _refusal(request: ToolCallRequest) -> ToolMessage | None:
    """The result for a call that must not run. Ids can repeat, so only the latest reply counts."""
    call_id, name = request.tool_call["id"], request.tool_call["name"]
    for reply in _replies_in(request.state):
        if any(call["id"] == call_id for call in reply.tool_calls):
            if text := reply.response_metadata.get(REFUSED, {}).get(call_id):
                return ToolMessage(text, tool_call_id=call_id, name=name, status="error")
            break
    return None


def _thread(config: Mapping[str, Any] | None) -> str | None:
    thread = ((config or {}).get("configurable") or {}).get("thread_id")
    return None if thread is None else str(thread)


def _replies_in(state: Any) -> Iterator[AIMessage]:
    """A graph's state is a list of messages, or holds one under a name of its own."""
    if isinstance(state, list):
        yield from (message for message in reversed(state) if isinstance(message, AIMessage))
        return
    fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {})
    for value in fields.values():
        if isinstance(value, list):
            yield from _replies_in(value)


def _settings(request: ModelRequest) -> Json:
    return (getattr(request.model, "model_kwargs", None) or {}) | request.model_settings


def _packed(request: ModelRequest, packed: Packed) -> ModelRequest:
    mark, spare = _settings(request).get(marks.KEY), 0
    if mark and packed.exchange.record.marks:
        spare = _spare_marks(request)
    sent = packed.outgoing(spare)
    return request.override(messages=[messages.as_sent(s, request.messages, mark) for s in sent])


def _spare_marks(request: ModelRequest) -> int:
    """None beside marks in the history, whose lifetimes ours would have to be ordered with."""
    if any(map(messages.marks_in, request.messages)):
        return 0
    tools = (t if isinstance(t, dict) else getattr(t, "extras", None) or {} for t in request.tools)
    system = messages.marks_in(request.system_message) if request.system_message else []
    return marks.MOST - 1 - len(system) - sum(marks.KEY in tool for tool in tools)
