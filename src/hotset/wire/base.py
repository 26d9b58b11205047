"""What the three APIs have in common. Each one's module says only how it differs."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache
from operator import attrgetter
from typing import Any, ClassVar, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from hotset.base import jsonio
from hotset.base.jsonio import Bytes, Json
from hotset.base.prices import Usage
from hotset.base.tokens import count_tokens
from hotset.core.conversation.blocks import Answer, Block, Kind, Message, Role, digest
from hotset.core.conversation.history import History
from hotset.core.conversation.identity import said_before
from hotset.core.conversation.tools import RECALL_TOOL, arguments_text
from hotset.core.planning.memo import Memo
from hotset.core.prompt.decisions import Outcome
from hotset.errors import BadRequest
from hotset.providers import model_named
from hotset.providers.profile import Caching, Profile
from hotset.wire import attachments, media
from hotset.wire.sse import Event

T = TypeVar("T")

LARGEST_REMEMBERED_HEAD = 2**20
_IDS = ("id", "call_id", "tool_use_id", "tool_call_id")
_CALL_IDS = ("toolu_", "call_")
_RAW = attrgetter("raw")
PING_EVERY = 20
"""Events of a call that is held back, for each sign of life that the client is given."""

MALFORMED = (LookupError, TypeError, ValueError, AttributeError)
"""What reading a reply raises when it breaks its API's grammar."""

Check = Callable[[str, Any], object]
"""Given a call's tool and arguments, something true if the call must not reach the client."""


