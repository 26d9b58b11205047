"""Ways to fit a task into a budget. None of them sees the question before its turn comes."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from hotset.core.jsonio import Json
from hotset.evaluation.requests import Speller, tokens_in
from hotset.evaluation.tasks import Round, Said, Turn
from hotset.window import Window

Send = Callable[[Json], Awaitable[Json]]

MASK = "[older output omitted]"


def _whole(turns: Sequence[Turn]) -> Iterator[Sequence[Turn]]:
    yield turns


def _sliding(turns: Sequence[Turn]) -> Iterator[Sequence[Turn]]:
    """The oldest turns go, all but the opening message and the question."""
    asked = max(n for n, turn in enumerate(turns) if isinstance(turn, Round)) + 1
    for start in range(1, asked + 1):
        yield [turns[0], *turns[start:]]


def _masking(turns: Sequence[Turn]) -> Iterator[Sequence[Turn]]:
    """The oldest outputs go, and their calls stay (arXiv 2508.21433)."""
    for kept in range(len(turns)):
        old = [replace(t, output=MASK) if isinstance(t, Round) else t for t in turns[:kept]]
        yield [*old, *turns[kept:]]


BASELINES = {"full": _whole, "window": _sliding, "mask": _masking}
"""Each gives ever shorter histories. As in the agents that use them, nothing can be recalled."""


async def ask(
    strategy: str, turns: Sequence[Turn], budget: int, speller: Speller, send: Send
) -> Json:
    """Any strategy but a baseline is the engine, with the policy of that name."""
    if strategy in BASELINES:
        for shorter in BASELINES[strategy](turns):
            if tokens_in(request := speller.request(shorter)) <= budget:
                break
        return await send(request)
    with closing(Window(budget, policy=strategy, format=speller.api, clock=lambda: 0)) as window:
        # The engine decides step by step, as it would have while the agent worked.
        for upto, turn in enumerate(turns[:-1], 1):
            if not (isinstance(turn, Said) and turn.role == "assistant"):
                window.pack(speller.request(turns[:upto]))
        return await window.acall(send, speller.request(turns))
