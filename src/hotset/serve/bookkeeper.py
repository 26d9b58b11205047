"""Saves the books of replies that end together in one transaction."""

import asyncio
from functools import partial

from hotset.manager.books import Books
from hotset.manager.journal import Journal
from hotset.serve.monitor import Monitor
from hotset.serve.working import Worker
from hotset.store.batch import Batch

TURNS = 3
"""Of the event loop, for replies that have arrived to catch up. Fewer make smaller batches."""


class Bookkeeper:
    """For one tenant's light requests, whose books are made on the event loop."""

    def __init__(self, journal: Journal, monitor: Monitor):
        self._journal, self._monitor = journal, monitor
        self._batch = Batch()

    async def save(self, books: Books, work: Worker) -> None:
        """It is done even if the client hangs up."""
        if self._monitor.active < 2:
            return await work(books.save, shielded=True)
        books.post(batch := self._batch)
        try:
            for _ in range(TURNS):
                await asyncio.sleep(0)
        finally:
            if batch is self._batch:
                self._batch = Batch()
                await work(partial(self._journal.commit, batch), shielded=True)
