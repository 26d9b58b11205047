"""Retrieval on LoCoMo: how often a question's evidence is not all within the budget.

    python -m benchmarks.memory.locomo locomo10.json [--tuning]

This measures retrieval, not answers; `benchmarks.memory.answers` scores those.
"""

import argparse
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.memory.data import HELD_OUT, TUNING, Cached, Turn, read_locomo, remember
from hotset.base.tokens import count_tokens
from hotset.base.words import keywords
from hotset.memory import Embedder, Memory, MiniLM
from hotset.memory.embedding import embed

BUDGETS = (3_500, 7_000)
CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open", 4: "single-hop"}

Retriever = Callable[[str, int], set[str]]


def fill(turns: list[Turn], order: Iterable[int], budget: int) -> set[str]:
    sources = set()
    for turn in (turns[n] for n in order):
        if turn.tokens <= budget:
            sources.add(turn.source)
            budget -= turn.tokens
    return sources


def plain_bm25(turns: list[Turn]) -> Retriever:
    """SQLite's BM25, with stemming and without stop words. Turns with no match fill the rest."""
    db = sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE turns USING fts5(text, tokenize = 'porter unicode61')")
    rows = enumerate(turn.text for turn in turns)
    db.executemany("INSERT INTO turns (rowid, text) VALUES (?, ?)", rows)

    def retrieve(question: str, budget: int) -> set[str]:
        match = " OR ".join(f'"{word}"' for word in keywords(question))
        ranked = db.execute("SELECT rowid FROM turns WHERE turns MATCH ? ORDER BY rank", [match])
        return fill(turns, dict.fromkeys([*(n for (n,) in ranked), *range(len(turns))]), budget)

    return retrieve


def plain_vectors(turns: list[Turn], embedder: Embedder) -> Retriever:
    vectors = embed(embedder, [turn.text for turn in turns])
    return lambda question, budget: fill(
        turns, np.argsort(-vectors @ embed(embedder, [question])[0]), budget
    )


def searched(memory: Memory, question: str, budget: int) -> set[str]:
    hits = memory.search(question, budget)
    assert sum(count_tokens(hit.text) for hit in hits) <= budget
    return {hit.source for hit in hits}


@contextmanager
def hotset_retrievers(turns: list[Turn], embedder: Embedder) -> Iterator[dict[str, Retriever]]:
    with (
        remember(turns, ":memory:", embedder) as both,
        remember(turns, ":memory:", None) as words,
    ):
        yield {"hotset": partial(searched, both), "hotset, no extra": partial(searched, words)}


def measure(conversations, embedder: Embedder, budgets=BUDGETS):
    """Questions asked by category, and those missed by (retriever, budget) and category."""
    asked, missed = Counter(), {}
    for conversation in conversations:
        turns = conversation.turns
        with hotset_retrievers(turns, embedder) as ours:
            retrievers = {
                "BM25": plain_bm25(turns),
                "MiniLM": plain_vectors(turns, embedder),
                **ours,
            }
            for question in (q for q in conversation.questions if q.evidence):
                asked[question.category] += 1
                for name, retrieve in retrievers.items():
                    for budget in budgets:
                        miss = not question.evidence <= retrieve(question.text, budget)
                        missed.setdefault((name, budget), Counter())[question.category] += miss
    return asked, missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuning", action="store_true", help="the first three conversations")
    options = parser.parse_args()
    conversations = read_locomo(options.data)[TUNING if options.tuning else HELD_OUT]
    asked, missed = measure(conversations, Cached(MiniLM()))

    print(f"Share of {asked.total()} questions with any evidence turn missing")
    print(f"{'':18}{'tokens':>7}{'all':>8}", *(f"{name:>11}" for name in CATEGORIES.values()))
    for (name, budget), counts in missed.items():
        shares = (f"{counts[category] / asked[category]:11.1%}" for category in CATEGORIES)
        print(f"{name:18}{budget:7,}{counts.total() / asked.total():8.1%}", *shares)
    ours = missed["hotset", BUDGETS[0]].total()
    for budget in BUDGETS:
        best = min(missed[name, budget].total() for name in ("BM25", "MiniLM"))
        print(f"hotset at {BUDGETS[0]:,} / the better baseline at {budget:,}: {ours / best:.2f}")


if __name__ == "__main__":
    main()
