"""The engine as a library, for those who own their loop."""

import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hotset import wire
from hotset.base.jsonio import Json
from hotset.base.prices import Usage
from hotset.base.settings import Settings, checked
from hotset.core.conversation.blocks import Block, Kind, blocks_in
from hotset.core.conversation.history import Voice
from hotset.core.conversation.tools import RECALL_TOOL
from hotset.core.policy import Policy
from hotset.core.prompt.decisions import Cause, State
from hotset.errors import BadRequest, HotsetError, StoreError
from hotset.session import Caller, Exchange, Manager
from hotset.session.events import Done, Failed, Refusal, Reply, Send
from hotset.store import IN_MEMORY, open_store, upkeep
from hotset.store.retention import sweeping
from hotset.store.sql import storable
from hotset.store.totals import totals
from hotset.wire import sdk
from hotset.wire.base import Request, decoded_arguments

if TYPE_CHECKING:
    from hotset.memory import Memory
    from hotset.memory.tiers import TierPolicy

SWEEP_SECONDS = 3600


@dataclass(frozen=True)
class BlockReport:
    ref: str
    step: int
    voice: Voice
    call_id: str
    label: str
    tokens: int
    """Of the original."""
    state: State
    why: str


@dataclass(frozen=True)
class Report:
    """The last packed request. Sizes are estimates of the provider's tokens."""

    tokens: int
    original_tokens: int
    budget: int
    expected_usage: Usage
    rewrite: Cause | None
    thinking_dropped: int
    warnings: Sequence[str]
    blocks: Sequence[BlockReport]


