"""Time to the first token around an eviction, with the cache rebuilt in the background or not.

Each turn shares a file and asks about it. The user pauses until the rebuild is done, or in the
`hurried` chat not at all. Without the background, a turn still reuses the unchanged prefix.
A CPU is timed by the CPU time of the turn's own thread, a GPU by the clock.
"""

import argparse
import statistics
import time

from transformers import AutoTokenizer

from benchmarks.local_speed import SMOL, llama_8b
from hotset.evaluation import tasks
from hotset.local import Chat, load

MODES = {"foreground": False, "background": True, "hurried": True}


def timed_turn(chat, question, clock):
    times, start = [], clock()
    answer = chat.say(question, on_text=lambda _: times.append(clock()), max_new_tokens=4)
    return times[0] - start, answer.tokens_read


def converse(chat, files, clock, *, pause):
    """The turns at which something was evicted, and the turns just after those."""
    evicting, following, after = [], [], False
    for number, text in enumerate(files):
        before = len(chat.manifest)
        chat.add(f"node{number}.log", text)
        turn = timed_turn(chat, f"What does node{number}.log say?", clock)
        evicted = len(chat.manifest) > before
        if evicted or after:
            (evicting if evicted else following).append(turn)
        after = evicted
        if pause:
            chat.wait()
    return evicting, following


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOL, help="or llama-8b, with random weights")
    parser.add_argument("--tokenizer", default=SMOL, help="for llama-8b")
    parser.add_argument("--budget", type=int, default=3000)
    parser.add_argument("--turns", type=int, default=14)
    args = parser.parse_args()
    if args.model == "llama-8b":
        model, tokenizer = llama_8b(), AutoTokenizer.from_pretrained(args.tokenizer)
    else:
        model, tokenizer = load(args.model)
    cases = [tasks.sleeper(seed, args.budget * 3 // 4) for seed in range(args.turns)]
    files = ["\n".join(t.output for t in case.turns[1:-2]) for case in cases]
    files = [text[: len(text) // 9] for text in files]
    clock = time.thread_time if model.device.type == "cpu" else time.perf_counter
    baseline = None
    for mode, background in MODES.items():
        with Chat(model, tokenizer, budget=args.budget, background=background) as chat:
            found = converse(chat, files, clock, pause=mode != "hurried")
        for name, turns in zip(("evicting turn", "turn after it"), found, strict=True):
            if turns:
                seconds, read = map(statistics.median, zip(*turns, strict=True))
                baseline = baseline or seconds
                print(
                    f"{mode:11}{name}: {seconds:6.3f} s ({baseline / seconds:4.1f}x the first "
                    f"row's speed), {read:6.0f} tokens read, median of {len(turns)}"
                )


if __name__ == "__main__":
    main()
