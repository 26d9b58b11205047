"""Ways to fit a task into a budget. None of them sees the question before its turn comes."""

from bisect import bisect
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from dataclasses import replace

from hotset.base.jsonio import Json
from hotset.evaluation.requests import Speller, tokens_in
from hotset.evaluation.tasks import Round, Said, Scripted
from hotset.window import Window

Send = Callable[[Json], Awaitable[Json]]

MASK = "[older output omitted]"


def _sliding(turns: Sequence[Scripted], oldest: int) -> Sequence[Scripted]:
    """The oldest turns go, all but the opening message and the question."""
    asked = max(n for n, turn in enumerate(turns) if isinstance(turn, Round)) + 1
    return [turns[0], *turns[min(oldest + 1, asked) :]]


def _masking(turns: Sequence[Scripted], oldest: int) -> Sequence[Scripted]:
    """The oldest outputs go, and their calls stay (arXiv 2508.21433)."""
    old = [replace(t, output=MASK) if isinstance(t, Round) else t for t in turns[:oldest]]
    return [*old, *turns[oldest:]]


_SHORTENERS = {"window": _sliding, "mask": _masking}
"""Each shortens so many of the oldest turns."""
BASELINES = ("full", *_SHORTENERS)
"""As in the agents that use them, nothing can be recalled."""


async def ask(
    strategy: str, turns: Sequence[Scripted], budget: int, speller: Speller, send: Send
) -> Json:
    """Any strategy but a baseline is the engine, with the policy of that name."""
    if strategy == "full":
        return await send(speller.request(turns))
    if strategy in _SHORTENERS:

        def shortened(oldest: int) -> Json:
            return speller.request(_SHORTENERS[strategy](turns, oldest))

        least = bisect(
            range(len(turns) - 1), False, key=lambda n: tokens_in(shortened(n)) <= budget
        )
        return await send(shortened(least))
    with closing(Window(budget, policy=strategy, format=speller.api, clock=lambda: 0)) as window:
        # The engine decides step by step, as it would have while the agent worked.
        for upto, turn in enumerate(turns[:-1], 1):
            if not (isinstance(turn, Said) and turn.role == "assistant"):
                window.pack(speller.request(turns[:upto]))
        reply: Json = await window.acall(send, speller.request(turns))
        return reply
