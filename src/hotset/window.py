"""The engine as a library, for those who own their loop."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hotset import wire
from hotset.core.blocks import Kind
from hotset.core.history import Voice
from hotset.core.jsonio import Json
from hotset.core.policy import Policy
from hotset.core.prices import Usage
from hotset.core.records import Cause, State
from hotset.core.tools import RECALL_TOOL
from hotset.errors import BadRequest, HotsetError, StoreError
from hotset.manager import Caller, Manager, Turn
from hotset.manager.books import Books
from hotset.settings import Settings, checked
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
            from hotset.manager.remembering import Remembering
            from hotset.memory.tiers import DEFAULT_POLICY

            self.manager.remembering = Remembering(memory, tiers or DEFAULT_POLICY)
        self._format = wire.FORMATS[format] if format else None
        self._caller = Caller(conversation and storable(conversation))
        self._turn: Turn | None = None
        kept = (settings.retention_days, settings.retention_mb)
        self._retention, self._swept = (1, 64) if store == IN_MEMORY else kept, clock()

    @property
    def conversation(self) -> str | None:
        return self._caller.session

    def pack(self, request: Mapping[str, Any]) -> Json:
        """A Messages, Chat Completions or Responses request in; a new one of that format out."""
        turn = self._turn = self.begin(request)
        if turn is None:
            return sdk.restored(sdk.encoded(request), request)
        Books(self.manager, turn.placed, turn.views).save()
        return sdk.restored(turn.body(), request)

    def begin(self, request: Mapping[str, Any]) -> Turn | None:
        """The turn behind `pack`, for many requests at once. None if it must go out untouched."""
        if not isinstance(request, Mapping):
            raise BadRequest("a request must be a dict")
        wire.refuse_unknown(request)
        format = self._format or wire.detect(request)
        parsed = self.manager.reader.read(sdk.encoded(request), format)
        if format.out_of_reach(parsed):
            return None
        steps = parsed.history.steps
        return self.plan(parsed, offer=format.has_tools(parsed) or any(s.results for s in steps))

    def plan(self, parsed: Request, *, offer: bool, caller: Caller | None = None) -> Turn:
        """For an adapter that has read the request itself, and knows who sent it."""
        self._sweep()
        caller = caller or self._caller
        return Turn(self.manager, parsed, caller, offer=offer)

    def recall(self, arguments: Mapping[str, Any] | str | None = None, **named: Any) -> str:
        """The result for a `hotset_recall` call, from its arguments as a dict or as JSON."""
        given = decoded_arguments(arguments)
        if isinstance(given, str):
            given = {"ref": given}
        return self._last().recall({**(given or {}), **named}, alone=True).text

    def answer(self, response: Any) -> list[Json]:
        """Messages with the results of the response's recall calls; none if it made none."""
        if (turn := self._turn) is None:
            return []
        said = turn.said_in(sdk.plain(response))
        calls = [b for m in said for b in m.blocks if b.kind is Kind.CALL and b.name == RECALL_TOOL]
        answers = [(call, turn.recall(call.arguments)) for call in calls]
        return [message.data for message in turn.format.results(answers)] if answers else []

    def check(self, response: Any) -> dict[str, str]:
        """The calls in the response that must not run, by id, each with the result to give it.

        Such a call would write hotset's shortened copy of a text over the real one.
        """
        if (turn := self._turn) is None:
            return {}
        said = turn.said_in(sdk.plain(response))
        calls = [b for m in said for b in m.blocks if b.kind is Kind.CALL and b.name != RECALL_TOOL]
        return {calls[at].call_id: answer.text for at, answer in turn.answers_to(calls).items()}

    def observe(self, response: Any) -> None:
        """Feed back a response, or its usage alone, to correct estimates and fill the ledger."""
        if self._turn is not None:
            reply = sdk.plain(response)
            self._turn.observe(reply if "usage" in reply else {"usage": reply})
            self._turn.books().save()

    def call(self, send: Callable[[Json], Any], request: Mapping[str, Any]) -> Json:
        """Pack, send and answer recalls, as the proxy does. The response has no recall in it."""
        if (turn := self._unstreamed(request)) is None:
            return sdk.plain(send(sdk.restored(sdk.encoded(request), request)))
        while True:
            try:
                if not turn.take(sdk.plain(send(sdk.restored(turn.body(), request)))):
                    break
            except Exception as error:
                if not _recovers(turn, error):
                    raise
        return _finished(turn)

    async def acall(
        self, send: Callable[[Json], Awaitable[Any]], request: Mapping[str, Any]
    ) -> Json:
        """`call` for an async client."""
        if (turn := self._unstreamed(request)) is None:
            return sdk.plain(await send(sdk.restored(sdk.encoded(request), request)))
        while True:
            try:
                if not turn.take(sdk.plain(await send(sdk.restored(turn.body(), request)))):
                    break
            except Exception as error:
                if not _recovers(turn, error):
                    raise
        return _finished(turn)

    def _unstreamed(self, request: Mapping[str, Any]) -> Turn | None:
        if isinstance(request, Mapping) and request.get("stream") is True:
            raise BadRequest("call and acall need whole replies. To stream, use pack and answer.")
        self._turn = self.begin(request)
        return self._turn

    @property
    def report(self) -> Report:
        turn = self._last()
        record = turn.placed.layout.record
        blocks = [
            BlockReport(
                *(piece.ref, piece.step, piece.voice, piece.block.call_id, piece.action.label),
                round(piece.tokens * record.ratio),
                view.state_of(piece),
                edit.why if (edit := view.edit_of(piece)) else "",
            )
            for view in turn.views
            for piece in view.step.pieces
        ]
        return Report(
            tokens=round(record.size * record.ratio),
            original_tokens=round(record.original * record.ratio),
            budget=record.budget,
            expected_usage=Books(self.manager, turn.placed, turn.views).expected(),
            rewrite=record.cause,
            thinking_dropped=record.shed,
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

    def _last(self) -> Turn:
        if self._turn is None:
            raise HotsetError("No request has been packed yet: call pack first.")
        return self._turn


def _recovers(turn: Turn, error: Exception) -> bool:
    """Whether there is another body to try. If not, the rounds that did finish are charged."""
    refused = getattr(error, "status_code", None) == 400
    if refused and turn.recover(str(error).encode(errors="replace")):
        return True
    if turn.replies:
        turn.abandoned().save()
    return False


def _finished(turn: Turn) -> Json:
    turn.books().save()
    return turn.format.as_declared(turn.merged() or turn.replies[-1])
