"""Retrieval from a compressed KV cache, beside kvpress. Needs `pip install kvpress`.

A prompt is prose from Python's reference manual, three planted facts, and a question about one of
them. The question is compressed with the rest, which is SnapKV's best case. A trial passes if each
token of the value is the model's first choice, once its reply has restated the question.

Neither side's compression changes the pass that reads a one-chunk prompt, so each prompt is read
once and every method compresses that same cache. `--chunks` adds prompts that hotset reads in
several chunks, evicting as it goes.
"""

import argparse
import random
from collections import defaultdict
from pydoc_data.topics import topics

import torch
from kvpress import BasePress, KeyDiffPress, SnapKVPress, StreamingLLMPress
from transformers import DynamicCache

from hotset.evaluation.stats import wilson
from hotset.local import BoundedCache
from hotset.local.models import load, prompt_ids

RATIOS = (2, 4, 8, 16)
PRESSES = {"KeyDiff": KeyDiffPress, "SnapKV": SnapKVPress, "StreamingLLM": StreamingLLMPress}
# None of these words, nor the sentence that holds them, is in the heads' training data.
WORDS = ("walrus", "tulip", "copper", "meadow", "violin", "pepper", "glacier", "otter", "maple")
PROSE = " ".join(
    " ".join(paragraph.split())
    for text in topics.values()
    for paragraph in text.split("\n\n")
    if paragraph[:1].isalpha() and paragraph.endswith(".")
).split(". ")


class EveryPress(BasePress):
    """Runs each real press on the layer's keys, and leaves the cache itself whole."""

    def __init__(self):
        self.caches = defaultdict(DynamicCache)

    def compress(self, module, hidden_states, keys, values, attentions, kwargs):
        for name, kind in PRESSES.items():
            for ratio in RATIOS[:3]:
                press = kind(compression_ratio=1 - 1 / ratio)
                kept = press.compress(module, hidden_states, keys, values, attentions, kwargs)
                self.caches[f"kvpress {name}", ratio].update(*kept, module.layer_idx)
        return keys, values


def trial(tokenizer, length, seed):
    """The prompt, the reply, and how many of the reply's tokens are the value."""
    chance = random.Random(seed)
    kind, keys = ("number", "phrase")[seed % 2], chance.sample(WORDS, 3)
    others = [word for word in WORDS if word not in keys]
    values = [
        str(chance.randrange(10**5, 10**6)) if kind == "number" else " ".join(others[n : n + 2])
        for n in (0, 2, 4)
    ]
    start, depths = chance.randrange(len(PROSE) // 2), [chance.random() for _ in keys]
    for count in range(length // 12, 0, -1):
        sentences = PROSE[start : start + count]
        for key, value, depth in zip(keys, values, depths, strict=True):
            sentences.insert(int(depth * count), f"The special magic {kind} for {key} is {value}")
        text = f"{'. '.join(sentences)}.\n\nWhat is the special magic {kind} for {keys[0]}?"
        prompt = prompt_ids(tokenizer, [{"role": "user", "content": text}])
        if len(prompt) <= length:
            break
    value = tokenizer.encode(f" {values[0]}")
    reply = tokenizer.encode(f"The special magic {kind} for {keys[0]} is") + value
    return torch.tensor([prompt]), torch.tensor([reply]), len(value)


def passes(model, cache, prompt, reply, wanted):
    positions = torch.arange(reply.shape[1] - 1, device=reply.device)[None] + prompt.shape[1]
    out = model(reply[:, :-1], past_key_values=cache, position_ids=positions, logits_to_keep=wanted)
    return out.logits.argmax(-1).equal(reply[:, -wanted:])


def compressed(model, whole, budget, scorer, **options):
    cache = BoundedCache(model, budget, scorer, **options)
    cache.layers = whole.fork().layers
    for layer in cache.layers:
        cache.evict(layer, budget)
    return cache


def agreement(ours, theirs):
    """The share of keys that both kept. The two hold them in different orders."""
    pairs = zip(ours.layers, theirs.layers, strict=True)
    same = [(a.keys[..., None, :4] == b.keys[:, :, None, :, :4]).all(-1).any(-1) for a, b in pairs]
    return float(torch.stack(same).float().mean())


def row(name, cells):
    print(f"{name:22}" + "".join(f"{cell:>20}" for cell in cells))


def share(outcomes):
    if not outcomes:
        return "-"
    low, high = wilson(sum(outcomes), len(outcomes))
    return f"{sum(outcomes)}/{len(outcomes)} ({low:.0%}-{high:.0%})"


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--heads", help="Locret heads, if none are shipped for the model")
    parser.add_argument("--length", type=int, default=1024)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--chunks", type=int, default=0, help="trials to repeat in four chunks")
    parser.add_argument("--seed", type=int, default=1000)
    args = parser.parse_args()
    model, tokenizer = load(args.model)
    locret = BoundedCache(model, 1, "locret", heads=args.heads).scorer
    scorers = {"keydiff": "keydiff", "window": "window", "locret": locret}
    results, agreements = defaultdict(list), []

    for number in range(args.trials):
        prompt, reply, wanted = trial(tokenizer, args.length, args.seed + number)
        prompt, reply, length = prompt.to(model.device), reply.to(model.device), prompt.shape[1]
        whole, peers = BoundedCache(model, 2 * length, locret, chunk=length), EveryPress()
        with peers(model), whole.attached():
            model.base_model(prompt, past_key_values=whole)
        bare = compressed(model, whole, length // 2, "keydiff", recent=0)
        agreements.append(agreement(bare, peers.caches["kvpress KeyDiff", 2]))

        ours = {
            (f"hotset {name}", ratio): compressed(model, whole, length // ratio, scorer)
            for name, scorer in scorers.items()
            for ratio in (RATIOS if name == "locret" else RATIOS[:3])
        }
        ours["uncompressed", 1] = whole
        if number < args.chunks:
            chunked = BoundedCache(model, length // 8, locret, chunk=length // 4)
            chunked.prefill(prompt)
            ours["hotset locret, chunked", 8] = chunked
        for method, cache in peers.caches.items():
            results[method].append(passes(model, cache, prompt, reply, wanted))
        for method, cache in ours.items():
            with cache.attached():
                results[method].append(passes(model, cache, prompt, reply, wanted))

    print(f"{args.model}, {args.length} tokens: trials passed, with 95% Wilson intervals")
    row("", [f"{ratio}x" for ratio in RATIOS])
    row("uncompressed", [share(results.pop(("uncompressed", 1)))])
    for name in dict.fromkeys(name for name, _ in results):
        row(name, [share(results.get((name, ratio))) for ratio in RATIOS])
    print(f"Keys on which the two KeyDiffs agree at 2x, least of any trial: {min(agreements):.3%}")


if __name__ == "__main__":
    main()
