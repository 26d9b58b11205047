"""The lab's speed, its agreement with libCacheSim, and its generator beside a published trace.

python -m benchmarks.lab speed LOGS...
python -m benchmarks.lab memory LOGS...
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


def analyze(paths, home, *flags):
    """CPU seconds and memory in MB, in one process, with Python's start."""
    command = [sys.executable, "-m", "hotset", "analyze", *map(str, paths), "--jobs", "1", *flags]
    env = {"HOME": str(home), "OMP_NUM_THREADS": "1"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, env=env, **quiet)
    _, process.returncode, used = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def twice(paths, *flags):
    """A first run, and a second that finds its results."""
    with tempfile.TemporaryDirectory() as home:
        return analyze(paths, home, *flags), analyze(paths, home, *flags)


def copied(files, folder, times):
    """With new ids and times, or the copies would be known for repeats."""
    ids = re.compile(rb'("(?:uuid|parentUuid|logicalParentUuid|id|response_id)": ?")')
    for copy in range(times):
        for number, file in enumerate(files):
            data = ids.sub(rb"\g<1>%d-" % copy, file.read_bytes())
            data = re.sub(rb'("timestamp": ?"[^"]*\.\d+)', rb"\g<1>%03d" % copy, data)
            (folder / f"{copy}-{number}{file.suffix}").write_bytes(data)


def logs_under(folders):
    files = (file for folder in folders for file in sorted(folder.rglob("*")))
    return [file for file in files if file.is_file() and is_a_log(file)]


def megabytes(files):
    return sum(file.stat().st_size for file in files) / 1e6


@app.command
def speed(*logs: Path, rounds: int = 3):
    files = logs_under(logs)
    times = {bare_pass: [], reading: []}
    for _, job in in_turns(list(times), rounds + 2):
        start = time.process_time()
        job(files)
        times[job].append(time.process_time() - start)
    bare, read = map(median, times.values())
    seconds = {"json.loads": bare, "reading": read}
    for flags in (["--bill", "none"], []):
        runs = zip(*(twice(files, *flags) for _ in range(rounds)), strict=True)
        for which, measured in zip(("first", "second"), runs, strict=True):
            name = " ".join(["analyze", *flags])
            seconds[f"{name}, {which} run"] = median(cpu for cpu, _ in measured)
    rows = [[name, cpu, cpu / bare] for name, cpu in seconds.items()]
    show(f"{len(files)} logs, {megabytes(files):.0f} MB", ["", "CPU s", "times json.loads"], rows)


@app.command
def memory(*logs: Path, copies: int = 13):
    files, rows = logs_under(logs), []
    for times in (1, copies):
        with tempfile.TemporaryDirectory() as folder:
            copied(files, Path(folder), times)
            (first, most), (second, _) = twice([folder], "--json")
        rows.append([megabytes(files) * times, first, second, most])
    show("The same logs, copied", ["MB of logs", "first CPU s", "second CPU s", "MB"], rows)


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
