"""The shape of a client's habits. Each client's own file fills one in."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.errors import BadRequest
from hotset.providers import Model

Headers = Mapping[str, str]

USUAL_WINDOW = 1_000_000
"""Taken for a model whose window is unknown: no client lets its history grow past this."""


class Hints(Struct, frozen=True):
    """What a client says of a request, beside its messages."""

    session: str | None = None
    agent: str | None = None
    """The sub-agent that sends it, within the session."""
    purpose: str | None = None
    """Such as `compaction`, if it is no turn of the conversation."""
    device: str | None = None
    """The installation that it comes from. Empty if the `user` field is the client's own."""


def near_window(model: Model, headers: Headers) -> int:
    """The prompt size at which any agent must do something about its history."""
    return (model.window or USUAL_WINDOW) * 88 // 100


class Client(Struct, frozen=True, kw_only=True):
    """One client's habits. Its wordings are looked for in every request, since a gateway or the
    library may hide who sent it."""

    name: str
    session_header: str = ""
    """The header that names its conversation, and by which it is known."""
    hints: Callable[[Headers, Json], Hints] = lambda headers, options: Hints()
    backend: tuple[str, str] | None = None
    """A header that marks a subscription's login, and the URL that such requests go to."""

    compacts_at: Callable[[Model, Headers], int] = near_window
    """The prompt size at which it summarises its history."""
    summary_opening: str = ""
    """How it introduces that summary."""
    keeps_user_tokens: int = 0
    """How much of the user's messages it carries past a summary."""
    flattened_opening: str = ""
    """How it opens a request for a summary, if that has the whole history in one message."""

    context_openings: tuple[str, ...] = ()
    """How the texts open that it puts in the user's role, though the user did not type them."""
    users_words: tuple[str, ...] = ()
    """Patterns for the opening of a result that holds the user's own words."""
    rule_files: tuple[str, ...] = ()
    """The names of the files from which it takes standing instructions."""
    working_folder: str = ""
    """What comes before the project's path in its opening text."""
    in_view_notice: str = ""
    """What it adds to an edit's result to say that the model has the whole file in view."""


def field_in(encoded: object, name: str) -> str | None:
    """A field of an object that a client has written into a string."""
    if not (isinstance(encoded, str) and encoded.startswith("{")):
        return None
    try:
        value = jsonio.loads(encoded).get(name)
    except BadRequest:
        return None
    return value if isinstance(value, str) else None
