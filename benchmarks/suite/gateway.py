"""A LiteLLM proxy with hotset's callback, beside the same proxy without it."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import mean, median

from benchmarks import workloads
from benchmarks.harness import Figure, cpu_seconds, in_turns, settle
from benchmarks.suite import Run
from tests.full.integrations.gateway import Gateway
from tests.providers import Provider

USUAL_TOKENS = 100_000
MODELS = {"messages": "steady", "chat": "chatty", "responses": "clever"}


class Plain(Gateway):
    callbacks: tuple[str, ...] = ()

    def config(self) -> dict:
        settings = {"callbacks": self.callbacks, "telemetry": False}
        return super().config() | {"litellm_settings": settings, "guardrails": []}


class Managed(Plain):
    callbacks = ("hotset.integrations.litellm.callback",)


def figures(run: Run) -> Iterator[Figure]:
    with (
        Provider(keep=1, window=10**7) as provider,
        Managed(provider.url, run.folder / "ours", HOTSET_BUDGET=str(USUAL_TOKENS)) as ours,
        Plain(provider.url, run.folder / "theirs") as theirs,
    ):
        for api in MODELS:
            for tokens in run.sizes(USUAL_TOKENS):
                times = timings(run, [ours, theirs], api, tokens)
                for average in (median, mean):
                    yield Figure(
                        "LiteLLM callback",
                        f"{api}: a whole request, {average.__name__}",
                        f"{tokens:,} tokens",
                        "CPU ms",
                        average(times[ours]),
                        "LiteLLM without it",
                        average(times[theirs]),
                    )


def timings(run: Run, gateways: list[Gateway], api: str, tokens: int) -> dict:
    agents = {gateway: gateway.agent(api, MODELS[api]) for gateway in gateways}
    # With one seed for all, it would be one conversation that keeps changing its model.
    seed = run.seed + tokens + list(MODELS).index(api)
    talks = {
        gateway: workloads.spoken(workloads.coding(seed), tokens, run.repeats * 3, a)
        for gateway, a in agents.items()
    }
    times = defaultdict(list)
    for number, gateway in in_turns(gateways, run.repeats * 3):
        if next(talks[gateway], None) is None:
            break
        before = cpu_seconds(gateway.process.pid)
        with agents[gateway].open() as response:
            agents[gateway].receive(response)
        settle(gateway.process.pid)
        # The first request brings a history that has never been seen.
        times[gateway] += [(cpu_seconds(gateway.process.pid) - before) * 1e3] * bool(number)
    return times
