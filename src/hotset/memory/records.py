"""What is remembered, and when two memories are the same."""

import unicodedata
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import blake2b
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from hotset.core.conversation.history import REF
from hotset.errors import HotsetError
from hotset.memory.metadata import Metadata, tags

Tier = Literal["recall", "archive", "profile"]
TIERS: tuple[Tier, ...] = ("recall", "archive", "profile")

MAX_CHARS = 32_000_000
MAX_LABEL_CHARS = 2_000


class Shelf(NamedTuple):
    """The unit that is searched. Nothing, not even a word's frequency, is shared between two."""

    scope: str
    tier: Tier


class MemoryRecord(Struct, frozen=True, kw_only=True, omit_defaults=True):
    text: str
    at: datetime
    """When it was last said."""
    scope: str
    tier: Tier = "recall"
    source: str | None = None
    thread: str | None = None
    """Memories of one thread are each other's neighbours. None stands alone."""
    key: str | None = None
    """What the fact is about. Of those with one key, the newest replaces the rest."""
    origin: str | None = None
    """The id of the memory that this one summarises. They are forgotten together."""
    count: int = 1
    metadata: Metadata = {}
    expires: datetime | None = None

    def __post_init__(self) -> None:
        if not self.text or self.text.isspace():
            raise HotsetError("There is nothing to remember: the text is empty.")
        if len(self.text) > MAX_CHARS:
            raise HotsetError(f"A memory holds at most {MAX_CHARS:,} characters. Split the text.")
        if not 1000 <= self.at.year <= 9000:
            raise HotsetError("A memory's time must lie in the years 1000 to 9000.")
        if not self.scope.strip():
            raise HotsetError("The scope is empty. Name one, as in user:ana.")
        if self.tier not in TIERS:
            raise HotsetError(f"The tier must be one of {', '.join(TIERS)}.")
        for name in ("scope", "source", "thread", "key"):
            if len(getattr(self, name) or "") > MAX_LABEL_CHARS:
                raise HotsetError(f"A {name} has at most {MAX_LABEL_CHARS:,} characters.")

    def has_expired(self, now: float) -> bool:
        return self.expires is not None and self.expires.timestamp() <= now

    @property
    def shelf(self) -> Shelf:
        return Shelf(self.scope, self.tier)

    @property
    def id(self) -> str:
        """Repeats share an id, which is how they merge."""
        # "Yes" means something new each time it is said, and a question gets a new answer.
        passing = len(self.text) < 40 or self.text.endswith("?")
        place: object = (self.thread, self.source) if self.thread and passing else None
        if self.tier == "profile":  # A line goes with the message that it came from.
            place = self.source
        text = self.text if self.tier == "archive" else gist(self.text)
        identity = repr((self.scope, self.tier, self.key, self.origin, place)).encode()
        identity += " ".join(sorted(tags(self.metadata))).encode()
        return blake2b(identity + text.encode(), digest_size=8).hexdigest()

    @property
    def trace(self) -> int | None:
        """A hash that outlasts a forgotten part of a conversation, which its client still sends.

        It leaves out the thread and source, which change when a client forks or trims a history.
        """
        if self.origin or not REF.fullmatch(self.source or ""):
            return None
        said = repr((self.scope, self.tier, "".join(gist(self.text).split())))
        return int.from_bytes(blake2b(said.encode(), digest_size=8).digest(), signed=True)

    def repeated(self, again: "MemoryRecord") -> "MemoryRecord":
        """The first wording and source stay; the time moves on, and the longer life holds."""
        at, source = max(self.at, again.at), self.source or again.source
        count = self.count + again.count
        expires = self.expires and again.expires and max(self.expires, again.expires)
        return structs.replace(self, at=at, source=source, count=count, expires=expires)


@dataclass(frozen=True, slots=True)
class Hit:
    """A memory that a search found, or the passage that matched if the memory is long."""

    text: str
    source: str | None
    at: datetime
    id: str
    scope: str
    tier: Tier
    tokens: int
    position: int
    """Orders the hits of a scope as they were added."""
    origin: str | None = None
    metadata: Metadata = field(default_factory=dict, hash=False)
    score: float = 0.0
    replaced: bool = False
    """A newer memory has the same key."""


def gist(text: str) -> str:
    """A one-line statement without its spacing, plain capitals and full stop. Code stays exact."""
    text = text.strip()
    if "\n" in text or len(text) > 2_000:
        return text
    words = unicodedata.normalize("NFC", text).rstrip(".!。 ").split()
    plain = (w.lower() if w.isalpha() and w == w.capitalize() else w for w in words)
    return " ".join(plain) or text


def project_scope(folder: Path | str = ".") -> str:
    """The scope of the repository that holds the folder, or else of the folder itself."""
    folder = Path(folder).resolve()
    # A home folder under version control would otherwise make one project of everything in it.
    inside = (path for path in (folder, *folder.parents) if path != Path.home().resolve())
    return f"project:{next((path for path in inside if (path / '.git').exists()), folder)}"
