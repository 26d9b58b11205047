"""Who sent a request, as far as it says."""

from collections.abc import Mapping

from msgspec import Struct

from hotset import clients, providers
from hotset.base.credentials import HEADERS, Keys, keys_in, masked
from hotset.base.jsonio import Json
from hotset.core.conversation.blocks import digest
from hotset.store.sql import storable

LONGEST_NAME = 200
CONVERSATION_HEADER = "x-hotset-conversation"
COMPACTION_HEADER = "x-hotset-compaction"
SCOPE_HEADER = "x-hotset-scope"
_ASIDES = ("compaction", "auxiliary", "prewarm")


class Caller(Struct, frozen=True):
    session: str | None = None
    """With none, a conversation is known by how it opens."""
    client: str = ""
    """The name of a client in `hotset.clients`, which compacts its own history; or empty."""
    sets_headers: bool = False
    """Headers that an exchange asks for will be sent."""
    aside: bool = False
    """It asks for a summary, a suggestion or a warm cache, and is no turn of the conversation."""
    may_compact: bool = True
    """With its compaction switched off, a client that is told of a full window just stops."""
    compacts_at: int | None = None
    """The prompt size at which it would summarise its history, if its headers tell."""
    scope: str | None = None
    """Whose long-term memory it reads and writes, if it says."""
    user: str | None = None
    """The end user on whose behalf an application asks."""
    device: str | None = None
    """The installation of the client that it comes from."""
    keys: Keys = ()
    """Its credentials, which are masked in all that is stored."""
    owner: str = ""
    """A digest of them. A library's caller has none, and is trusted to name itself."""
    subscription: bool = False
    """It has a Claude subscription's login, which is for the client's own requests and tools."""
    server: str = ""
    """Tells apart the places that requests go to, where a host serves several."""

    def __repr__(self) -> str:
        return f"Caller({self.session!r}, {self.client!r})"

    @classmethod
    def of(cls, headers: Mapping[str, str], options: Json, keys: Keys = ()) -> "Caller":
        """`keys` are those that it sent elsewhere than in its headers."""
        keys = keys_in(headers) + keys
        client, hints = clients.sender(headers), clients.hints_in(headers, options)
        naming = filter(None, (CONVERSATION_HEADER, client.session_header, "x-session-id"))
        session = next(filter(None, map(headers.get, naming)), hints.session)
        if session and hints.agent:
            session = f"{session}/{hints.agent}"
        model = providers.model_named(str(options.get("model") or ""))
        return cls(
            as_name(session, keys),
            client.name,
            sets_headers=True,
            aside=hints.purpose in _ASIDES,
            may_compact=headers.get(COMPACTION_HEADER, "").lower() != "off",
            compacts_at=client.compacts_at(model, headers),
            scope=as_name(headers.get(SCOPE_HEADER), keys),
            user=as_name(_end_user(options), keys) if hints.device is None else None,
            device=as_name(hints.device, keys),
            keys=keys,
            subscription=providers.is_subscription(headers),
            owner=digest(*keys, *(headers.get(name, "") for name in HEADERS))[:12],
        )


def as_name(given: str | None, keys: Keys = ()) -> str | None:
    """A name that is fit to be stored and logged. Those that differ only far in still differ."""
    if not given:
        return None
    name = storable(masked(given, keys))
    if len(name) > LONGEST_NAME:
        return name[: LONGEST_NAME - 16] + digest(name)[:16]
    return name


def _end_user(options: Json) -> str | None:
    metadata = options.get("metadata")
    anthropic = metadata.get("user_id") if isinstance(metadata, dict) else None
    given = (options.get("safety_identifier"), options.get("user"), anthropic)
    return next((str(each) for each in given if isinstance(each, str | int) and each != ""), None)
