"""Seeded tasks: a scripted stretch of an agent's work, then a question with one right answer."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from hotset.base.tokens import count_tokens

SYSTEM = "You help run a company's services. Answer from the tool results: tools cannot be rerun."
LEAST_ROUNDS = 9
ROUND_TOKENS = 1500

# fmt: off
SERVICES = (
    "billing", "search", "mailer", "gateway", "catalog", "payments", "reports", "storage",
    "accounts", "shipping", "reviews", "pricing",
)
# fmt: on
NOISE = (
    "INFO the {service} worker finished a batch of {n} jobs",
    "DEBUG health check passed after {n} ms",
    "INFO rotated the log file and removed {n} old entries",
    "WARN a slow request to {service} took {n} ms",
    "DEBUG the connection pool has {n} idle connections",
    "INFO the cache was refreshed with {n} new items",
)


@dataclass(frozen=True)
class Said:
    role: str
    text: str


@dataclass(frozen=True)
class Round:
    """A command that the agent ran, and its output."""

    command: str
    output: str


@dataclass(frozen=True)
class RuledOut:
    """The answer before this is scrubbed, and a note is left in its place."""

    note: str


@dataclass(frozen=True)
class Called:
    name: str
    arguments: str
    """A JSON object."""
    output: str


@dataclass(frozen=True)
class Step:
    """A reply from a log, with the calls that it made."""

    text: str
    calls: tuple[Called, ...]


Scripted = Said | Round | RuledOut | Step


@dataclass(frozen=True)
class Case:
    turns: tuple[Scripted, ...]
    answer: str
    decoys: frozenset[str]

    def passed_by(self, reply: str) -> bool:
        """Listing every candidate is not an answer."""
        numbers = {n.replace(",", "") for n in re.findall(r"\d+(?:,\d{3})*", reply)}
        return self.answer in numbers and not numbers & self.decoys

    def alone(self) -> "Case":
        """The control: the same words, and of the rounds only the one that holds the answer."""
        turns = (t for t in self.turns if not isinstance(t, Round) or self.answer in t.output)
        return Case(tuple(turns), self.answer, self.decoys)


class _Scene:
    def __init__(self, seed: str, tokens: int) -> None:
        self.chance = random.Random(seed)
        self.count = max(LEAST_ROUNDS, tokens // ROUND_TOKENS)
        self.size = tokens // self.count
        self.services = self.chance.sample(SERVICES, len(SERVICES))
        self.ports = [str(port) for port in self.chance.sample(range(10_000, 65_000), 5)]

    def rounds(self, facts: dict[int, str]) -> list[Scripted]:
        """Facts are planted by the number of their round, and nothing marks them out."""
        return [self._round(number, facts.get(number)) for number in range(self.count)]

    def _round(self, number: int, fact: str | None) -> Round:
        lines = [fact] if fact else []
        room = self.size - sum(map(count_tokens, lines))
        while room > 0:
            service, n = self.chance.choice(SERVICES), self.chance.randrange(2, 999)
            line = self.chance.choice(NOISE).format(service=service, n=n)
            lines.insert(self.chance.randint(0, len(lines)), line)
            room -= count_tokens(line) + 1
        return Round(f"logs --host node{number + 1}", "\n".join(lines))

    def fact(self, service: int, port: int) -> str:
        return f"INFO the {self.services[service]} service listens on port {self.ports[port]}"

    def question(self) -> Said:
        text = f"Which port does the {self.services[0]} service listen on? Give the number only."
        return Said("user", text)

    def case(self, *turns: Scripted) -> Case:
        return Case(turns, self.ports[0], frozenset(self.ports[1:]))


_OPENING = Said("user", "Look through the logs of every host.")
_DONE = Said("assistant", "I have read the logs.")


def position(seed: int, tokens: int, depth: float) -> Case:
    """The wanted fact lies `depth` of the way through, and two like it lie elsewhere."""
    scene = _Scene(f"position {seed}", tokens)
    at = round(depth * (scene.count - 1))
    others = [n for n in scene.chance.sample(range(scene.count), 3) if n != at]
    facts = {at: scene.fact(0, 0), others[0]: scene.fact(1, 1), others[1]: scene.fact(2, 2)}
    return scene.case(_OPENING, *scene.rounds(facts), _DONE, scene.question())


def sleeper(seed: int, tokens: int) -> Case:
    """A fact from the first third that nothing touches until the question."""
    scene = _Scene(f"sleeper {seed}", tokens)
    third = scene.count // 3
    facts = {scene.chance.randrange(third): scene.fact(0, 0), 2 * third: scene.fact(1, 1)}
    return scene.case(_OPENING, *scene.rounds(facts), _DONE, scene.question())


def shift(seed: int, tokens: int) -> Case:
    """The user drops one task for another, and the old task's answer is still lying about."""
    scene = _Scene(f"shift {seed}", tokens)
    turn = scene.count * 2 // 3
    wanted = scene.chance.randrange(turn, scene.count)
    rounds = scene.rounds({1: scene.fact(0, 1), wanted: scene.fact(0, 0)})
    return scene.case(
        Said("user", "Look through the logs of the staging hosts."),
        *rounds[:turn],
        _DONE,
        Said("user", "Forget staging. From now on we work on production: look through its logs."),
        *rounds[turn:],
        _DONE,
        scene.question(),
    )


def retry(seed: int, tokens: int, *, scrubbed: bool = False) -> Case:
    """Two wrong answers have failed their check. Scrubbing takes them out and leaves a note."""
    scene = _Scene(f"retry {seed}", tokens)
    facts = {0: scene.fact(1, 1), 1: scene.fact(2, 2), scene.count - 1: scene.fact(0, 0)}
    turns = [_OPENING, *scene.rounds(facts), _DONE, scene.question()]
    for wrong in (1, 2):
        verdict = f"The check failed for the port of the {scene.services[wrong]} service."
        turns += [
            Said(
                "assistant",
                f"The {scene.services[0]} service listens on port {scene.ports[wrong]}.",
            ),
            RuledOut(verdict) if scrubbed else Said("user", f"{verdict} Try again."),
        ]
    return scene.case(*turns)


TASKS: dict[str, Callable[[int, int], Case]] = {
    "sleeper": sleeper,
    "shift": shift,
    "retry": retry,
    "retry-scrubbed": partial(retry, scrubbed=True),
}
