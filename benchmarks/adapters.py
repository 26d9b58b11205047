"""The CPU time that hotset's LangChain middleware adds to a model call, beside LangChain's own.

    python -m benchmarks.adapters

Each entrant plays the same growing conversation, with a handler that answers at once. The calls
are timed while the history grows from the size shown to a third more, rewrites included.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from langchain.agents.middleware import (
    AgentMiddleware,
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    ModelRequest,
    ModelResponse,
)
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

from benchmarks.harness import in_turns, show
from hotset.integrations.langchain import HotsetMiddleware
from tests.providers import count_tokens, file_text
from tests.providers.prompt import CHARS_PER_TOKEN

MODEL = "claude-sonnet-4-6"
CACHED = {"cache_control": {"type": "ephemeral"}}
LEAST_CALLS = 30
POLICIES = ("hotset", "lru")
"""The default weighs every page and name. The other, like the peer, clears whole results."""
CASES = [(25_000, 1_000), (100_000, 1_000), (100_000, 4_000), (400_000, 4_000)]
"""Tokens of history, and of each result."""
BUDGET_SHARE = 0.8
TOOL_TOKENS = 300


@tool
def read_file(file_path: str) -> str:
    """Read a file."""
    return ""


def reply(seed: str, step: int) -> AIMessage:
    """Shaped as ChatAnthropic returns one."""
    call = {"id": f"toolu_{seed}_{step}", "name": "read_file"}
    arguments = {"file_path": f"src/{seed}/module_{step}.py"}
    text = {"type": "text", "text": f"Next I will read module {step}."}
    return AIMessage(
        [text, call | {"type": "tool_use", "input": arguments}],
        id=f"run_{seed}_{step}",
        tool_calls=[call | {"args": arguments}],
        response_metadata={"model_name": MODEL, "stop_reason": "tool_use"},
    )


def size_of(messages: list[BaseMessage]) -> int:
    return sum(count_tokens(str(message.content)) for message in messages)


def timed_call(middleware: AgentMiddleware, request: ModelRequest, said: AIMessage) -> float:
    """Milliseconds, less the handler's own, which reports the usage of what it was sent."""
    own = 0.0

    def handler(packed: ModelRequest) -> ModelResponse:
        nonlocal own
        started, tokens = time.process_time(), size_of(packed.messages) + TOOL_TOKENS
        usage = {"input_tokens": tokens, "output_tokens": 30, "total_tokens": tokens + 30}
        response = ModelResponse([said.model_copy(update={"usage_metadata": usage})])
        own = time.process_time() - started
        return response

    started = time.process_time()
    middleware.wrap_model_call(request, handler)
    return (time.process_time() - started - own) * 1000


def turns(seed: str, tokens: int, each: int) -> Iterator[tuple[list[BaseMessage], AIMessage, bool]]:
    """Each request's history, the reply to it, and whether it is large enough to be timed."""
    history: list[BaseMessage] = [HumanMessage(f"Review the package {seed}.")]
    size = 0
    while size < tokens * 4 / 3:
        said = reply(seed, len(history))
        yield list(history), said, size >= tokens
        text = file_text(f"{seed} {len(history)}", each)
        history += [said, ToolMessage(text, tool_call_id=said.tool_calls[0]["id"])]
        size += size_of(history[-2:])


def measure(tokens: int, each: int, policy: str) -> dict[str, list[float]]:
    budget = int(tokens * BUDGET_SHARE)
    model = ChatAnthropic(model=MODEL, api_key="dummy")
    hotset = HotsetMiddleware(budget, policy=policy)
    # The peer counts four characters to a token.
    clearing = ClearToolUsesEdit(trigger=int(budget * CHARS_PER_TOKEN / 4))
    peer = ContextEditingMiddleware(edits=[clearing])
    entrants = [("hotset", hotset, hotset.tools), ("peer", peer, [])]
    times = defaultdict(list)
    while (calls := len(times["peer"])) < LEAST_CALLS:
        script = list(turns(f"{tokens}_{each}_{calls}", tokens, each))
        for step, (name, middleware, extra) in in_turns(entrants, len(script)):
            history, said, timed = script[step]
            if not (timed or middleware is hotset):
                continue
            tools = [*extra, read_file]
            request = ModelRequest(
                model=model, messages=history, tools=tools, model_settings=CACHED
            )
            times[name] += [timed_call(middleware, request, said)] * timed
    return times


def main() -> None:
    rows = []
    for policy, (tokens, each) in product(POLICIES, CASES):
        times = measure(tokens, each, policy)
        row = [policy, f"{tokens:,}", f"{each:,}"]
        for average in (statistics.median, statistics.mean):
            ours, theirs = average(times["hotset"]), average(times["peer"])
            row += [ours, theirs, ours / theirs]
        rows.append(row)
    columns = ["policy", "tokens", "a result", "median", "peer", "ratio", "mean", "peer", "ratio"]
    show("CPU ms a call: hotset, and ContextEditingMiddleware", columns, rows)


if __name__ == "__main__":
    main()
