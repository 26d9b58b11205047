"""Drives an exchange over a connection to the provider, blocking or async."""

import asyncio
from collections.abc import AsyncGenerator, Generator
from typing import Protocol

from hotset.session import Exchange
from hotset.session.events import (
    Answer,
    Chunk,
    Data,
    Done,
    Event,
    Failed,
    Job,
    NeedData,
    Send,
    Stream,
)

Progress = Stream | Data | Done | Failed


class Connection(Protocol):
    def send(self, send: Send) -> Answer: ...

    def read(self) -> Chunk: ...

    def close(self) -> None:
        """Hangs up on the last response, which stops the provider generating."""


class AsyncConnection(Protocol):
    async def send(self, send: Send) -> Answer: ...

    async def read(self) -> Chunk: ...

    async def close(self) -> None: ...


def drive(exchange: Exchange, connection: Connection) -> Generator[Progress, None, None]:
    """Yields `Stream` as each streamed round begins, the client's data, and last the end.

    The exchange is saved before its end is yielded, or when the generator is closed.
    """
    try:
        while not isinstance(event := exchange.next_io(), Done | Failed):
            if isinstance(event, Send):
                exchange.receive(answer := connection.send(event))
                if isinstance(answer, Stream):
                    yield answer
            elif isinstance(event, NeedData):
                exchange.receive(connection.read())
            elif isinstance(event, Data):
                yield event
    finally:
        exchange.close()
        connection.close()
    yield event


async def adrive(exchange: Exchange, connection: AsyncConnection) -> AsyncGenerator[Progress, None]:
    """`drive` for an async connection."""
    try:
        while not isinstance(event := await _next_io(exchange), Done | Failed):
            if isinstance(event, Send):
                exchange.receive(answer := await connection.send(event))
                if isinstance(answer, Stream):
                    yield answer
            elif isinstance(event, NeedData):
                exchange.receive(await connection.read())
            elif isinstance(event, Data):
                yield event
    finally:
        exchange.close()
        await connection.close()
    yield event


async def _next_io(exchange: Exchange) -> Event:
    """A search may take seconds, in which the caller's other tasks must go on."""
    while isinstance(event := exchange.next_event(), Job):
        if event.slow and _is_asyncio():
            await asyncio.to_thread(event.run)
        else:
            event.run()
    return event


def _is_asyncio() -> bool:
    """The SDKs run under Trio too."""
    try:
        return asyncio.current_task() is not None
    except RuntimeError:
        return False


def events_in(progress: Progress) -> bytes:
    """What the client's stream gets of it."""
    if isinstance(progress, Stream):
        return b""
    return progress.events if isinstance(progress, Data) else progress.ending or b""
