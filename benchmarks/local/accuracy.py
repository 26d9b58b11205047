"""Retrieval from a compressed KV cache, beside kvpress. Needs `pip install kvpress`.

The question is compressed with the rest, as it is in `generate`, and as suits SnapKV best. With
`--late` it is asked only after compression. A trial passes if each token of the answer is the
model's first choice, once the start of its reply has been given.

kvpress reads a prompt whole and then compresses. hotset reads it in chunks and evicts as it goes.
A prompt that fits one chunk is read the same by both, so it is read once for all methods.
"""

import argparse
from collections import Counter, defaultdict

import torch
from kvpress import BasePress, KeyDiffPress, SnapKVPress, StreamingLLMPress
from transformers import DynamicCache

from benchmarks.local.speed import SMOL
from benchmarks.local.tasks import TASKS, trial
from hotset.evaluation.stats import wilson
from hotset.local import BoundedCache, attention, load
from hotset.local.generation import read_all_but_last_chunk

RATIOS = (2, 4, 8)
PRESSES = {"KeyDiff": KeyDiffPress, "SnapKV": SnapKVPress, "StreamingLLM": StreamingLLMPress}
WHOLE = "uncompressed", 1


class EveryPress(BasePress):
    """Runs each real press on the layer's keys, and leaves the cache itself whole."""

    def __init__(self):
        self.kept = defaultdict(list)

    def compress(self, module, hidden_states, keys, values, attentions, kwargs):
        self.kept[WHOLE].append((keys, values))
        for name, kind in PRESSES.items():
            for ratio in RATIOS:
                press = kind(compression_ratio=1 - 1 / ratio)
                kept = press.compress(module, hidden_states, keys, values, attentions, kwargs)
                self.kept[f"kvpress {name}", ratio].append(kept)
        return keys, values


def compress(model, prompt, scorers, ratios, chunk, *, late):
    """Each method's keys and values by layer, and how far the two KeyDiffs agree."""
    length, peers = prompt.shape[1], EveryPress()
    ours = {
        (f"hotset {name}", ratio): BoundedCache(model, length // ratio, name, chunk=chunk)
        for name in scorers
        for ratio in ratios
    }
    bare = BoundedCache(model, length // 2, "keydiff", recent=0)
    sharing = [bare, *(cache for cache in ours.values() if length <= cache.chunk)]

    def attend(layer, *states):
        for cache in sharing:
            cache.take(layer, *states, asking=not late)
        return attention.fused_attention(*states)

    with peers(model), attention.intercept(model, attend):
        model.base_model(prompt, past_key_values=DynamicCache())
    for cache in ours.values():
        if cache.seen:
            continue
        if late:
            cache.prefill(prompt)
        else:
            read_all_but_last_chunk(cache, prompt)
            with cache.attached():
                model.base_model(prompt[:, cache.seen :], past_key_values=cache)
    kept = {method: [(at.keys, at.values) for at in cache.layers] for method, cache in ours.items()}
    return peers.kept | kept, agreement(bare, peers.kept["kvpress KeyDiff", 2])


def agreement(ours, theirs):
    """The share of keys that both kept. The two hold them in different orders."""
    shares = []
    for layer, (keys, _) in zip(ours.layers, theirs, strict=True):
        # Eight bytes of a key are enough to name it.
        a, b = (each.contiguous().view(torch.long)[..., 0] for each in (layer.keys, keys))
        shares.append(torch.isin(a, b).float().mean())
    return float(torch.stack(shares).mean())


def answers(model, caches, start, rest, wanted):
    """Which of these caches, all of one size, give the last `wanted` tokens of `rest`."""
    batch = DynamicCache()
    for index, layers in enumerate(zip(*caches, strict=True)):
        batch.update(*(torch.cat(part) for part in zip(*layers, strict=True)), index)
    positions = torch.arange(start, start + rest.shape[1] - 1, device=rest.device)[None]
    given = rest[:, :-1].expand(len(caches), -1)
    out = model(given, past_key_values=batch, position_ids=positions, logits_to_keep=wanted)
    return (out.logits.argmax(-1) == rest[:, -wanted:]).all(-1).tolist()


@torch.no_grad()
def run(model, case, scorers, ratios, chunk, *, late):
    """Whether each method passes, by name and ratio, and how far the two KeyDiffs agree."""
    cut = case.asked_at if late else len(case.prompt)
    ids = torch.tensor([case.prompt + case.reply], device=model.device)
    kept, agreed = compress(model, ids[:, :cut], scorers, ratios, chunk, late=late)
    passed = {}
    for ratio in {ratio for _, ratio in kept}:
        methods = [method for method in kept if method[1] == ratio]
        found = answers(model, [kept[each] for each in methods], cut, ids[:, cut:], case.wanted)
        passed |= zip(methods, found, strict=True)
    return passed, agreed


def show(outcomes):
    """`outcomes` are (task, passed) pairs."""
    trials = Counter(task for task, _ in outcomes)
    print(f"Passed in all, its 95% Wilson interval, and passed by task, of {dict(trials)}")
    for method in sorted(outcomes[0][1], key=lambda method: method[::-1]):
        passes = Counter(task for task, passed in outcomes if passed[method])
        low, high = wilson(passes.total(), len(outcomes))
        by_task = "".join(f"{passes[task]:5}" for task in trials)
        print(f"{method[1]:2}x {method[0]:22}{passes.total():4} {low:5.0%} to {high:4.0%}{by_task}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOL)
    parser.add_argument("--length", type=int, default=1024)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--scorers", nargs="+", default=["auto", "spans"])
    parser.add_argument("--ratios", type=int, nargs="+", default=[*RATIOS, 16], help="for hotset")
    parser.add_argument("--trials", type=int, default=20, help="for each task")
    parser.add_argument("--chunk", type=int)
    parser.add_argument("--late", action="store_true")
    parser.add_argument("--seed", type=int, default=5000, help="those under 100 were tuned on")
    args = parser.parse_args()
    model, tokenizer = load(args.model)
    outcomes, agreements = [], []
    for seed in range(args.seed, args.seed + args.trials):
        for task in args.tasks:
            case = trial(tokenizer, task, args.length, seed)
            passed, agreed = run(model, case, args.scorers, args.ratios, args.chunk, late=args.late)
            outcomes.append((task, passed))
            agreements.append(agreed)
    print(f"{args.model}, {args.length} tokens")
    show(outcomes)
    print(f"Keys on which the two KeyDiffs agree at 2x, least of any trial: {min(agreements):.3%}")


if __name__ == "__main__":
    main()
