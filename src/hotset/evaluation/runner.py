"""Which trials make up an evaluation, what they would cost, and running them."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from hotset import policies, wire
from hotset.base.jsonio import Json
from hotset.base.prices import Usage, cost
from hotset.base.tokens import count_tokens
from hotset.errors import HotsetError
from hotset.evaluation import grading, tasks
from hotset.evaluation.logged import Probed
from hotset.evaluation.requests import Speller, tokens_in
from hotset.evaluation.strategies import BASELINES, SUMMARY, Send, Strategies

POSITION, PROBES, CONTROL = "position", "probes", "alone"
FILLER = " word"
DEPTHS = (0, 0.25, 0.5, 0.75, 1)
TASKS = (POSITION, *tasks.TASKS)
PROBE_STRATEGIES = (*BASELINES, "hotset")
STRATEGIES = tuple(name for name in PROBE_STRATEGIES if name != SUMMARY)


@dataclass(frozen=True)
class Trial:
    task: str
    arm: str
    """A strategy, the depth of the fact, or the control."""
    seed: int
    """Of a probe, its line."""
    strategy: str
    case: tasks.Case | Probed


@dataclass
class Outcome:
    task: str
    arm: str
    seed: int
    answer: str
    reply: str = ""
    passed: bool = False
    in_prompt: bool = False
    """The answer was in the first prompt, so no recall was needed."""
    unfinished: bool = False
    """The reply ran into the output limit, or called a tool in place of answering."""
    usages: list[Usage] = field(default_factory=list)
    """One for each request, recalls included."""
    side_usages: list[Usage] = field(default_factory=list)
    """For the grade, and for the summaries that this trial was the first to need."""
    empty_summaries: int = 0
    kind: str = ""
    """Of a probe."""
    ungraded: bool = False
    """The grader said neither right nor wrong."""


def plan(
    names: Sequence[str], chosen: Sequence[str], *, tokens: int, trials: int, seed: int
) -> list[Trial]:
    """Every arm gets the same cases. Seeds come first, so a run cut short is still balanced."""
    if unknown := set(names) - set(TASKS):
        raise HotsetError(f"There is no task {min(unknown)!r}. Choose from: {', '.join(TASKS)}.")
    _check_strategies(chosen)
    planned = []
    for number in range(seed, seed + trials):
        for name in dict.fromkeys(names):
            if name == POSITION:
                arms = [(f"{d:.0%}", "full", tasks.position(number, tokens, d)) for d in DEPTHS]
            else:
                case = tasks.TASKS[name](number, tokens)
                arms = [(strategy, strategy, case) for strategy in dict.fromkeys(chosen)]
            arms.append((CONTROL, "full", arms[0][2].alone()))
            planned += [Trial(name, arm, number, strategy, case) for arm, strategy, case in arms]
    return planned


def plan_probes(cases: Mapping[int, Probed], chosen: Sequence[str]) -> list[Trial]:
    """Probes of one step come together, so that its past is replayed once."""
    _check_strategies(chosen)
    planned = []
    for line in sorted(cases, key=lambda n: (cases[n].probe.conversation, cases[n].probe.step)):
        planned += [Trial(PROBES, name, line, name, cases[line]) for name in dict.fromkeys(chosen)]
        planned.append(Trial(PROBES, CONTROL, line, "full", cases[line].alone()))
    return planned


def _check_strategies(chosen: Sequence[str]) -> None:
    known = [*BASELINES, *policies.names()]
    if unknown := set(chosen) - set(known):
        raise HotsetError(
            f"There is no strategy {min(unknown)!r}. Choose from: {', '.join(known)}."
        )


def bill(model: str, usages: Sequence[Usage]) -> float | None:
    costs = [cost(model, usage) for usage in usages]
    return None if None in costs else sum(filter(None, costs))


@dataclass(frozen=True)
class Runner:
    speller: Speller
    budget: int

    async def estimate(self, trials: Sequence[Trial]) -> list[Usage]:
        """Each request but the recalls, with the longest reply allowed. Nothing is sent."""

        async def dry(request: Json) -> Json:
            longest = request.get("max_tokens") or request["max_completion_tokens"]
            usages.append(Usage(tokens_in(request), output=longest))
            text = FILLER * (longest * 100 // count_tokens(FILLER * 100))
            return {
                "content": [{"type": "text", "text": text}],
                "choices": [{"message": {"content": text}}],
            }

        usages: list[Usage] = []
        await self.run(trials, dry, 1, lambda outcome: None)
        return usages

    async def run(
        self, trials: Sequence[Trial], send: Send, parallel: int, done: Callable[[Outcome], None]
    ) -> None:
        """The first error stops it. What was finished by then has been given to `done`."""
        waiting = iter(trials)

        async def work() -> None:
            for trial in waiting:
                done(await self._attempt(trial, strategies, send))
                await asyncio.sleep(0)  # A local model never yields, and Ctrl-C needs it to.

        with closing(Strategies(self.budget)) as strategies:
            try:
                async with asyncio.TaskGroup() as group:
                    for _ in range(parallel):
                        group.create_task(work())
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None

    async def _attempt(self, trial: Trial, strategies: Strategies, send: Send) -> Outcome:
        case = trial.case
        speller = case.speller(self.speller) if isinstance(case, Probed) else self.speller
        outcome = Outcome(trial.task, trial.arm, trial.seed, case.answer)

        async def metered(request: Json, into: list[Usage]) -> Json:
            reply = await send(request)
            into.append(
                wire.FORMATS[speller.api].usage(reply)
                or Usage(tokens_in(request), output=count_tokens(speller.said_in(reply)[0]))
            )
            return reply

        async def answering(request: Json) -> Json:
            if not outcome.usages:
                outcome.in_prompt = _shows_answer(request, case)
            reply = await metered(request, outcome.usages)
            outcome.reply, outcome.unfinished = speller.said_in(reply)
            return reply

        async def summarising(request: Json) -> Json:
            reply = await metered(request, outcome.side_usages)
            outcome.empty_summaries += not speller.said_in(reply)[0].strip()
            return reply

        await strategies.ask(trial.strategy, case.turns, speller, answering, summarising)
        if not isinstance(case, Probed):
            outcome.passed = case.passed_by(outcome.reply)
            return outcome
        outcome.kind = case.probe.kind
        if outcome.reply.strip():
            request = grading.request(case.probe, outcome.reply, speller)
            grade, _ = speller.said_in(await metered(request, outcome.side_usages))
            verdict = grading.verdict(grade)
            outcome.passed, outcome.ungraded = bool(verdict), verdict is None
        return outcome


def _shows_answer(request: Json, case: tasks.Case | Probed) -> bool:
    if isinstance(case, Probed):
        return case.probe.is_answerable_from(request)
    return case.answer in str(request["messages"])