def expect(value: Any, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        names: dict[type, str] = {dict: "an object", list: "an array", str: "a string"}
        raise BadRequest(f"{what} must be {names.get(kind, kind.__name__)}")
    return value


def parts_of(content: Any, text_type: str) -> list[Json]:
    """Every API lets content be absent, a string, or a list of parts."""
    if content is None or isinstance(content, str):
        return [{"type": text_type, "text": content}] if content else []
    parts = expect(content, list, "content that is not a string")
    return [expect(part, dict, "a content block") for part in parts]


def is_text(part: Json) -> bool:
    typed = part.get("type") in ("text", "input_text", "output_text")
    return typed and isinstance(part.get("text"), str)


def with_media(block: Block, parts: Sequence[Json]) -> Block:
    """The new block, holding those parts that are not text."""
    block.media, block.hidden_tokens = parts, sum(map(media.tokens, parts))
    block.images = sum(map(media.is_image, parts))
    return block


def plain_block(part: Json, slot: int) -> Block:
    if is_text(part):
        return Block(Kind.TEXT, slot, part["text"])
    return with_media(Block(Kind.OTHER, slot), [part])


def content_blocks(content: Any, role: Role) -> list[Block]:
    """Of a message in one of OpenAI's APIs, which holds no calls and no results."""
    blocks: list[Block] = []
    for at, part in enumerate(parts_of(content, "text")):
        if role is not Role.USER:
            blocks.append(plain_block(part, 0))
        elif attachments.is_among(part) or part.get("type") == media.SPEECH:
            blocks.append(replace(attachments.file_block(part, at), slot=0))
        else:
            blocks += attachments.split(plain_block(part, 0), at)
    return blocks


def weighed_as(revised: Message, message: Message) -> Message:
    """The new message, whose media cost what they did in the old. Usage may have corrected that."""
    olds = iter([block for block in message.blocks if block.media])
    for block in revised.blocks:
        if block.media and (old := next((b for b in olds if b.media == block.media), None)):
            block.hidden_tokens = old.hidden_tokens
    return revised


def result_block(slot: int, call_id: Any, content: Any) -> Block:
    call_id = expect(call_id, str, "the id of a tool result's call")
    parts = parts_of(content, "text")
    texts = [part["text"] if is_text(part) else media.text_in(part) for part in parts]
    others = [part for part, text in zip(parts, texts, strict=True) if text is None]
    block = Block(Kind.RESULT, slot, "\n".join([t for t in texts if t is not None]), call_id)
    block.citable = any(map(media.is_citable, parts))
    return with_media(block, others)


def call_block(slot: int, call_id: Any, name: Any, arguments: Any) -> Block:
    call_id = expect(call_id, str, "a tool call's id")
    name = expect(name, str, "a tool call's name")
    return Block(Kind.CALL, slot, arguments_text(arguments), call_id, name, arguments)


def made_by_program(call: Json) -> bool:
    """Code that the model wrote made this call, and that code is what reads the result."""
    caller = call.get("caller")
    return isinstance(caller, dict) and caller.get("type") != "direct"


def decoded_arguments(arguments: Any) -> Any:
    """A model can write arguments that are not JSON, and a provider passes them on."""
    try:
        return jsonio.loads_shallow(arguments) if isinstance(arguments, str) else arguments
    except BadRequest:
        return arguments


def without_calls(
    items: Sequence[Json], is_call: Callable[[Json], bool], positions: Collection[int]
) -> list[Json]:
    """The items, less the calls at those positions among the calls."""
    calls = [at for at, item in enumerate(items) if is_call(item)]
    hidden = {calls[position] for position in positions}
    return [item for at, item in enumerate(items) if at not in hidden]


def without_repeats(rounds: Sequence[Sequence[Json]], text_of: Callable[[Json], str]) -> list[Json]:
    """The items of all the rounds, less those that only say again what the round before did."""
    earlier = said_before(["".join(map(text_of, items)) for items in rounds])
    return [
        item
        for items, said in zip(rounds, earlier, strict=True)
        for item in items
        if not said or text_of(item) != said
    ]


def with_text(content: Any, text: str, text_type: str) -> Any:
    """A result's new content. A cache mark on any of its parts moves to the one that is left."""
    parts = parts_of(content, text_type)
    marks = {key: mark for part in parts for key, mark in attachments.marks_of(part).items()}
    return [{"type": text_type, "text": text} | marks] if marks else text


def count(source: Any, *path: str) -> int:
    for key in path:
        source = source.get(key) if isinstance(source, dict) else None
    return source if isinstance(source, int) and source > 0 else 0


def _ids_in(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, str) and (key.endswith(("id", "ids")) or value.startswith(_CALL_IDS)):
        yield value
    elif isinstance(value, list):
        yield from (found for item in value for found in _ids_in(item, key))
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from (*_ids_in(name), *_ids_in(item, name))


_CITING = ("citations", "annotations")


class Head(Struct, frozen=True):
    """Tools and system text: what comes before the messages."""

    tokens: int
    recall_tokens: int
    """Those of them that hotset adds."""
    marks: tuple[str, ...]
    tool_names: frozenset[str]
    has_tools: bool
    with_recall: bytes
    """The tools, with hotset_recall added."""
    digest: str
    """Of what the model reads in it."""


class Request(Struct):
    format: "Format"
    fields: dict[str, Bytes]
    """All but the messages."""
    history: History
    head: Head
    options: Json
    """The fields that are not in the head, decoded."""
    size: int = 0
    """About the bytes of its body."""
    memo: Memo = msgspec.field(default_factory=Memo)
    numbers: Sequence[int | None] = ()
    """The client's numbers for the documents in the last body made for it, where they differ."""

    @property
    def model(self) -> str:
        return str(self.options.get("model") or "")

    @property
    def profile(self) -> Profile:
        return model_named(self.model).profile

    @property
    def reply_tokens(self) -> int:
        """The room that it asks for its reply, or zero."""
        names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        return max(count(self.options, name) for name in names)

    @property
    def system_text(self) -> str:
        system = jsonio.loads(self.fields.get(self.format.system_field, b"null"))
        return "\n".join(part["text"] for part in self.format.system_parts(system) if is_text(part))

    @property
    def named_ids(self) -> frozenset[str]:
        """What may be the ids of calls, named outside the messages."""
        return frozenset(
            _ids_in([value for key, value in self.options.items() if key != "metadata"])
        )

    @property
    def stream(self) -> bool:
        return self.options.get("stream") is True


class Objection(Enum):
    """What a provider can refuse in a request that hotset has changed."""

    INVALID_THINKING = auto()
    ORPHAN = auto()
    """An item has lost the one that followed it."""


class Outgoing(Struct):
    """What the engine wants sent."""

    messages: list[Message]
    offer_recall: bool
    marks: Sequence[int] = ()
    """Indexes of messages that should get a cache mark, the most useful first."""
    long_head: bool = False
    drop_invalid: bool = False
    forbid_tools: bool = False
    want_usage: bool = False
    orphans: bytes = b""
    """The provider's refusals that name an orphan."""
    earlier: Sequence[Json] = ()
    """The replies of the rounds so far."""


class Format(ABC):
    """One API. It is also the engine's `MessageFormat`."""

    name: ClassVar[str]
    messages_field: ClassVar[str] = "messages"
    system_field: ClassVar[str] = "system"
    usage_field: ClassVar[str] = "usage"
    parts_field: ClassVar[str] = "content"
    text_part: ClassVar[Json] = {"type": "text"}
    """A text in a user's message, less its words."""
    recall_tool: ClassVar[Json]
    signs_thinking: ClassVar[bool] = False
    adds_calls: ClassVar[bool] = True
    """hotset can put a call of its own into a request."""
    results_hold_files: ClassVar[bool] = True

    # Requests.

    def for_model(self, model: str) -> "Format":
        """The variant for that model, if a gateway has to translate this API for it."""
        return self

    @abstractmethod
    def parse(self, data: Json) -> Message: ...

    @abstractmethod
    def revise(self, message: Message, changes: Mapping[int, str | None]) -> Message | None: ...

    @abstractmethod
    def call(self, call_id: str, tool: str, arguments: Json) -> Message: ...

    @abstractmethod
    def results(self, answers: Sequence[tuple[Block, Answer]]) -> list[Message]: ...

    @abstractmethod
    def caching(self, request: Request) -> Caching: ...

    @abstractmethod
    def body(self, request: Request, outgoing: Outgoing) -> bytes: ...

    def detach(self, message: Message, stubs: Sequence[str | None]) -> list[Message]:
        parts = [[part] for part in self.parts_in(message.data)]
        # From the last, since one text may hold several and their spans must stay true.
        for block, stub in reversed([*zip(message.attachments, stubs, strict=True)]):
            part = parts[block.part][0]
            if stub and block.span:
                text = part["text"][: block.span[0]] + stub + part["text"][block.span[1] :]
                parts[block.part] = [part | {"text": text}]
            elif stub:
                parts[block.part] = self.stand_in(part, stub)
        data = message.data | {self.parts_field: [part for each in parts for part in each]}
        return [weighed_as(self.parse(data), message)]

    def reword(self, message: Message, text: str) -> Message:
        def reworded(part: Json) -> Json:
            # Citations give places in the text that has gone.
            return part | {"text": text} | {key: [] for key in _CITING if part.get(key)}

        said = message.data[self.parts_field]
        if not isinstance(said, str):
            said = [reworded(part) if "text" in part else part for part in said]
        content = text if isinstance(said, str) else said
        return weighed_as(self.parse(message.data | {self.parts_field: content}), message)

    def parts_in(self, data: Json) -> list[Json]:
        return parts_of(data.get(self.parts_field), self.text_part["type"])

    def stand_in(self, part: Json, stub: str) -> list[Json]:
        """What takes the place of an attachment."""
        return [self.text_part | {"text": stub} | attachments.marks_of(part)]

    def note(self, text: str) -> Message:
        return self.parse({"role": "user", "content": text})

    def join(self, messages: Sequence[Message]) -> list[Message]:
        return list(messages)

    def listed(self, raw: Bytes | None) -> list[Bytes]:
        messages = None if raw is None else jsonio.items(raw)
        if not messages:
            raise BadRequest(f"`{self.messages_field}` must be an array of at least one message")
        return messages

    def out_of_reach(self, request: Request) -> str | None:
        """Why hotset must leave this request alone, if it must."""
        if RECALL_TOOL in request.head.tool_names:
            return f"the client declares {RECALL_TOOL} itself"
        return None

    def has_tools(self, request: Request) -> bool:
        return request.head.has_tools

    def has_room_for_recall(self, request: Request) -> bool:
        most = request.profile.most_tools
        return most is None or len(request.head.tool_names) < most

    def may_call_recall(self, request: Request) -> bool:
        choice = request.options.get("tool_choice")
        kind = choice.get("type") if isinstance(choice, dict) else choice
        return kind in (None, "auto", "any", "required")

    def head(self, fields: Mapping[str, Bytes]) -> Head:
        tools, system = (bytes(fields.get(name, b"null")) for name in ("tools", self.system_field))
        small = len(tools) + len(system) <= LARGEST_REMEMBERED_HEAD
        return (_head if small else _head.__wrapped__)(self, tools, system)

    def system_parts(self, system: Any) -> list[Json]:
        return parts_of(system, "text")

    def declared_in(self, tools: list[Json]) -> list[Json]:
        """The definition of each tool."""
        return tools

    def with_recall(self, tools: list[Json]) -> list[Json]:
        return [*tools, self.recall_tool]

    def marks_in(self, parts: Sequence[Json]) -> list[str]:
        return []

    def betas_to_drop_invalid(self, request: Request) -> list[str]:
        """None if this request cannot ask the provider to drop spoiled thinking."""
        return []

    def warming(self, request: Request) -> Request | None:
        """The same request, made only to write the provider's cache, if the API has a way."""
        return None

    def objections(self, error: bytes) -> set[Objection]:
        """Those that the body of a 400 may be making."""
        invalidated = self.signs_thinking and b"bound to a different conversation" in error
        return {Objection.INVALID_THINKING} if invalidated else set()

    def _fields(self, request: Request, outgoing: Outgoing) -> dict[str, Bytes]:
        fields = dict(request.fields)
        if outgoing.offer_recall and RECALL_TOOL not in request.head.tool_names:
            fields["tools"] = request.head.with_recall
        if outgoing.forbid_tools:
            fields["tool_choice"] = b'"none"'
        return fields

    def _assemble(self, fields: dict[str, Bytes], messages: Sequence[Message]) -> bytes:
        return jsonio.assemble(fields, self.messages_field, list(map(_RAW, messages)))

    # Replies, in the shape that the API gives them unstreamed.

    @abstractmethod
    def echo(self, reply: Json, request: Request) -> list[Json]:
        """The reply as messages of the next request."""

    def said_in(self, reply: Json, request: Request) -> list[Message]:
        return [self.parse(data) for data in self.echo(reply, request)]

    def reply_in(self, events: Iterable[Event], request: Request) -> Json | None:
        """The reply that a stream adds up to, if it came to a proper end."""
        splicer = self.splicer(request)
        splicer.begin()
        for event in events:
            splicer.feed(event)
        return splicer.reply()

    def with_new_ids(self, messages: Sequence[Message], taken: Collection[str]) -> list[Message]:
        """Hidden rounds, renamed where a later call has one of their ids. Twins are refused."""
        salt = str(len(messages))
        return [
            self.parse(_renamed(message.data, taken, salt))
            if any(block.call_id and block.call_id in taken for block in message.blocks)
            else message
            for message in messages
        ]

    @abstractmethod
    def usage(self, reply: Json) -> Usage | None: ...

    def first_dropped(self, reply: Json) -> int | None:
        """The index of the first message whose thinking the provider says that it left out."""
        return None

    def side_usage(self, reply: Json) -> list[tuple[str, Usage]]:
        """What the provider bills beside `usage`, each with its model if that is another."""
        return []

    @abstractmethod
    def was_cut(self, reply: Json) -> bool:
        """It ended before the model had finished, so its calls are not to be answered."""

    @abstractmethod
    def merge(
        self, replies: Sequence[Json], hidden: Sequence[Collection[int]], excuse: str
    ) -> Json:
        """The rounds as the one reply that the client sees.

        `hidden` has, for each round, the positions among its calls of those that hotset answered.
        The `excuse` is said if that would leave the client with nothing.
        """

    @abstractmethod
    def inflate(self, reply: Json, tokens: int) -> Json:
        """The reply, reporting a prompt of that size."""

    @abstractmethod
    def splicer(self, request: Request) -> "Splicer": ...

    def waits_on_client(self, reply: Json) -> bool:
        """It asks the client for something other than a function's result."""
        return False

    def continuation(
        self, request: "Request", replies: Sequence[Json], held: list[Json]
    ) -> tuple[str, Outcome] | None:
        """If the provider keeps the history: the id that the client knows, and what it means."""
        return None

    def resumed(self, request: "Request", known: Callable[[str], Outcome | None]) -> bytes | None:
        """A body for a request that goes on from such a reply, if its own will not do."""
        return None

    def renumbered(self, reply: Json, request: Request) -> Json:
        """The reply to the last body, citing documents by the client's numbers."""
        return reply

    def as_declared(self, reply: Json) -> Json:
        """The reply without any mention of the tool that hotset added."""
        return reply

    def error(self, status: int, message: str) -> Json:
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def _renamed(value: Any, taken: Collection[str], salt: str) -> Any:
    if isinstance(value, list):
        return [_renamed(item, taken, salt) for item in value]
    if not isinstance(value, dict):
        return value
    renamed = {key: _renamed(item, taken, salt) for key, item in value.items()}
    ids = {key: old for key in _IDS if isinstance(old := value.get(key), str) and old in taken}
    # The length stays, since Mistral takes only ids of nine letters and digits.
    return renamed | {key: old[:-5] + digest(old, salt)[:5] for key, old in ids.items()}


def _as_read(tools: Sequence[Json]) -> str:
    """Spelt one way, so that the count is the same before and after a framework has sent them."""

    def bare(tool: Json) -> Json:
        kept = {key: value for key, value in tool.items() if key not in ("cache_control", "strict")}
        inner = tool.get("function")
        return kept | {"function": bare(inner)} if isinstance(inner, dict) else kept

    return json.dumps(
        [*map(bare, tools)], separators=(",", ":"), sort_keys=True, ensure_ascii=False
    )


@lru_cache(maxsize=64)
def _head(format: Format, raw_tools: bytes, raw_system: bytes) -> Head:
    listed = expect(jsonio.loads_shallow(raw_tools, 1) or [], list, "`tools`")
    given = [expect(tool, dict, "a tool") for tool in listed]
    tools, system = (
        format.declared_in(given),
        format.system_parts(jsonio.loads_shallow(raw_system, 1)),
    )
    loaded = [tool for tool in (*tools, format.recall_tool) if not tool.get("defer_loading")]
    as_read = _as_read(loaded) if tools else ""
    tokens = count_tokens(as_read) if tools else 0
    named = (tool["function"] if isinstance(tool.get("function"), dict) else tool for tool in tools)
    return Head(
        tokens=tokens + sum(plain_block(part, 0).tokens for part in system),
        recall_tokens=count_tokens(_as_read([format.recall_tool])) if tools else 0,
        marks=tuple(format.marks_in([*tools, *system])),
        tool_names=frozenset(str(tool.get("name")) for tool in named),
        has_tools=bool(tools),
        with_recall=jsonio.dumps(format.with_recall(given)),
        digest=digest(as_read, *(str(part.get("text")) for part in system)),
    )


@dataclass
class Splicer(ABC):
    """Passes the streams of several rounds on as one, live, and holds back only the ending."""

    request: Request
    rounds: int = 0
    failed: bool = False
    """The provider sent an error event, and it was passed on."""
    held: list[Event] = field(default_factory=list)
    is_over: bool = False
    """The round's last event has come, whether or not the server now closes the stream."""
    trailing: bytes = b""
    """What followed that, such as a gateway's `[DONE]`. It must follow the client's ending too."""
    ping: ClassVar[bytes] = b": ping\n\n"

    check: Check | None = None
    hid: bool = False
    """A call has been kept from the client, which can no longer be given the stream as it is."""
    earlier: str = ""
    """What the last round said. Text is held back while it may turn out to be the same."""
    _repeated: str | None = None
    _refusing: bool = False
    _waited: int = 0

    def begin(self, check: Check | None = None) -> None:
        """Start a round. With a `check`, each call waits until it is whole and has passed."""
        self.rounds += 1
        self.earlier = self._said() or self.earlier
        self._repeated = "" if self.earlier else None
        self.held, self.check, self._refusing = [], check, False
        self.is_over, self.trailing = False, b""

    def _trails(self, event: Event) -> bool:
        if trails := self.is_over or event.is_done:
            self.is_over, self.trailing = True, self.trailing + event.raw
        return trails

    def _hides(self, tool: str, arguments: Any) -> bool:
        """Asked of each call in order. Those after a refused one may count on it, and go too."""
        if tool != RECALL_TOOL:
            self._refusing = self._refusing or bool(self.check and self.check(tool, arguments))
        hides = tool == RECALL_TOOL or self._refusing
        self.hid |= hides
        return hides

    def _unrepeated(self, text: str, *, may_grow: bool) -> str:
        """Of a round whose text is one string: what may go to the client, given this much more."""
        if self._repeated is None:
            return text
        text = self._repeated = self._repeated + text
        if (may_grow and self.earlier.startswith(text)) or text in ("", self.earlier):
            return ""
        self._repeated = None
        return text

    @abstractmethod
    def _said(self) -> str:
        """The text of the round that has just ended."""

    @abstractmethod
    def unfinished(self) -> bytes:
        """What the client has yet to get of a stream that stopped before its ending."""

    def _waiting(self) -> bytes:
        """In place of an event that is held back. Silence would trip the client's idle timeout."""
        self._waited += 1
        return b"" if self._waited % PING_EVERY else self.ping

    def passed_on(self, event: Event) -> bytes:
        """As `feed`. An event that hotset cannot read is the client's to make sense of."""
        try:
            return self.feed(event)
        except MALFORMED:
            if self.hid:
                raise
            return event.raw

    @abstractmethod
    def feed(self, event: Event) -> bytes:
        """What the client gets at once for this event."""

    @abstractmethod
    def reply(self) -> Json | None:
        """This round's reply, if its stream came to a proper end."""

    @abstractmethod
    def ending(self, merged: Json | None) -> bytes:
        """With no merged reply, the provider's own ending."""

    @abstractmethod
    def error(self, error: Json) -> bytes:
        """An error body as an event, for when the status line has gone."""
