"""Retrieval on BEAM: how often a question's evidence is missing from 3,500 tokens.

    python -m benchmarks.memory.beam BEAM/chats/100K [--chats 11 12 ...]

A message counts as found if any passage of it is. This measures retrieval, not answers.
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from benchmarks.memory.data import BEAM_TUNING, Cached, Turn, read_beam
from benchmarks.memory.locomo import hotset_retrievers, plain_bm25
from hotset.base.tokens import count_tokens
from hotset.memory import Embedder, MiniLM
from hotset.memory.text import cut

BUDGET = 3_500


def passages(turns: list[Turn]) -> list[Turn]:
    """Cut as memory cuts them, so that BM25 need not pay for whole messages."""
    return [replace(t, text=text, tokens=count_tokens(text)) for t in turns for text in cut(t.text)]


def measure(conversations, embedder: Embedder):
    """The count of questions, and by retriever how many lack any or all of their evidence."""
    asked, missed = 0, defaultdict(Counter)
    for conversation in conversations:
        turns = conversation.turns
        with hotset_retrievers(turns, embedder) as ours:
            retrievers = {
                "BM25, messages": plain_bm25(turns),
                "BM25, passages": plain_bm25(passages(turns)),
                **ours,
            }
            for question in (q for q in conversation.questions if q.evidence):
                asked += 1
                for name, retrieve in retrievers.items():
                    lacking = question.evidence - retrieve(question.text, BUDGET)
                    missed[name]["any"] += bool(lacking)
                    missed[name]["all"] += lacking == question.evidence
    return asked, missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--chats", type=int, nargs="+", default=BEAM_TUNING)
    options = parser.parse_args()
    asked, missed = measure(read_beam(options.data, options.chats), Cached(MiniLM()))

    print(f"Share of {asked} questions with any, and with all, of their evidence missing")
    for name, counts in missed.items():
        print(f"{name:18}{counts['any'] / asked:8.1%}{counts['all'] / asked:8.1%}")


if __name__ == "__main__":
    main()
