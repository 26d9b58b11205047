"""Saves the books of replies that end together in one transaction."""

import asyncio
from collections.abc import Sequence
from functools import partial

from hotset.manager.books import Books
from hotset.serve.monitor import Monitor
from hotset.serve.working import Worker
from hotset.store.batch import Batch

TURNS = 3
"""Of the event loop: a reply that has arrived takes that many to reach its own books."""


class Bookkeeper:
    def __init__(self, monitor: Monitor):
        self._monitor = monitor
        self._batch, self._due = Batch(), list[Books]()

    async def save(self, books: Books, work: Worker) -> None:
        """It is done even if the client hangs up."""
        # Only a request that decided nothing is sure to have little to write.
        if self._monitor.active < 2 or not books.placed.layout.pending:
            return await work(books.save, shielded=True)
        batch, due = self._batch, self._due
        books.post(batch)
        due.append(books)
        try:
            for _ in range(TURNS):
                await asyncio.sleep(0)
        finally:
            if batch is self._batch:
                self._batch, self._due = Batch(), []
                await work(partial(_commit, batch, due), shielded=True)


def _commit(batch: Batch, due: Sequence[Books]) -> None:
    committed = due[0].manager.journal.commit(batch)
    for books in due:
        books.posted(committed)