class Window:
    """Holds requests under a token budget. Keep your whole history, and pack it before each call.

    A window serves one request at a time: `recall` and `observe` refer to the last one packed.
    """

    def __init__(
        self,
        budget: int | None = None,
        *,
        policy: str | Policy = "hotset",
        pin_tools: Sequence[str] = (),
        pin_paths: Sequence[str] = (),
        keep_thinking: bool = False,
        format: str | None = None,
        store: str | Path = IN_MEMORY,
        conversation: str | None = None,
        memory: "Memory | None" = None,
        tiers: "TierPolicy | None" = None,
        clock: Callable[[], float] = lambda: time.time(),
    ):
        if format is not None and format not in wire.FORMATS:
            raise HotsetError(f"format must be one of {', '.join(wire.FORMATS)}.")
        values = {"budget": budget, "pin_tools": pin_tools, "pin_paths": pin_paths}
        values |= {"policy": policy} if isinstance(policy, str) else {}
        settings = Settings(keep_thinking=keep_thinking, **checked(values, "{name}"))
        ranking = None if isinstance(policy, str) else policy
        self.manager = Manager(settings, open_store(store), clock, ranking)
        if memory is not None:
            from hotset.memory.tiers import DEFAULT_POLICY
            from hotset.session.remembering import Remembering

            self.manager.remembering = Remembering(memory, tiers or DEFAULT_POLICY)
        self._format = wire.FORMATS[format] if format else None
        self._caller = Caller(conversation and storable(conversation))
        self._exchange: Exchange | None = None
        kept = (settings.retention_days, settings.retention_mb)
        self._retention, self._swept = (1, 64) if store == IN_MEMORY else kept, clock()

    @property
    def conversation(self) -> str | None:
        return self._caller.session

    def pack(self, request: Mapping[str, Any]) -> Json:
        """A Messages, Chat Completions or Responses request in; a new one of that format out."""
        exchange = self._exchange = self.begin(request)
        if exchange is None:
            return sdk.restored(sdk.encoded(request), request)
        exchange.archive()
        return sdk.restored(exchange.body(), request)

    def begin(self, request: Mapping[str, Any]) -> Exchange | None:
        """The exchange behind `pack`. None if the request must go out untouched."""
        if not isinstance(request, Mapping):
            raise BadRequest("a request must be a dict")
        wire.refuse_unknown(request)
        format = self._format or wire.detect(request)
        parsed = self.manager.reader.read(sdk.encoded(request), format)
        if format.out_of_reach(parsed):
            return None
        steps = parsed.history.steps
        return self.plan(parsed, offer=format.has_tools(parsed) or any(s.results for s in steps))

    def plan(self, parsed: Request, *, offer: bool, caller: Caller | None = None) -> Exchange:
        """For an adapter that has read the request itself, and knows who sent it."""
        self._sweep()
        caller = caller or self._caller
        return Exchange(self.manager, parsed, caller, offer=offer).plan()

    def recall(self, arguments: Mapping[str, Any] | str | None = None, **named: Any) -> str:
        """The result for a `hotset_recall` call, from its arguments as a dict or as JSON."""
        given = decoded_arguments(arguments)
        if isinstance(given, str):
            given = {"ref": given}
        return self._last().recall({**(given or {}), **named}, alone=True).text

    def answer(self, response: Any) -> list[Json]:
        """Messages with the results of the response's recall calls; none if it made none."""
        if (exchange := self._exchange) is None:
            return []
        calls = [call for call in _calls_in(exchange, response) if call.name == RECALL_TOOL]
        answers = [(call, exchange.recall(call.arguments)) for call in calls]
        return [message.data for message in exchange.format.results(answers)] if answers else []

    def check(self, response: Any) -> dict[str, str]:
        """The calls in the response that must not run, by id, each with the result to give it.

        Such a call would write hotset's shortened copy of a text over the real one.
        """
        if (exchange := self._exchange) is None:
            return {}
        calls = _calls_in(exchange, response)
        return {calls[at].call_id: answer.text for at, answer in exchange.refusals(calls).items()}

    def observe(self, response: Any) -> None:
        """Feed back a response, or its usage alone, to correct estimates and fill the ledger."""
        if self._exchange is not None:
            reply = sdk.plain(response)
            self._exchange.observe(reply if "usage" in reply else {"usage": reply})
            self._exchange.close()

    def call(self, send: Callable[[Json], Any], request: Mapping[str, Any]) -> Json:
        """Pack, send and answer recalls, as the proxy does. The response has no recall in it."""
        with closing(self._calling(request)) as call:
            while (body := call.next_body()) is not None:
                with call.sending():
                    call.receive(send(body))
            return call.reply

    async def acall(
        self, send: Callable[[Json], Awaitable[Any]], request: Mapping[str, Any]
    ) -> Json:
        """`call` for an async client."""
        with closing(self._calling(request)) as call:
            while (body := call.next_body()) is not None:
                with call.sending():
                    call.receive(await send(body))
            return call.reply

    def _calling(self, request: Mapping[str, Any]) -> "_Call":
        if isinstance(request, Mapping) and request.get("stream") is True:
            raise BadRequest("call and acall need whole replies. To stream, use pack and answer.")
        self._exchange = self.begin(request)
        return _Call(self._exchange, request)

    @property
    def report(self) -> Report:
        exchange = self._last()
        record = exchange.record
        blocks = [
            BlockReport(
                *(piece.ref, piece.step, piece.voice, piece.block.call_id, piece.action.label),
                round(piece.tokens * record.ratio),
                view.state_of(piece),
                edit.why if (edit := view.edit_of(piece)) else "",
            )
            for view in exchange.views
            for piece in view.step.pieces
        ]
        return Report(
            tokens=round(record.size * record.ratio),
            original_tokens=round(record.original * record.ratio),
            budget=record.budget,
            expected_usage=exchange.expected_usage,
            rewrite=record.cause,
            thinking_dropped=record.thinking_dropped,
            warnings=record.warnings,
            blocks=blocks,
        )

    def stats(self) -> Json:
        """The ledger of this window's store, as `hotset stats --json` gives it."""
        return totals(self.manager.store)

    def close(self) -> None:
        """With a memory, the conversation leaves its summary there."""
        self.manager.close()

    def _sweep(self) -> None:
        """A window that lives as long as a server must not grow with it."""
        manager, now = self.manager, self.manager.clock()
        if now - self._swept > SWEEP_SECONDS:
            self._swept = now
            manager.journal.attempt(lambda: list(sweeping(manager.store, now, *self._retention)))
            # Other requests may be using the store. Then the next sweep tries again.
            with suppress(StoreError):
                upkeep.rewrite_if_owed(manager.store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _last(self) -> Exchange:
        if self._exchange is None:
            raise HotsetError("No request has been packed yet: call pack first.")
        return self._exchange


class _Call:
    """An exchange in an SDK's terms: arguments out, and a response or an exception back.

    With no exchange, the request goes out once as it came.
    """

    def __init__(self, exchange: Exchange | None, request: Mapping[str, Any]):
        self._exchange, self._request = exchange, request
        self._error: Exception | None = None
        self._answered = False
        self.reply: Json = {}

    def next_body(self) -> Json | None:
        """The arguments to send next. None once `reply` is final."""
        if not self._exchange:
            return (
                None if self._answered else sdk.restored(sdk.encoded(self._request), self._request)
            )
        event = self._exchange.next_io()
        if isinstance(event, Send):
            return sdk.restored(event.body, self._request)
        if isinstance(event, Failed) and self._error:
            raise self._error
        if isinstance(event, Done) and event.reply is not None:
            self.reply = event.reply
        return None

    def receive(self, response: Any) -> None:
        self.reply, self._answered = sdk.plain(response), True
        if self._exchange:
            self._exchange.receive(Reply(self.reply))

    @contextmanager
    def sending(self) -> Iterator[None]:
        """A 400 within it goes to the exchange, which may have caused it."""
        try:
            yield
        except Exception as error:
            if not self._exchange or getattr(error, "status_code", None) != 400:
                raise
            self._error = error
            self._exchange.receive(Refusal(400, str(error).encode(errors="replace")))

    def close(self) -> None:
        if self._exchange:
            self._exchange.close()


def _calls_in(exchange: Exchange, response: Any) -> list[Block]:
    return blocks_in(exchange.format.said_in(sdk.plain(response), exchange.request), Kind.CALL)
