"""Blocking work: done at once if it is light, and otherwise off the event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

T = TypeVar("T")


class Worker(Protocol):
    def __call__(
        self, work: Callable[[], T], *, slow: bool = False, vital: bool = False
    ) -> Awaitable[T]:
        """What is `vital` is done even if the client hangs up."""
        ...


class Threads:
    def __init__(self) -> None:
        self._busy = 0

    async def run(
        self, threaded: bool, work: Callable[[], T], *, slow: bool = False, vital: bool = False
    ) -> T:
        """A `Worker`, once it is told whether all of a request's work is `threaded`."""
        # A thread may be holding the store, and to wait for it here would stop every stream.
        if not (threaded or slow or self._busy):
            return work()
        job = self._counted(work) if threaded or slow else asyncio.to_thread(work)
        return await (asyncio.shield(job) if vital else job)

    async def _counted(self, work: Callable[[], T]) -> T:
        self._busy += 1
        try:
            return await asyncio.to_thread(work)
        finally:
            self._busy -= 1
