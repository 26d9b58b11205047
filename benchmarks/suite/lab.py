"""`analyze` on Claude Code logs of generated work, and `simulate` on generated traces."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import lab, workloads
from benchmarks.harness import Figure
from benchmarks.suite import Run
from hotset.lab.generator import agent_accesses
from hotset.lab.simulation import simulate
from hotset.lab.trace import Trace
from tests.lab.logs import ClaudeLog

USUAL_LOGS, LOG_TOKENS = 10, 120_000
USUAL_ACCESSES, CACHE_SIZE = 100_000, 500


def figures(run: Run) -> Iterator[Figure]:
    for count in run.sizes(USUAL_LOGS):
        folder, size = run.folder / f"logs-{count}", f"{count * LOG_TOKENS:,} tokens"
        files = [log(run.seed + n, folder) for n in range(count)]
        reading, bare = (run.cpu_ms(partial(job, files)) for job in (lab.reading, lab.bare_pass))
        yield Figure("lab", "read logs", size, "CPU ms", reading, "json.loads alone", bare)
        for feature, flags in (("analyze", []), ("analyze --bill none", ["--bill", "none"])):
            (first, _), (second, _) = lab.twice([folder], "--json", *flags)
            yield Figure("lab", feature, size, "CPU ms", first * 1e3)
            yield Figure("lab", f"{feature}, again", size, "CPU ms", second * 1e3)
    for length in run.sizes(USUAL_ACCESSES):
        trace = Trace.of(agent_accesses(length, run.seed))
        curve = list(range(CACHE_SIZE // 50, CACHE_SIZE * 2 + 1, CACHE_SIZE // 50))
        cases = [("lru", curve), *((name, [CACHE_SIZE]) for name in ("arc", "s3-fifo", "opt"))]
        for policy, sizes in cases:
            ms = run.cpu_ms(partial(list, simulate(trace, policy, sizes)), 1)
            theirs = None
            if run.libcachesim and policy in lab.PEER_NAMES:
                theirs = lab.ask_peer(run.libcachesim, trace, policy, sizes)[1] * 1e3
            feature = f"simulate {policy}" + f", {len(sizes)} sizes" * (len(sizes) > 1)
            yield Figure(
                "lab", feature, f"{length:,} accesses", "CPU ms", ms, "libCacheSim", theirs
            )


def log(seed: int, folder: Path) -> Path:
    first, *later = steps = workloads.until(workloads.coding(seed), LOG_TOKENS)
    written = ClaudeLog(f"s{seed}").user(first.typed[0])
    for step, following in zip(steps, later, strict=False):
        [call] = step.calls
        written.call(call.name, following.results[call.id], **call.arguments)
    return written.save(folder / f"{seed}.jsonl")
