"""Messages and their blocks, the same whichever API they came in."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Protocol

from msgspec import Struct
from propcache import cached_property

from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.base.text import Span
from hotset.base.tokens import count_tokens

BLOCK_OVERHEAD = 6
SHORT_CHARS = 64
EVICTABLE = "evictable text"
"""The label of what a builder has marked as free to leave."""


def digest(*parts: str) -> str:
    joined = "\0".join(parts).encode(errors="surrogatepass")
    return blake2b(joined, digest_size=12).hexdigest()


def _estimate(text: str) -> int:
    if len(text) < SHORT_CHARS and text.isascii():
        # Waking the vocabulary takes longer than all else that a short block needs.
        return -(-len(text) * 10 // 36)
    # A block is parsed again when its cache mark moves on.
    return (_count_recent if len(text) < 2**16 else count_tokens)(text)


_count_recent = lru_cache(maxsize=128)(count_tokens)


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"


class Kind(StrEnum):
    TEXT = "text"
    THINKING = "thinking"
    CALL = "call"
    RESULT = "result"
    COMPACTION = "compaction"
    """The provider ignores all that comes before one of these."""
    OTHER = "other"


class Block(Struct, dict=True):
    kind: Kind
    slot: int
    """Where its format finds it in the message."""
    text: str = ""
    call_id: str = ""
    name: str = ""
    arguments: Any = None
    error: bool = False
    media: Sequence[Json] = ()
    """What is not text, as it came: parts of a result, or the block's own."""
    hidden_tokens: int = 0
    """What images, documents and encrypted reasoning are thought to cost."""
    images: int = 0
    signature: str = ""
    """The provider's signature on thinking."""
    custom: bool = False
    """A call whose input is free text, and whose result has a type of its own."""
    fixed: bool = False
    """The provider gives it a meaning that a stub would not have."""
    citable: bool = False
    """It holds sources that citations count, so something must keep their places."""
    declared: str = ""
    """Of a call: its tool's kind, if the user has said."""

    @cached_property
    def tokens(self) -> int:
        return _estimate(self.text) + self.hidden_tokens + BLOCK_OVERHEAD

    @property
    def files_key(self) -> str:
        return digest(jsonio.dumps(self.media).decode())

    @cached_property
    def size(self) -> int:
        """About its bytes in a request."""
        return len(jsonio.dumps([self.text, self.media]))


class Attachment(Block):
    """A file in the user's message, or a server tool's result. A stub can take its place.

    What can be read of it is its `text`, and the rest is its `media`.
    """

    label: str = ""
    part: int = 0
    """Which part of its message it is."""
    span: Span | None = None
    """Its characters, if it is only some of that part's text."""


class Message(Struct, dict=True, eq=False):
    role: Role
    blocks: list[Block]
    data: Json
    marks: Sequence[str] = ()
    """The lifetime of each cache mark in it."""
    source: bytes | None = None
    cites: bool = False

    @cached_property
    def raw(self) -> bytes:
        return self.source or jsonio.dumps(self.data)

    @cached_property
    def tokens(self) -> int:
        return sum([block.tokens for block in self.blocks])

    @cached_property
    def images(self) -> int:
        return sum([block.images for block in self.blocks])

    @property
    def attachments(self) -> list[Attachment]:
        return [block for block in self.blocks if isinstance(block, Attachment)]


def blocks_in(messages: Sequence[Message], kind: Kind) -> list[Block]:
    return [block for message in messages for block in message.blocks if block.kind is kind]


class Answer(Struct, frozen=True):
    """hotset's own result for a call."""

    text: str
    media: Sequence[Json] = ()
    attached: bool = False
    """The media are an attachment's, which the API may not take inside a result."""


class MessageFormat(Protocol):
    """The part of an API's format that the engine needs: how it spells messages."""

    def parse(self, data: Json) -> Message: ...

    def revise(self, message: Message, changes: Mapping[int, str | None]) -> Message | None:
        """Give the result in each slot a new text, or remove the block. None if nothing is left."""
        ...

    def detach(self, message: Message, stubs: Sequence[str | None]) -> list[Message]:
        """Put a stub in place of each of its attachments, but for those that have None."""
        ...

    def reword(self, message: Message, text: str) -> Message:
        """Give a reply that has one text another."""
        ...

    def note(self, text: str) -> Message:
        """A message in the user's role."""
        ...

    def call(self, call_id: str, tool: str, arguments: Json) -> Message:
        """A reply that makes one call."""
        ...

    def results(self, answers: Sequence[tuple[Block, Answer]]) -> list[Message]: ...

    def join(self, messages: Sequence[Message]) -> list[Message]:
        """Make one valid turn of messages that are not the assistant's."""
        ...
