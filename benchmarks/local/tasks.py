"""Seeded retrieval tasks for a compressed KV cache. Each has one right continuation."""

import random
import re
from collections.abc import Callable
from pydoc_data.topics import topics
from typing import NamedTuple

from hotset.local.models import prompt_ids

# None of these words, nor the sentences that hold them, is in the Locret heads' training data.
WORDS = ("walrus", "tulip", "copper", "meadow", "violin", "pepper", "glacier", "otter", "maple")
PROSE = list(
    dict.fromkeys(
        " ".join(
            " ".join(paragraph.split())
            for text in topics.values()
            for paragraph in text.split("\n\n")
            if paragraph[:1].isalpha() and paragraph.endswith(".")
        ).split(". ")
    )
)
NAMES = sorted(set(re.findall(r"\b[a-z]{5,10}\b", " ".join(PROSE))))


class Text(NamedTuple):
    context: str
    question: str
    lead: str
    """How the reply begins. It is given, so that only the answer is judged."""
    answer: str


class Trial(NamedTuple):
    prompt: list[int]
    asked_at: int
    """Where in the prompt the question begins."""
    reply: list[int]
    wanted: int
    """How many of the reply's last tokens are the answer."""


def fact(chance: random.Random, size: int) -> Text:
    """Three facts planted in prose, and a question about one: a needle in a haystack."""
    kind, keys = chance.choice(("number", "phrase")), chance.sample(WORDS, 3)
    others = [word for word in WORDS if word not in keys]
    values = [
        str(chance.randrange(10**5, 10**6)) if kind == "number" else " ".join(others[n : n + 2])
        for n in (0, 2, 4)
    ]
    sentences = _prose(chance, size)
    for key, value in zip(keys, values, strict=True):
        place = int(chance.random() * size)
        sentences.insert(place, f"The special magic {kind} for {key} is {value}")
    subject = f"special magic {kind} for {keys[0]}"
    context = ". ".join(sentences) + "."
    return Text(context, f"What is the {subject}?", f"The {subject} is", f" {values[0]}")


def quote(chance: random.Random, size: int) -> Text:
    """Go on with one of the prose's own sentences. Nothing marks it out before the question."""
    sentences = _prose(chance, size)
    long = [words for sentence in sentences if len(words := sentence.split()) >= 12]
    words = long[int(chance.random() * len(long))] if long else sentences[0].split()
    lead, answer = " ".join(words[:6]), " " + " ".join(words[6:12])
    return Text(
        ". ".join(sentences) + ".", f"Repeat the sentence that begins: {lead}", lead, answer
    )


def record(chance: random.Random, size: int) -> Text:
    """One line of a log in which every line looks alike."""
    names, depth = chance.sample(NAMES, len(NAMES)), chance.random()
    rows = [(name, chance.randrange(1000, 10_000)) for name in names[:size]]
    name, value = rows[int(depth * len(rows))]
    context = "\n".join("INFO {}={} (no errors)".format(*row) for row in rows)
    return Text(context, f"What is the value of {name}?", f"INFO {name}=", str(value))


TASKS: dict[str, Callable[[random.Random, int], Text]] = {
    task.__name__: task for task in (fact, quote, record)
}


def trial(tokenizer, task: str, length: int, seed: int) -> Trial:
    """The prompt is a little under `length` tokens."""
    size = length // 8
    while True:
        text = TASKS[task](random.Random(seed), size)
        prompt, unasked = (
            prompt_ids(tokenizer, [{"role": "user", "content": f"{text.context}\n\n{question}"}])
            for question in (text.question, "Unasked")
        )
        if len(prompt) <= length:
            break
        size = min(size - 1, size * length // len(prompt))
    asked_at = next(n for n, (a, b) in enumerate(zip(prompt, unasked, strict=False)) if a != b)
    answer = tokenizer.encode(text.answer)
    return Trial(prompt, asked_at, tokenizer.encode(text.lead) + answer, len(answer))


def _prose(chance: random.Random, size: int) -> list[str]:
    start = chance.randrange(len(PROSE))
    return [PROSE[(start + n) % len(PROSE)] for n in range(size)]
