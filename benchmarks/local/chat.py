"""Time to the first token around an eviction, with the cache rebuilt in the background or not.

Each turn shares a file and asks about it. Without the background, a turn still reuses the unchanged
prefix. A CPU is timed by the CPU time of the turn's own thread, a GPU by the clock.
"""

import argparse
import statistics
import time

import torch
from transformers import AutoTokenizer

from benchmarks.local.speed import SMOL, llama_8b
from hotset.evaluation import tasks
from hotset.local import Chat, load

PAUSES = {
    "foreground": (),
    "background": ("after the reply",),
    "typing": ("after the reply", "after the file"),
    "hurried": (),
}
"""When the user pauses, each time until the background work is done."""


def timed_turn(chat, question, clock):
    times, start = [], clock()
    answer = chat.say(question, on_text=lambda _: times.append(clock()), max_new_tokens=2)
    return times[0] - start, answer.tokens_read


def converse(chat, files, clock, pauses):
    """The turns at which something was evicted, and the turns just after those."""

    def pause(moment):
        if moment in pauses:
            chat.wait()
            if torch.cuda.is_available():
                torch.cuda.synchronize()

    evicting, following, after = [], [], False
    for number, text in enumerate(files):
        before = len(chat.manifest)
        chat.add(f"node{number}.log", text)
        pause("after the file")
        turn = timed_turn(chat, f"What does node{number}.log say?", clock)
        evicted = len(chat.manifest) > before
        if evicted or after:
            (evicting if evicted else following).append(turn)
        after = evicted
        pause("after the reply")
    return evicting, following


def compare(model, tokenizer, budget, turns, modes=PAUSES):
    cases = [tasks.sleeper(seed, budget * 3 // 4) for seed in range(turns)]
    files = ["\n".join(t.output for t in case.turns[1:-2]) for case in cases]
    files = [text[: len(text) // 9] for text in files]
    clock = time.thread_time if model.device.type == "cpu" else time.perf_counter
    baseline = None
    for mode in modes:
        with Chat(model, tokenizer, budget=budget, background=mode != "foreground") as chat:
            found = converse(chat, files, clock, PAUSES[mode])
        for name, timed in zip(("evicting turn", "turn after it"), found, strict=True):
            if timed:
                seconds, read = map(statistics.median, zip(*timed, strict=True))
                baseline = baseline or seconds
                print(
                    f"{mode:11}{name}: {seconds:6.3f} s ({baseline / seconds:4.1f}x the first "
                    f"row's speed), {read:6.0f} tokens read, median of {len(timed)}"
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOL, help="or llama-8b, with random weights")
    parser.add_argument("--tokenizer", default=SMOL, help="for llama-8b")
    parser.add_argument("--budget", type=int, default=3000)
    parser.add_argument("--turns", type=int, default=14)
    parser.add_argument("--modes", nargs="+", choices=PAUSES, default=list(PAUSES))
    args = parser.parse_args()
    if args.model == "llama-8b":
        model, tokenizer = llama_8b(), AutoTokenizer.from_pretrained(args.tokenizer)
    else:
        model, tokenizer = load(args.model)
    compare(model, tokenizer, args.budget, args.turns, args.modes)


if __name__ == "__main__":
    main()
