"""A small model's first token with a bounded cache, beside the same model with all of it."""

from collections.abc import Iterator
from functools import partial

import torch

from benchmarks.harness import Figure
from benchmarks.local.speed import FIRST_TOKEN, SMOL
from benchmarks.suite import Run
from hotset.local import generate
from hotset.local.models import load

USUAL_TOKENS, COMPRESSION = 800, 4


def figures(run: Run) -> Iterator[Figure]:
    model, seeded = load(SMOL)[0], torch.Generator().manual_seed(run.seed)
    for tokens in run.sizes(USUAL_TOKENS):
        ids = torch.randint(10, model.config.vocab_size, (1, tokens), generator=seeded)
        whole = partial(model.generate, ids, attention_mask=torch.ones_like(ids), **FIRST_TOKEN)
        bounded = partial(generate, model, ids, budget=tokens // COMPRESSION, **FIRST_TOKEN)
        repeats = 1 if tokens > USUAL_TOKENS else 3
        ours, theirs = (run.cpu_ms(job, repeats) for job in (bounded, whole))
        feature, size = f"first token, cache cut {COMPRESSION}x", f"{tokens:,} tokens"
        yield Figure("local", feature, size, "CPU ms", ours, "transformers, uncut", theirs)
