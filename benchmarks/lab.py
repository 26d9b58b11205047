"""The lab's speed, its agreement with libCacheSim, and its generator beside a published trace.

python -m benchmarks.lab speed LOGS
python -m benchmarks.lab peer TRACES PYTHON   (PYTHON has `libcachesim` installed)
python -m benchmarks.lab generator
"""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median, quantiles

import numpy as np
from cyclopts import App

from benchmarks.harness import in_turns, show
from hotset.lab.generator import agent_accesses
from hotset.lab.key_traces import read_trace
from hotset.lab.simulation import simulate, size_for_floor
from hotset.lab.trace import Trace
from hotset.logs.readers import Unreadable, logs_in

app = App()

PEER = """
import json, sys, time, libcachesim
path, policy, *sizes = sys.argv[1:]
reader = libcachesim.TraceReader(path, libcachesim.TraceType.ORACLE_GENERAL_TRACE)
start, ratios = time.process_time(), []
for size in sizes:
    reader.reset()
    ratios.append(getattr(libcachesim, policy)(int(size), hashpower=14).process_trace(reader)[0])
print(json.dumps([ratios, time.process_time() - start]))
"""
PEER_NAMES = {
    "fifo": "FIFO",
    "lru": "LRU",
    "lfu": "LFU",
    "arc": "ARC",
    "lirs": "LIRS",
    "s3-fifo": "S3FIFO",
    "w-tinylfu": "WTinyLFU",
}
PUBLISHED = {"opt": (61.3, 20), "lfu": (53.7, 64), "lru": (38.7, 69), "fifo": (34.0, 100)}


def bare_pass(files):
    for file in files:
        data = file.read_bytes()
        for record in data.splitlines() if file.suffix == ".jsonl" else [data]:
            with contextlib.suppress(ValueError):
                json.loads(record)


def reading(files):
    return [sum(len(each.events) for each in logs_in(file)[0].conversations()) for file in files]


def is_a_log(file):
    try:
        return any(reading([file]))
    except Unreadable:
        return False


def analyze(paths, *flags):
    """Wall seconds, CPU seconds over all its processes, and the largest one's memory in MB."""
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-m", "hotset", "analyze", *map(str, paths), *flags]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env={"HOME": home})
        _, process.returncode, used = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def copied(files, folder, times):
    """With new ids and times, or the copies would be known for repeats."""
    for copy in range(times):
        for number, file in enumerate(files):
            ids = rb'("(?:uuid|parentUuid|logicalParentUuid)": ?")'
            data = re.sub(ids, rb"\g<1>%d-" % copy, file.read_bytes())
            data = re.sub(rb'("timestamp": ?")20', rb"\g<1>2%d" % copy, data)
            (folder / f"{copy}-{number}{file.suffix}").write_bytes(data)


@app.command
def speed(logs: Path, rounds: int = 3):
    files = [file for file in sorted(logs.rglob("*")) if file.is_file() and is_a_log(file)]
    times = {bare_pass: [], reading: []}
    for _, job in in_turns(list(times), rounds + 2):
        start = time.process_time()
        job(files)
        times[job].append(time.process_time() - start)
    bare, read = map(median, times.values())
    rows = [["json.loads", "", bare, "", 1.0, ""], ["reading", "", read, "", read / bare, ""]]
    for flags in ([], ["--bill", "none"]):
        runs = [analyze(files, *flags) for _ in range(rounds)]
        wall, cpu, memory = map(min, zip(*runs, strict=True))
        rows.append([" ".join(["analyze", *flags]), wall, cpu, wall / bare, cpu / bare, memory])
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    columns = ["", "wall s", "CPU s", "wall / bare", "CPU / bare", "MB"]
    show(f"{len(files)} logs, {megabytes:.0f} MB", columns, rows)

    rows = []
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            copied(files[::12], Path(folder), times)
            rows.append([times, *analyze([folder], "--jobs", "1", "--json", "--bill", "none")[1:]])
    show("Every twelfth log, copied", ["copies", "CPU s", "MB"], rows)


def ask_peer(python, trace, policy, sizes):
    """It gets its own binary format, so that none of its time goes on parsing."""
    records = np.ones(len(trace.keys), "<u4,<u8,<u4,<i8")
    records["f1"], records["f3"] = np.array(trace.keys) + 1, -1
    with tempfile.NamedTemporaryFile(suffix=".oracleGeneral") as file:
        records.tofile(file.name)
        command = [python, "-c", PEER, file.name, PEER_NAMES[policy], *map(str, sizes)]
        environment = {"HOME": str(Path(file.name).parent)}
        output = subprocess.run(command, capture_output=True, check=True, env=environment).stdout
    ratios, seconds = json.loads(output.splitlines()[-1])
    return [round(ratio * len(trace.keys)) for ratio in ratios], seconds


@app.command
def peer(traces: Path, python: str):
    files, rows = sorted(traces.glob("*.trace")), []
    for file in files:
        trace = read_trace(file)
        sizes = [round(trace.compulsory * share / 100) for share in range(1, 101)]
        theirs, their_seconds = ask_peer(python, trace, "lru", sizes)
        start = time.process_time()
        ours = [row["misses"] for row in simulate(read_trace(file), "lru", sizes)]
        seconds = time.process_time() - start
        times = seconds * 1000, their_seconds * 1000, their_seconds / seconds
        rows.append([file.stem.rpartition("-")[2], len(trace.keys), *times, ours == theirs])
    columns = ["trace", "accesses", "hotset ms", "libCacheSim ms", "ratio", "same counts"]
    show("A 100-point LRU curve; hotset's time includes parsing the text", columns, rows)

    rows, sizes = [], [500, 1000, 2000]
    for policy in PEER_NAMES:
        gaps = []
        for trace in map(read_trace, files):
            theirs, _ = ask_peer(python, trace, policy, sizes)
            for row, misses in zip(simulate(trace, policy, sizes), theirs, strict=True):
                gaps.append((misses - row["misses"]) * 100 / len(trace.keys))
        same = f"{gaps.count(0)} of {len(gaps)}"
        rows.append([policy, same, mean(map(abs, gaps)), min(gaps), max(gaps)])
    columns = ["policy", "same count", "mean gap", "least", "most"]
    show("hotset's hit rate less libCacheSim's, in points", columns, rows)


@app.command
def generator(seeds: int = 1000):
    traces = [Trace.of(agent_accesses(300, seed)) for seed in range(seeds)]

    def spread(values):
        cuts = quantiles(values, n=20)
        return f"{median(values):.1f} ({cuts[0]:.1f} to {cuts[-1]:.1f})"

    rates = {p: [next(simulate(t, p, [14]))["hits"] / 3 for t in traces] for p in PUBLISHED}
    rows = [
        [name, spread(rates[name]), rate, spread([size_for_floor(t, name) for t in traces]), slots]
        for name, (rate, slots) in PUBLISHED.items()
    ]
    rows.append(["floor", spread([100 - trace.compulsory / 3 for trace in traces]), 65.7, "", ""])
    columns = ["", "hit rate at 14 slots", "published", "slots for the floor", "published"]
    show(f"Median (5th to 95th percentile) of {seeds} seeds", columns, rows)
    ordered = sum(a > b > c > d for a, b, c, d in zip(*rates.values(), strict=True))
    print(f"The published order holds for {ordered} of {seeds} seeds.")


if __name__ == "__main__":
    app()
