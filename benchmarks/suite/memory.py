"""Long-term memory, on comments from Python's library.

Vectors are seeded noise of MiniLM's width, for hotset and for Mem0, so no model's time is counted.
`benchmarks.memory.speed` counts it.
"""

import json
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from random import Random
from statistics import median
from zlib import crc32

import numpy as np

from benchmarks import workloads
from benchmarks.harness import Figure
from benchmarks.memory.speed import ask_mem0, milliseconds, start_mem0
from benchmarks.suite import Run
from hotset import Memory

USUAL_MEMORIES, WIDTH = 10_000, 384
_COMMENT = re.compile(r"# ([A-Z][\w ,']{40,})")


class Noise:
    name = "noise"

    def __call__(self, texts):
        seeds = (crc32(text.encode()) for text in texts)
        return [np.random.default_rng(s).standard_normal(WIDTH, np.float32) for s in seeds]


def figures(run: Run) -> Iterator[Figure]:
    texts = (file.read_text("latin-1") for file in workloads.sources(run.seed))
    comments = list(dict.fromkeys(found for text in texts for found in _COMMENT.findall(text)))
    for count in run.sizes(USUAL_MEMORIES):
        notes = [f"{text} ({n})" for n, text in enumerate(islice(cycle(comments), count))]
        yield from timed(run, notes)


def timed(run: Run, notes: list[str]) -> Iterator[Figure]:
    folder, size = run.folder / str(len(notes)), f"{len(notes):,} memories"
    folder.mkdir()
    asked = Random(run.seed).sample(notes, run.repeats * 5)
    queries = [" ".join(note.split()[1:6]) for note in asked]
    with ExitStack() as stack:
        memory = stack.enter_context(Memory(folder / "memory.db", embedder=Noise()))
        started = time.process_time()
        for note in notes:
            memory.add(note)
        memory.flush()
        each = (time.process_time() - started) * 1e3 / len(notes)
        yield Figure("memory", "add and index, each", size, "CPU ms", each)
        searches = [memory.search]
        if run.mem0:
            (folder / "texts.json").write_text(json.dumps(notes))
            np.save(folder / "vectors.npy", np.array(Noise()(notes)))
            peer = stack.enter_context(start_mem0(str(run.mem0), "qdrant", folder))
            searches.append(partial(ask_mem0, peer, Noise()))
        samples = [[milliseconds(search, query) for search in searches] for query in queries]
        ours, *theirs = map(median, zip(*samples, strict=True))
        yield Figure("memory", "search", size, "ms", ours, "Mem0", *theirs)
        with (folder / "export.jsonl").open("wb") as file:
            yield Figure(
                "memory", "export", size, "CPU ms", run.cpu_ms(partial(memory.export, file), 1)
            )
        forget = partial(memory.forget, containing=asked[0])
        yield Figure("memory", "forget one", size, "CPU ms", run.cpu_ms(forget, 1))
