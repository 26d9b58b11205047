"""Conversations to time things on: seeded work on Python's own library, and recorded ones."""

import json
import lzma
import re
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, count, cycle, islice
from pathlib import Path
from random import Random

from benchmarks.policy.referee import RECORDED
from tests.providers import Agent, Call, count_tokens, file_text

LIBRARY = Path(sysconfig.get_path("stdlib"))
STEP_SECONDS = 10


@dataclass
class Step:
    """What the model is given, and then what it says."""

    results: dict[str, str] = field(default_factory=dict)
    typed: list[str] = field(default_factory=list)
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    at: float = 0

    @property
    def tokens(self) -> int:
        """By the mock provider's count."""
        spelled = [call.spelled for call in self.calls]
        return sum(map(count_tokens, [*self.results.values(), *self.typed, self.text, *spelled]))


def sources(seed: int) -> list[Path]:
    files = sorted(file for file in LIBRARY.rglob("*.py") if "site-packages" not in file.parts)
    Random(seed).shuffle(files)
    return [file for file in files if file.stat().st_size > 2_000]


def coding(seed: int) -> Iterator[Step]:
    """An endless agent that reads, searches and edits real source files."""
    chance, files = Random(seed), cycle(sources(seed))
    opened: list[tuple[str, list[str]]] = []
    step = Step(typed=[f"Review the library, part {seed}."])
    for number in count():
        if not opened or chance.random() < 0.45:
            file = next(files)
            path, lines = str(file.relative_to(LIBRARY)), file.read_text("latin-1").splitlines()
            opened.append((path, lines := lines[: chance.choice([60, 150, 400])]))
            tool, arguments = "Read", {"file_path": path}
            output = "\n".join(f"{n:>6}\t{line}" for n, line in enumerate(lines, 1))
        else:
            path, lines = chance.choice(opened[-5:] if chance.random() < 0.9 else opened)
            old = "\n".join(lines[(start := chance.randrange(len(lines))) : start + 4])
            tool, arguments = "Edit", {"file_path": path, "old": old, "new": f"{old}  # checked"}
            output = "Edited."
            if chance.random() < 0.5 and (words := re.findall(r"\w{5,}", old)):
                tool, arguments = "Bash", {"command": f"grep -rn {words[0]} ."}
                found = (
                    f"{name}:{n}:{line}"
                    for name, text in opened[-20:]
                    for n, line in enumerate(text, 1)
                    if words[0] in line
                )
                output = "\n".join([*found][:60])
        step.calls = [Call(tool, arguments, f"call_{seed}_{number}")]
        step.text = f"Next, {path}."
        yield step
        step = Step({step.calls[0].id: output}, at=step.at + STEP_SECONDS)


def reading(seed: int, tokens: int) -> Iterator[Step]:
    """An endless agent that only reads, in results of one size in which no line repeats."""
    step = Step(typed=[f"Review the package {seed}."])
    for number in count():
        arguments = {"file_path": f"src/{seed}/module_{number}.py"}
        step.calls = [Call("Read", arguments, f"call_{seed}_{number}")]
        step.text = f"Next I will read module {number}."
        yield step
        output = file_text(f"{seed} {number}", tokens)
        step = Step({step.calls[0].id: output}, at=step.at + STEP_SECONDS)


def recorded(seed: int) -> Iterator[list[Step]]:
    """In a seeded order. None where the recordings are not beside this checkout."""
    lines = lzma.decompress(RECORDED.read_bytes()).splitlines() if RECORDED.exists() else []
    Random(seed).shuffle(lines)
    for line in lines:
        yield [
            Step(
                {item["id"]: item["text"] for item in step["input"] if "id" in item},
                [item["text"] for item in step["input"] if "id" not in item],
                step["text"],
                [Call(call["name"], call["input"], call["id"]) for call in step["calls"]],
                step["at"],
            )
            for step in json.loads(line)["steps"]
        ]


def until(steps: Iterator[Step], tokens: float) -> list[Step]:
    """The next steps, up to the one that makes this many tokens."""
    taken = []
    for step in steps:
        taken.append(step)
        if (tokens := tokens - step.tokens) <= 0:
            break
    return taken


def spoken(steps: Iterator[Step], tokens: int, more: int, agent: Agent) -> Iterator[dict]:
    """The request of that size, and up to `more` while it grows by half. A step has one call."""
    opening = until(steps, tokens)
    later = until(islice(steps, more), tokens / 2)
    called: list[Call] = []
    for number, step in enumerate(chain(opening, later), 1):
        for call in called:
            agent.recite(call, step.results[call.id])
        for text in step.typed:
            agent.say(text)
        called = step.calls
        if number >= len(opening):
            yield agent.body()
