"""A strict mock of three model APIs, an agent that talks to it, and the proxy as a subprocess.

The formats are named in `APIS`: "messages", "chat" and "responses".

    with Provider() as provider, Proxy(provider.url, tmp_path, budget=8_000) as proxy:
        agent = Agent(proxy.url, "chat", stream=True)
        provider.queue(Reply(calls=[Call("Read", {"file_path": "a.py"})]), Reply("Done."))
        agent.run("Read a.py", tool=lambda call: file_text(seed=1, tokens=2_000))
        assert provider.last.tokens <= 8_000 and not provider.rejected

Provider(script=None, *, port=0, keep=None, window=1_000_000)
    `with` serves from a background thread and `async with` from the running loop. `.url` has no
    `/v1`. A request is answered by the next of `.queue(*answers)`, or else by `.script`, or else
    with "ok". An answer is a `Reply`, a `Failure`, or a function (it may be async) from the
    `Prompt` to one of those. An exception in such a function is raised by `.check()` and on exit.

    .prompts, .last   the accepted prompts      .rejected   the message of each 4xx that a rule gave
    .counted          prompts sent for a count  .requests   every request as it came, on any route
    .advance(s)       moves the cache's clock   .reset()    forgets the script, records and cache
    .settle()         returns once all that has been sent to it so far has reached the script

    .listed           its list of models        .rule       one more check of each prompt

    profiles.py has particular providers' rules, and clouds.py the paths of Gemini and the clouds.
    `keep` bounds the records. Any route that is not modelled echoes its method, path and body.
    Models whose names hold "binding" bind thinking, as the newest Claude models do.

Reply(text, thinking=, calls=[Call(name, arguments, id=, namespace=)], blocks=, ...)
    String arguments make a Responses custom tool call. `blocks` are sent as they are, in the API's
    own shape. The other fields of `Reply` are its faults: slow, stalled, cut, without usage.

Prompt
    .parts in the order the model reads them, .tools, .results (call id to text), .calls, .text,
    .texts(kind), .refs, .tokens, .usage, .dropped (thinking), .can_call, .body, .headers.

Agent(url, api, *, model=, stream=True, system=, tools=, ttl="5m", headers=, extra=)
    Blocking; use `asyncio.to_thread` beside an `async with` provider. `.say(text)` and
    `.give(call, text, error=False)` extend `.history`, which is in the API's own format. `.send()`
    posts it, checks the reply's grammar, echoes it and returns an `Answer` (.text, .thinking,
    .calls, .items, .prompt_tokens, .events). It raises `Refused` on an error status, `StreamError`
    on an error event and AssertionError on a malformed reply. `.run(text, tool)` loops until the
    model stops calling, `.recite(call, text)` invents a round without a request, `.fork()` copies
    the agent, and `.body()` is the request, for `Window.pack` or an SDK.

Proxy(upstream, home, *, budget=, store=, args=, env=)
    .url, .store, .log, .stats(), .cli(*args), .advance(s), .restart(), .kill(), .stop().

file_text(seed, tokens) is a numbered source listing in which every line is unique.
until(condition) waits for it. Never sleep instead, and give any other time limit as PATIENCE.
"""

from .agent import Agent, Refused, request
from .clients import Answer, StreamError
from .output import file_text
from .process import Proxy, free_port
from .prompt import Call, Failure, Part, Prompt, Reply, Usage, count_tokens
from .server import Provider
from .waiting import PATIENCE, until

APIS = ("messages", "chat", "responses")

__all__ = [
    "APIS",
    "PATIENCE",
    "Agent",
    "Answer",
    "Call",
    "Failure",
    "Part",
    "Prompt",
    "Provider",
    "Proxy",
    "Refused",
    "Reply",
    "StreamError",
    "Usage",
    "count_tokens",
    "file_text",
    "free_port",
    "request",
    "until",
]
