"""The proxy beside LiteLLM, and then what only hotset does, against the strict mock."""

from collections.abc import Callable, Iterator
from statistics import mean, median

from benchmarks import workloads
from benchmarks.harness import Figure, cpu_seconds, settle
from benchmarks.proxy import delay
from benchmarks.suite import Run
from tests.providers import APIS, Agent, Call, Provider, Proxy, Reply

USUAL_TOKENS = 100_000


def figures(run: Run) -> Iterator[Figure]:
    sizes = delay.SIZES[:2] if run.quick else (*delay.SIZES, USUAL_TOKENS * 10)
    yield from delay.measure(run.litellm, sizes, run.repeats * 4, seed=run.seed)
    with Provider(keep=1) as provider, Proxy(provider.url, run.folder) as served:
        for api in APIS:
            for tokens in run.sizes(USUAL_TOKENS):
                for feature, ms in timings(run, provider, served, api, tokens).items():
                    yield Figure("proxy", f"{api}: {feature}", f"{tokens:,} tokens", "CPU ms", ms)


def timings(run: Run, provider: Provider, served: Proxy, api: str, tokens: int) -> dict[str, float]:
    def cpu_ms(send: Callable[[], object], *replies: Reply) -> float:
        provider.queue(*replies)
        before = cpu_seconds(served.process.pid)
        send()
        settle(served.process.pid)
        return (cpu_seconds(served.process.pid) - before) * 1e3

    def send() -> None:
        with agent.open() as response:
            agent.receive(response)

    steps, agent = workloads.coding(run.seed + tokens + APIS.index(api)), Agent(served.url, api)
    conversation = workloads.spoken(steps, tokens, run.repeats * 5, agent)
    first, *later = (cpu_ms(send) for _ in conversation)
    times = {
        "a history never seen": first,
        "source files, median": median(later),
        "source files, mean": mean(later),
    }
    for name, arguments in (("grep", r"raise \w+Error"), ("query", "close the open file")):
        recalls = (Reply(calls=[Call("hotset_recall", {name: arguments})]) for _ in range(3))
        times[f"with a hidden {name}"] = median(cpu_ms(send, recall) for recall in recalls)
    agent.stream = False
    return times | {"resent, not streamed": median(cpu_ms(send) for _ in range(run.repeats))}
