"""Which trials make up an evaluation, what they would cost, and running them."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hotset import policies, wire
from hotset.base.jsonio import Json
from hotset.base.prices import Usage, cost
from hotset.base.tokens import count_tokens
from hotset.core.conversation.blocks import Kind
from hotset.errors import HotsetError
from hotset.evaluation import strategies, tasks
from hotset.evaluation.requests import Speller, tokens_in
from hotset.evaluation.strategies import BASELINES, Send

POSITION, CONTROL = "position", "alone"
DEPTHS = (0, 0.25, 0.5, 0.75, 1)
TASKS = (POSITION, *tasks.TASKS)
STRATEGIES = (*BASELINES, "hotset")


@dataclass(frozen=True)
class Trial:
    task: str
    arm: str
    """A strategy, the depth of the fact, or the control."""
    seed: int
    strategy: str
    case: tasks.Case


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


def plan(
    names: Sequence[str], chosen: Sequence[str], *, tokens: int, trials: int, seed: int
) -> list[Trial]:
    """Every arm gets the same cases. Seeds come first, so a run cut short is still balanced."""
    if unknown := set(names) - set(TASKS):
        raise HotsetError(f"There is no task {min(unknown)!r}. Choose from: {', '.join(TASKS)}.")
    known = [*BASELINES, *policies.names()]
    if unknown := set(chosen) - set(known):
        raise HotsetError(
            f"There is no strategy {min(unknown)!r}. Choose from: {', '.join(known)}."
        )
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


def bill(model: str, usages: Sequence[Usage]) -> float | None:
    costs = [cost(model, usage) for usage in usages]
    return None if None in costs else sum(filter(None, costs))


@dataclass(frozen=True)
class Runner:
    speller: Speller
    budget: int

    async def estimate(self, trials: Sequence[Trial]) -> list[Usage]:
        """Each trial's real first request, with the longest reply allowed. Nothing is sent."""

        async def dry(request: Json) -> Json:
            usages.append(Usage(tokens_in(request), output=self.speller.max_output))
            return {"content": [], "choices": [{"message": {}}]}

        usages: list[Usage] = []
        for trial in trials:
            await asyncio.sleep(0)
            await strategies.ask(trial.strategy, trial.case.turns, self.budget, self.speller, dry)
        return usages

    async def run(
        self, trials: Sequence[Trial], send: Send, parallel: int, done: Callable[[Outcome], None]
    ) -> None:
        """The first error stops it. What was finished by then has been given to `done`."""
        waiting = iter(trials)

        async def work() -> None:
            for trial in waiting:
                done(await self._attempt(trial, send))
                await asyncio.sleep(0)  # A local model never yields, and Ctrl-C needs it to.

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(parallel):
                    group.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _attempt(self, trial: Trial, send: Send) -> Outcome:
        case, format = trial.case, wire.FORMATS[self.speller.api]
        outcome = Outcome(trial.task, trial.arm, trial.seed, case.answer)

        async def metered(request: Json) -> Json:
            if not outcome.usages:
                outcome.in_prompt = case.answer in str(request["messages"])
            reply = await send(request)
            said = reply if self.speller.api == "messages" else reply["choices"][0]["message"]
            blocks = format.parse({"role": "assistant"} | said).blocks
            outcome.reply = "".join(block.text for block in blocks if block.kind is Kind.TEXT)
            outcome.unfinished = format.was_cut(reply) or any(b.kind is Kind.CALL for b in blocks)
            guess = Usage(tokens_in(request), output=count_tokens(outcome.reply))
            outcome.usages.append(format.usage(reply) or guess)
            return reply

        await strategies.ask(trial.strategy, case.turns, self.budget, self.speller, metered)
        outcome.passed = case.passed_by(outcome.reply)
        return outcome
