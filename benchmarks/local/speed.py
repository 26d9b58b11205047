"""Time to the first token, and peak memory, beside kvpress. Needs `pip install kvpress`.

`--model llama-8b` is Llama 3.1 8B's architecture with random weights and random Locret heads:
neither time nor memory depends on their values. A CPU is timed by CPU time, a GPU by the clock.
"""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from hotset.local import BoundedCache, generate
from hotset.local.locret import Locret, write_heads
from hotset.local.models import load
from hotset.local.question import Guided
from hotset.local.training import HIDDEN

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FIRST_TOKEN = {"max_new_tokens": 1, "do_sample": False, "pad_token_id": 0}


def llama_8b():
    config = LlamaConfig(
        vocab_size=128_256,
        intermediate_size=14_336,
        num_key_value_heads=8,
        max_position_embeddings=131_072 + 1024,
    )
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def random_locret(model):
    config = model.config
    groups = config.num_key_value_heads
    width = (config.num_attention_heads + 2 * groups) * config.head_dim
    head = [torch.randn(*size) for size in ((width, HIDDEN), [HIDDEN], (HIDDEN, groups), [groups])]
    with tempfile.TemporaryDirectory() as folder:
        write_heads(Path(folder, "heads"), model, [head] * config.num_hidden_layers, "random")
        return Locret(model, Path(folder, "heads"))


def measure(model, run):
    """Seconds, and on a GPU the most bytes allocated beyond the weights."""
    if model.device.type != "cuda":
        start = time.process_time()
        run()
        return time.process_time() - start, 0
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    weights, start = torch.cuda.memory_allocated(), time.perf_counter()
    run()
    torch.cuda.synchronize()
    return time.perf_counter() - start, torch.cuda.max_memory_allocated() - weights


def pressed(model, ids, press):
    with press(model):
        model.generate(ids, attention_mask=torch.ones_like(ids), **FIRST_TOKEN)


def beside_kvpress(model, locret, length, ratio, repeats, skip=()):
    from kvpress import KeyDiffPress, SnapKVPress, StreamingLLMPress

    ids = torch.randint(10, model.config.vocab_size, (1, length), device=model.device)
    ours = partial(generate, model, ids, budget=length // ratio, **FIRST_TOKEN)
    runs = {
        f"kvpress {kind.__name__[:-5]}": partial(pressed, model, ids, kind(1 - 1 / ratio))
        for kind in (KeyDiffPress, SnapKVPress, StreamingLLMPress)
    }
    scorers = {name: name for name in ("spans", "keydiff", "window")}
    scorers |= {"locret": locret, "auto, with heads": Guided(locret, length // ratio)}
    runs |= {f"hotset {name}": partial(ours, scorer=scorer) for name, scorer in scorers.items()}
    runs = {name: run for name, run in runs.items() if name.split()[1].strip(",") not in skip}
    samples = defaultdict(list)
    for _ in range(repeats):
        for name, run in runs.items():
            samples[name].append(measure(model, run))
    times = {name: statistics.median(s for s, _ in found) for name, found in samples.items()}
    best = min(seconds for name, seconds in times.items() if name.startswith("kvpress"))
    for name, seconds in times.items():
        peak = f"{samples[name][-1][1] / 2**30:6.2f} GiB" if model.device.type == "cuda" else ""
        print(f"{length:7} {ratio}x {name:24}{seconds:8.3f} s {best / seconds:5.2f}x {peak}")


def flat_memory(model, length, budget):
    cache, sizes = BoundedCache(model, budget), []
    cache.watcher = lambda *_: sizes.append(cache.nbytes)
    ids = torch.randint(10, model.config.vocab_size, (1, length))
    seconds, peak = measure(model, partial(cache.prefill, ids, ending=ids))
    allocated = f", {peak / 2**20:.0f} MiB allocated in all" if peak else ""
    print(f"{length:7} tokens: {seconds:.2f} s, peak KV {max(sizes) / 2**20:.1f} MiB{allocated}")


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOL)
    parser.add_argument("--lengths", type=int, nargs="*", default=[2048])
    parser.add_argument("--ratios", type=int, nargs="+", default=[2, 4, 8])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--skip", nargs="+", default=(), help="methods, such as SnapKV window")
    parser.add_argument("--flat", type=int, nargs=2, metavar=("BUDGET", "LENGTH"))
    args = parser.parse_args()
    model = llama_8b() if args.model == "llama-8b" else load(args.model)[0]
    locret = random_locret(model)
    print("Time to the first token, speed over the fastest press, peak memory beyond the weights")
    for length in args.lengths:
        for ratio in args.ratios:
            beside_kvpress(model, locret, length, ratio, args.repeats, args.skip)
    if args.flat:
        budget, length = args.flat
        print(f"A budget of {budget} as the prompt grows tenfold")
        flat_memory(model, length, budget)
        flat_memory(model, 10 * length, budget)


if __name__ == "__main__":
    main()
