"""The engine as a library, for those who own their loop."""

import inspect
import json
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from msgspec.structs import replace

from hotset import wire
from hotset.base.credentials import keys_in
from hotset.base.jsonio import Json
from hotset.base.prices import Usage
from hotset.base.settings import Settings, checked
from hotset.core.conversation.blocks import Answer, Block, Kind, blocks_in
from hotset.core.conversation.history import Voice
from hotset.core.conversation.tools import RECALL_TOOL
from hotset.core.planning.limits import Shaper
from hotset.core.policy import Policy
from hotset.core.prompt.decisions import Cause, State
from hotset.core.prompt.warnings import explained
from hotset.errors import BadRequest, HotsetError, StoreError, frames_of
from hotset.sdks import calls as sdk_calls
from hotset.session import Caller, Exchange, Manager
from hotset.store import IN_MEMORY, open_store, upkeep
from hotset.store.retention import sweeping
from hotset.store.sql import storable
from hotset.store.totals import totals
from hotset.wire import sdk
from hotset.wire.base import Request, decoded_arguments

if TYPE_CHECKING:
    from hotset.memory import Embedder, Memory
    from hotset.memory.tiers import TierPolicy

log = logging.getLogger("hotset")

SWEEP_SECONDS = 3600
ASK_ALONE = "That is a file. Ask for it again in a reply that makes no other call."

NO_SHAPER = "shapers must map tools' names to plain functions of (result, arguments)."

SdkClient = TypeVar("SdkClient")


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
        tool_kinds: Mapping[str, str] | None = None,
        shapers: Mapping[str, Shaper] | None = None,
        keep_thinking: bool = False,
        format: str | None = None,
        store: str | Path = IN_MEMORY,
        conversation: str | None = None,
        memory: "Memory | None" = None,
        tiers: "TierPolicy | None" = None,
        embedder: "Embedder | Literal['auto'] | None" = "auto",
        clock: Callable[[], float] = lambda: time.time(),
    ):
        if format is not None and format not in wire.FORMATS:
            raise HotsetError(f"format must be one of {', '.join(wire.FORMATS)}.")
        values: Json = {"budget": budget, "pin_tools": pin_tools, "pin_paths": pin_paths}
        values |= {"tool_kinds": tool_kinds or {}}
        values |= {"policy": policy} if isinstance(policy, str) else {}
        settings = Settings(keep_thinking=keep_thinking, **checked(values, "{name}"))
        if embedder not in (None, "auto") and not (
            callable(embedder) and hasattr(embedder, "name")
        ):
            raise HotsetError('embedder must be "auto", None, or a callable with a `name`.')
        ranking = None if isinstance(policy, str) else policy
        if not isinstance(shapers, Mapping | None):
            raise HotsetError(NO_SHAPER)
        shaping = {glob: _guarded(glob, shaper) for glob, shaper in (shapers or {}).items()}
        self.manager = Manager(
            settings, open_store(store), clock, ranking, shapers=shaping, embedder=embedder
        )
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
        """A request in any of the four formats in; a new one of that format out."""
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
        return self._managed(self.manager.reader.read(sdk.encoded(request), format), self._caller)

    def _managed(self, parsed: Request, caller: Caller) -> Exchange | None:
        if parsed.format.out_of_reach(parsed):
            return None
        offer = parsed.format.has_tools(parsed) or any(s.results for s in parsed.history.steps)
        return self.plan(parsed, offer=offer, caller=caller)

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
        calls = _calls_in(exchange, response)
        answers = [(c, exchange.recall(c.arguments)) for c in calls if c.name == RECALL_TOOL]
        if len(answers) < len(calls) and not exchange.format.results_hold_files:
            # The file's message would come between a call and the result that the caller adds.
            answers = [(c, Answer(ASK_ALONE) if a.attached and a.media else a) for c, a in answers]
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
            reply, usage = sdk.plain(response), self._exchange.format.usage_field
            self._exchange.observe(reply if usage in reply else {usage: reply})
            self._exchange.close()

    def call(self, send: Callable[[Json], Any], request: Mapping[str, Any]) -> Any:
        """Pack, send and answer recalls, as the proxy does. The reply has no recall in it.

        It is a dict, or with `"stream": True` an iterable of events that has it as `.reply`.
        """
        if exchange := self._calling(request):
            return sdk_calls.call(send, request, exchange)
        response = sdk_calls.blocking(send(sdk.restored(sdk.encoded(request), request)))
        return response if request.get("stream") is True else sdk.plain(response)

    async def acall(
        self, send: Callable[[Json], Awaitable[Any]], request: Mapping[str, Any]
    ) -> Any:
        """`call` for an async client."""
        if exchange := self._calling(request):
            return await sdk_calls.acall(send, request, exchange)
        response = await sdk_calls.awaitable(send(sdk.restored(sdk.encoded(request), request)))
        return response if request.get("stream") is True else sdk.plain(response)

    def _calling(self, request: Mapping[str, Any]) -> Exchange | None:
        self._exchange = self.begin(request)
        return self._exchange

    def wrap(self, client: SdkClient) -> SdkClient:
        """A copy of an Anthropic, OpenAI or Google client whose requests go through this window.

        It gives the SDK's own objects and streams, and its helpers work, such as the tool runner.
        """
        from hotset.sdks.transport import wrapped

        copy: SdkClient = wrapped(client, self.manager.reader.read, self._intercepted)
        return copy

    def _intercepted(self, parsed: Request, headers: Mapping[str, str]) -> Exchange | None:
        caller = replace(self._caller, sets_headers=True, keys=keys_in(headers))
        exchange = self._exchange = self._managed(parsed, caller)
        return exchange

    @property
    def report(self) -> Report:
        exchange = self._last()
        record, system = exchange.record, exchange.request.system_text
        blocks = [
            BlockReport(
                *(piece.ref, piece.step, piece.voice, piece.block.call_id, piece.action.label),
                round(piece.tokens * record.ratio),
                view.state_of(piece),
                edit.why if (edit := view.edit_of(piece)) else "",
            )
            for view in exchange.views
            for piece in view.step.recallable
        ]
        return Report(
            tokens=round(record.size * record.ratio),
            original_tokens=round(record.original * record.ratio),
            budget=record.budget,
            expected_usage=exchange.expected_usage,
            rewrite=record.cause,
            thinking_dropped=record.thinking_dropped,
            warnings=tuple(explained(w, record, exchange.views, system) for w in record.warnings),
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


def _guarded(glob: str, shaper: Shaper) -> Shaper:
    """A builder's function that fails costs only its own shaping."""
    if not (isinstance(glob, str) and callable(shaper)) or inspect.iscoroutinefunction(shaper):
        raise HotsetError(NO_SHAPER)
    try:
        with suppress(ValueError):  # Some built-in functions have no signature.
            inspect.signature(shaper).bind("", {})
    except TypeError:
        raise HotsetError(NO_SHAPER) from None

    def shape(result: str, arguments: Any) -> str | None:
        try:
            shaped: object = shaper(result, deepcopy(arguments))
            if shaped is None or isinstance(shaped, str):
                return shaped
            if isinstance(shaped, dict | list):
                return json.dumps(shaped, ensure_ascii=False)
            raise TypeError("a shaper must give a string, a dict, a list or None")
        except Exception as error:
            log.error(
                "The shaper of %s failed with a %s, so its result goes in as it came:\n%s",
                *(glob, type(error).__name__, frames_of(error)),
            )
            return None

    return shape


def _calls_in(exchange: Exchange, response: Any) -> list[Block]:
    return blocks_in(exchange.format.said_in(sdk.plain(response), exchange.request), Kind.CALL)
