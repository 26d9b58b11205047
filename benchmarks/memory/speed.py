"""Search at 100,000 memories beside Mem0's local stores, and `add` beside a synchronous write.

    python -m benchmarks.memory.speed locomo10.json --mem0 MEM0_VENV/bin/python

The memories are numbered copies of LoCoMo's turns. Both sides are loaded with the same prepared
vectors: each turn's MiniLM vector with a little noise. Queries and timed writes are embedded live,
by the same model, inside the timing. The sides take turns, query by query.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.memory.data import Cached, Turn, read_locomo, remember
from hotset.memory import Memory, MiniLM
from hotset.memory.embedding import embed

WRITES = 200


class Prepared:
    """MiniLM, except for texts that have a prepared vector."""

    def __init__(self, model: MiniLM, texts: list[str], vectors: np.ndarray) -> None:
        self.name, self._model = model.name, model
        self._vectors = dict(zip(texts, vectors, strict=True))

    def __call__(self, texts):
        return [self._vectors[t] if t in self._vectors else self._model([t])[0] for t in texts]


def corpus(turns: list[Turn], size: int, model: MiniLM) -> tuple[list[Turn], np.ndarray]:
    copies = [(n, n // len(turns), turns[n % len(turns)]) for n in range(size)]
    numbered = [
        Turn(str(n), f"{turn.text} #{n}", turn.at - timedelta(days=30 * copy), turn.tokens)
        for n, copy, turn in copies
    ]
    vectors = embed(Cached(model), [turn.text for _, _, turn in copies])
    vectors += np.random.default_rng(0).standard_normal(vectors.shape, np.float32) / 100
    return numbered, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def start_mem0(python: str, store: str, folder: Path) -> subprocess.Popen:
    script = Path(__file__).with_name("mem0_peer.py")
    private = {"HOME": str(folder), "MEM0_TELEMETRY": "False", "OPENAI_API_KEY": "unused"}
    peer = subprocess.Popen(
        [python, "-I", script, store, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=private | {"OMP_NUM_THREADS": "1"},
    )
    assert peer.stdout.readline() == "ready\n", "Mem0 did not start"
    return peer


def ask_mem0(peer: subprocess.Popen, model: MiniLM, query: str) -> int:
    print(json.dumps([query, embed(model, [query])[0].tolist()]), file=peer.stdin, flush=True)
    return int(peer.stdout.readline())


def milliseconds(action, *arguments) -> float:
    start = time.perf_counter()
    assert action(*arguments), "nothing came back"
    return (time.perf_counter() - start) * 1000


def time_writes(memory: Memory, texts: list[str]) -> dict[str, list[float]]:
    def synchronously(text: str) -> str:
        id = memory.add(text)
        memory.flush()
        return id

    times = defaultdict(list)
    for text in texts:
        times["add"].append(milliseconds(memory.add, f"{text} (behind)"))
        memory.flush()
        times["synchronous write"].append(milliseconds(synchronously, f"{text} (at once)"))
    for text in texts:
        times["add, while indexing"].append(milliseconds(memory.add, f"{text} (in a stream)"))
        time.sleep(0.01)
    return times


def report(times: dict[str, list[float]], base: str) -> None:
    reference = np.percentile(times[base], [50, 95])
    for name, values in times.items():
        median, p95 = both = np.percentile(values, [50, 95])
        ratios = ", ".join(f"{ratio:.3f}" for ratio in both / reference)
        print(f"{name:22} median {median:8.2f} ms  p95 {p95:8.2f} ms  to {base}: {ratios}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--mem0", required=True, help="a Python with mem0ai (and faiss-cpu)")
    parser.add_argument("--stores", nargs="*", default=["qdrant", "faiss"])
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=100)
    options = parser.parse_args()
    conversations, model = read_locomo(options.data), MiniLM()
    turns = [turn for each in conversations for turn in each.turns]
    questions = [question.text for each in conversations for question in each.questions]
    warm_up, *queries = random.Random(0).sample(questions, options.queries + 1)
    memories, vectors = corpus(turns, options.size, model)
    texts = [turn.text for turn in memories]

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "texts.json").write_text(json.dumps(texts))
        np.save(folder / "vectors.npy", vectors)
        memory = stack.enter_context(remember(memories, folder, Prepared(model, texts, vectors)))
        searches = {"hotset": memory.search}
        for store in options.stores:
            peer = stack.enter_context(start_mem0(options.mem0, store, folder))
            searches[f"Mem0, {store}"] = partial(ask_mem0, peer, model)
        times = defaultdict(list)
        for name, search in searches.items():
            print(f"{name:22} first search {milliseconds(search, warm_up):.0f} ms")
        for query in queries:
            for name, search in searches.items():
                times[name].append(milliseconds(search, query))
        report(times, "hotset")
        written = [turn.text for turn in random.Random(0).sample(turns, WRITES)]
        report(time_writes(memory, written), "synchronous write")


if __name__ == "__main__":
    main()
