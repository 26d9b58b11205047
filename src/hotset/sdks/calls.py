"""An exchange in an SDK's terms: arguments out, and a response, a stream or an exception back."""

import inspect
from collections import deque
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Generator,
    Iterator,
    Mapping,
)
from typing import Any, Self

from hotset.base.jsonio import Json
from hotset.errors import HotsetError
from hotset.sdks.driver import Progress, adrive, drive, events_in
from hotset.session import Exchange
from hotset.session.events import Answer, Chunk, Done, Failed, Refusal, Reply, Send, Stream
from hotset.wire import sdk, sse


def call(send: Callable[[Json], Any], request: Mapping[str, Any], exchange: Exchange) -> Any:
    """The reply as a dict, or a `ReplyStream` if the request asks for one."""
    sender = _BlockingSender(send, request, exchange)
    progress = drive(exchange, sender)
    first = next(progress)
    return ReplyStream(sender, progress) if isinstance(first, Stream) else sender.reply(first)


async def acall(
    send: Callable[[Json], Awaitable[Any]], request: Mapping[str, Any], exchange: Exchange
) -> Any:
    sender = _AsyncSender(send, request, exchange)
    progress = adrive(exchange, sender)
    if isinstance(first := await anext(progress), Stream):
        return AsyncReplyStream(sender, progress)
    await progress.aclose()
    return sender.reply(first)


def blocking(response: Any) -> Any:
    if inspect.isawaitable(response):
        if inspect.iscoroutine(response):
            response.close()
        raise HotsetError("`send` is async. Use `await window.acall(send, request)`.")
    return response


def awaitable(response: Any) -> Awaitable[Any]:
    if not inspect.isawaitable(response):
        raise HotsetError("`send` is not async. Use `window.call(send, request)`.")
    return response


class _Sender:
    """What the blocking and the async connection share."""

    def __init__(
        self, function: Callable[[Json], Any], request: Mapping[str, Any], exchange: Exchange
    ):
        self._function, self._request, self._exchange = function, request, exchange
        self._response: Any = None
        self._error: Exception | None = None
        self._reply: Json = {}

    def _sent(self, send: Send) -> Any:
        self._error = None
        return self._function(sdk.restored(send.body, self._request))

    def _refusal(self, error: Exception) -> Refusal:
        """A refusal goes to the exchange, which may have caused it. The rest are the caller's."""
        # An SDK's error has the status and the provider's words. An HTTP library's has a response.
        response = error if hasattr(error, "status_code") else getattr(error, "response", None)
        if (status := getattr(response, "status_code", None)) not in (400, 413, 422):
            raise error
        self._error = error
        return Refusal(status, _words_of(response).encode(errors="replace"))

    def _whole(self, response: Any) -> Reply:
        self._reply = sdk.plain(response)
        return Reply(self._reply)

    def _begun(self, response: Any, iterates: str) -> Stream:
        if isinstance(response, Mapping) or not hasattr(response, iterates):
            raise HotsetError(
                "The request asks for a stream, so `send` must return the events, as an SDK's "
                f"`create` does. It returned a {type(response).__name__}."
            )
        self._response = response
        return Stream()

    def reply(self, end: Progress) -> Json:
        if isinstance(end, Failed):
            raise self._error or HotsetError(f"The reply is incomplete: {end.problem}.")
        assert isinstance(end, Done)
        if not self._exchange.request.stream:
            return self._reply if end.reply is None else end.reply
        if not self._exchange.settlement:
            raise HotsetError("The provider's stream ended before the reply did.")
        return self._exchange.reply


def _words_of(response: Any) -> str:
    try:
        return str(getattr(response, "text", response))
    except RuntimeError:  # It is a stream that was never read.
        return ""


def _chunk(event: Any) -> Chunk:
    """An SDK's event as it was on the wire. None ends the stream."""
    if event is None:
        return Chunk([], last=True)
    data = sdk.plain(event)
    return Chunk([sse.Event(sse.encode(data, named="type" in data), data)])


class _BlockingSender(_Sender):
    _events: Iterator[Any]

    def send(self, send: Send) -> Answer:
        self.close()
        try:
            response = blocking(self._sent(send))
        except Exception as error:
            return self._refusal(error)
        if not self._exchange.request.stream:
            return self._whole(response)
        stream, self._events = self._begun(response, "__iter__"), iter(response)
        return stream

    def read(self) -> Chunk:
        return _chunk(next(self._events, None))

    def close(self) -> None:
        response, self._response = self._response, None
        if hasattr(response, "close"):
            response.close()


class _AsyncSender(_Sender):
    _events: AsyncIterator[Any]

    async def send(self, send: Send) -> Answer:
        await self.close()
        try:
            response = await awaitable(self._sent(send))
        except Exception as error:
            return self._refusal(error)
        if not self._exchange.request.stream:
            return self._whole(response)
        stream, self._events = self._begun(response, "__aiter__"), aiter(response)
        return stream

    async def read(self) -> Chunk:
        return _chunk(await anext(self._events, None))

    async def close(self) -> None:
        response, self._response = self._response, None
        # The SDKs' streams have the first, and async generators the second.
        if close := getattr(response, "close", None) or getattr(response, "aclose", None):
            await close()


class _Streamed:
    def __init__(self, sender: _Sender):
        self._sender = sender
        self._reply: Json | None = None
        self._waiting: deque[Json] = deque()

    @property
    def reply(self) -> Json:
        """The whole reply, to add to the history."""
        if self._reply is None:
            raise HotsetError("The reply is not whole yet: read the stream to its end first.")
        return self._reply

    def _events(self, progress: Progress) -> list[Json]:
        if isinstance(progress, Done | Failed):
            self._reply = self._sender.reply(progress)
        events = (event.data for event in sse.Decoder().feed(events_in(progress)))
        return [data for data in events if data and data.get("type") != "ping"]


class ReplyStream(_Streamed):
    """The events of one reply as dicts, live, with no recall among them."""

    def __init__(self, sender: _Sender, progress: Generator[Progress, None, None]):
        super().__init__(sender)
        self._progress = progress

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Json:
        while not self._waiting:
            self._waiting += self._events(next(self._progress))
        return self._waiting.popleft()

    def close(self) -> None:
        self._progress.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncReplyStream(_Streamed):
    """`ReplyStream` for `async for` and `async with`."""

    def __init__(self, sender: _Sender, progress: AsyncGenerator[Progress, None]):
        super().__init__(sender)
        self._progress = progress

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Json:
        while not self._waiting:
            self._waiting += self._events(await anext(self._progress))
        return self._waiting.popleft()

    async def close(self) -> None:
        await self._progress.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
