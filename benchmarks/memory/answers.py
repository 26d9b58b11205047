"""Answers on LoCoMo from recalled memory, beside answers from the whole conversation.

    python -m benchmarks.memory.answers locomo10.json --base-url URL/v1 --model NAME [--limit N]

The key is read from OPENAI_API_KEY. Each question costs four requests, one of them about
25,000 tokens long: two answers, and a model's judgement of each.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks.memory.data import HELD_OUT, Cached, Turn, read_locomo, remember
from hotset.base.tokens import count_tokens
from hotset.base.words import terms
from hotset.errors import HotsetError
from hotset.memory.embedding import default_embedder
from hotset.memory.summaries import ChatModel

ANSWER = (
    "Answer the question from the conversation in a short phrase. Turn a relative time, such as"
    " 'last week', into a date by using the day on which it was said."
)
JUDGE = (
    "Say whether the response gives the same answer as the reference. Wording, length and the"
    " format of a date do not matter. Reply with one word: CORRECT or WRONG."
)


def transcript(turns: list[Turn]) -> str:
    days = groupby(turns, lambda turn: turn.at)
    return "\n".join(f"[{at:%Y-%m-%d}]\n" + "\n".join(t.text for t in said) for at, said in days)


def word_f1(response: str, reference: str) -> float:
    given, wanted = Counter(terms(response)), Counter(terms(reference))
    return 2 * (given & wanted).total() / max(given.total() + wanted.total(), 1)


def measure(conversations, model, judge, embedder, budget: int, limit: int | None):
    """For each kind of context, rows of (judged right, word F1, context tokens, seconds)."""
    everything = [(n, q) for n, each in enumerate(conversations) for q in each.questions]
    sample = random.Random(0).sample(everything, min(limit or len(everything), len(everything)))
    rows = defaultdict(list)
    for n, asked in groupby(sorted(sample, key=lambda pair: pair[0]), lambda pair: pair[0]):
        turns = conversations[n].turns
        whole = transcript(turns)
        with tempfile.TemporaryDirectory() as dir, remember(turns, Path(dir), embedder) as memory:
            for _, question in asked:
                for name in ("hotset", "full context"):
                    start = time.perf_counter()
                    context = memory.recall(question.text, budget) if name == "hotset" else whole
                    response = model.ask(ANSWER, f"{context}\n\nQuestion: {question.text}")
                    seconds = time.perf_counter() - start
                    case = f"Question: {question.text}\nReference: {question.answer}"
                    verdict = terms(judge.ask(JUDGE, f"{case}\nResponse: {response}"))
                    right = verdict[:1] == ["correct"]
                    f1 = word_f1(response, question.answer)
                    rows[name].append((right, f1, count_tokens(context), seconds))
    return rows


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--judge", help="the model that judges; by default, the one that answers")
    parser.add_argument("--budget", type=int, default=3_500)
    parser.add_argument("--limit", type=int, help="a fixed random sample of this many questions")
    options = parser.parse_args(argv)
    model, judge = (
        ChatModel(options.base_url, name, os.environ.get("OPENAI_API_KEY"))
        for name in (options.model, options.judge or options.model)
    )
    embedder = (found := default_embedder()) and Cached(found)
    conversations = read_locomo(options.data)[HELD_OUT]
    try:
        rows = measure(conversations, model, judge, embedder, options.budget, options.limit)
    except HotsetError as error:
        sys.exit(str(error))
    print(f"{'':14}{'questions':>10}{'judged right':>14}{'word F1':>9}{'tokens':>8}{'p95 s':>7}")
    for name, results in rows.items():
        right, f1, tokens, seconds = zip(*results, strict=True)
        print(
            f"{name:14}{len(results):10}{mean(right):14.1%}{mean(f1):9.2f}{mean(tokens):8,.0f}"
            f"{np.percentile(seconds, 95):7.2f}"
        )


if __name__ == "__main__":
    main()
