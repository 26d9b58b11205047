"""`hotset simulate`."""

import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hotset.errors import HotsetError

Flag = Annotated[bool, Parameter(negative="")]
Many = Annotated[list[str] | None, Parameter(consume_multiple=True, negative="")]

MOST_SIZES = 10_000
LONGEST_GENERATED = 10_000_000


def command(
    trace: Path | None = None,
    /,
    *,
    size: Many = None,
    policy: Many = None,
    json: Flag = False,
    floor: Flag = False,
    state: Flag = False,
    pin: Many = None,
    generate: int | None = None,
    seed: int = 0,
) -> None:
    """Run eviction policies over a trace of keys.

    Parameters
    ----------
    trace
        A file with one key on each line, and after it the item's size if sizes differ.
    size
        Cache sizes, each a number or FROM:TO:STEP.
    policy
        Policies, or opt for the optimum. By default all. Add +pin to pin a policy's anchors.
    json
        Print a list of {policy, size, hits, misses}.
    floor
        Also find the size at which each policy has only compulsory misses.
    state
        Also list what is left in the cache and what was evicted.
    pin
        Globs for the keys that are anchors. By default anchor*.
    generate
        In place of a file, make this many agent-shaped accesses. With no --size, print them.
    seed
        For --generate.
    """
    import msgspec
    from rich.console import Console
    from rich.progress import track

    from hotset import policies
    from hotset.lab import key_traces, simulation
    from hotset.lab.generator import agent_accesses
    from hotset.lab.replay import contender
    from hotset.lab.reports.simulation import show

    if (trace is None) == (generate is None):
        raise HotsetError("give a trace file, or --generate N, but not both.")
    if generate is not None and not 0 < generate <= LONGEST_GENERATED:
        raise HotsetError(f"--generate must be from 1 to {LONGEST_GENERATED:,}.")
    generated = agent_accesses(generate or 0, seed)
    if generated and not size:
        print("\n".join(generated))
        return
    sizes = _sizes(size or [])
    names = [name.lower() for name in _listed(policy or [])] or ["opt", *policies.names()]
    real = [name for name in names if name not in simulation.OPTIMUM and contender(name)]
    accesses = key_traces.read_trace(trace) if trace else key_traces.parse(generated, "")
    accesses = key_traces.with_anchors(accesses, pin or ["anchor*"])
    rows, errors = [], Console(stderr=True)
    for name in track(names, "Simulating", console=errors, transient=True, disable=json):
        extra = {"floor_size": simulation.size_for_floor(accesses, name)} if floor else {}
        for row in simulation.simulate(accesses, name, sizes):
            if state and name in real:
                row |= simulation.final_state(accesses, name, row["size"])
            rows.append(row | extra)
    if json:
        print(msgspec.json.encode(rows).decode())
    else:
        show(accesses, rows)


def _listed(values: list[str]) -> list[str]:
    return [item for value in values for item in value.split(",") if item]


def _sizes(values: list[str]) -> list[int]:
    sizes: list[int] = []
    for value in values:
        found = re.fullmatch(
            r"([1-9]\d{0,14})(?:\.00?|:(\d{1,15}):([1-9]\d{0,14}))?", value, re.ASCII
        )
        span = found and range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1))
        if not span:
            raise HotsetError(f"--size {value} is not a whole number above 0, nor FROM:TO:STEP.")
        if len(sizes) + len(span) > MOST_SIZES:
            raise HotsetError(f"--size may name at most {MOST_SIZES:,} sizes.")
        sizes += span
    if not sizes:
        raise HotsetError("give the cache's size, as in --size 100.")
    return sizes
