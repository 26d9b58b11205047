"""What all the requests of one tenant share: settings, a store, a clock, a policy and memory."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from hotset import policies
from hotset.base.credentials import Holder
from hotset.base.settings import Settings
from hotset.core.conversation.history import Voice
from hotset.core.conversation.identity import is_unguessable
from hotset.core.planning.limits import Shaper
from hotset.core.policy import Policy
from hotset.core.prompt.decisions import Outcome
from hotset.core.prompt.originals import Original
from hotset.ledger.charges import Charge
from hotset.ledger.watching import WATCHED, Watching
from hotset.session import scopes
from hotset.session.caller import Caller
from hotset.session.journal import Journal
from hotset.session.lessons import Lessons
from hotset.store import Store
from hotset.store.sql import storable
from hotset.wire.base import Request
from hotset.wire.documents import Documents
from hotset.wire.reader import Reader

if TYPE_CHECKING:
    from hotset.memory.embedding import Embedder
    from hotset.memory.nearness import Finder
    from hotset.session.remembering import Remembering


@dataclass
class Manager:
    settings: Settings
    store: Store
    clock: Callable[[], float] = field(default=lambda: time.time())
    policy: Policy | None = None
    """In place of the one that the settings name."""
    reader: Reader = field(default_factory=Reader)
    on_charge: Callable[[Charge], None] | None = None
    """Told of each row of the ledger that this process makes, even with the store down."""
    remembering: "Remembering | None" = None
    """By default, the user's own long-term memory if the settings ask for it."""
    shapers: Mapping[str, Shaper] = field(default_factory=dict)
    """By globs of their tools' names."""
    embedder: "Embedder | Literal['auto'] | None" = "auto"
    """For a recall by meaning. By default the memory's, or else that of the `memory` extra."""

    def __post_init__(self) -> None:
        if self.settings.remembers and not self.remembering:
            from hotset.memory import Memory
            from hotset.session.remembering import Remembering

            self.remembering = Remembering(Memory(scope="default"))
        self.reader = self.reader.declaring(self.settings.tool_kinds)
        self.journal = Journal(self.store, self.clock)
        self.lessons = Lessons(self.clock)
        self.watching = Watching()
        self.documents = Documents()
        self.ranking = self.policy or policies.load(self.settings.policy)

    @cached_property
    def finder(self) -> "Finder | None":
        from hotset.memory.embedding import default_embedder
        from hotset.memory.nearness import Finder

        if (embedder := self.embedder) == "auto":
            embedder = self.remembering.embedder if self.remembering else default_embedder()
        return Finder(embedder, self.store.tenant) if embedder else None

    @property
    def alone(self) -> bool:
        """No other process is there to serve a conversation's next request."""
        return not self.store.remote and self.settings.workers == 1

    def name(self, conversation: str) -> str:
        """A conversation's name in the store. What was only watched has a ledger of its own."""
        return WATCHED + conversation if self.settings.watch else conversation

    def scope_of(self, request: Request, caller: Caller) -> str | None:
        """Whose long-term memory a request uses. A library's memory has a scope of its own."""
        settings, tenant = self.settings, self.store.tenant
        if not settings.memory:
            return caller.scope
        # The proxy's own token is for all who are no tenant. With none, it serves one machine.
        shared = bool(settings.token) and not tenant
        scope = scopes.scope_of(request, caller, shared=shared, tenant=bool(tenant))
        return f"tenant:{tenant!r}/{scope}" if tenant else scope

    def serving(self, request: Request, caller: Caller) -> AbstractContextManager[None]:
        """Within it, the keys that this request knows are filled into what the store gives."""
        history = request.history

        def texts() -> Iterator[str]:
            yield from (block.text for message in history.messages for block in message.blocks)
            yield request.system_text

        conversation = self.name(caller.session or history.name())
        return self.store.keyring.serving(conversation, Holder(caller.keys, texts))

    def may_search_archive(self, caller: Caller) -> bool:
        """Two users can choose one simple name, so it counts only if one key has used it."""
        if not caller.session:
            return False
        if not caller.owner or is_unguessable(caller.session):
            return True
        name = self.name(caller.session)
        return (self.journal.attempt(lambda: self.store.owners(name)) or set()) <= {caller.owner}

    def archive(self, caller: Caller, voices: Sequence[Voice]) -> list[Original]:
        """All that the caller's conversation has ever held in those voices, oldest first."""
        if not (caller.session and self.may_search_archive(caller)):
            return []
        name = self.name(caller.session)
        return self.journal.attempt(lambda: self.store.originals(name, voices)) or []

    def resumed(self, request: Request, caller: Caller) -> bytes | None:
        """The body for a request that hotset cannot manage, if it follows a reply that recalled."""

        def known(reply_id: str) -> Outcome | None:
            found = self.journal.attempt(lambda: self.store.outcomes(storable(reply_id)))
            return found[0] if found else None

        with self.serving(request, caller):
            return request.format.resumed(request, known)

    def close(self) -> None:
        if finder := vars(self).get("finder"):
            finder.close()
        if self.remembering:
            self.remembering.close()
        self.store.close()
