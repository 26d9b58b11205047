"""Message content, which most formats give as a string or as a list of typed parts."""

import re
from typing import Annotated, Any

from msgspec import Meta, Struct

from hotset.logs.events import Call, Event, EventKind
from hotset.logs.readers.records import Tally

MOST_TOKENS = 10**12
Count = Annotated[int, Meta(ge=0, le=MOST_TOKENS)]
"""Of tokens. A record with an impossible one is skipped like any other bad record."""
Moment = Annotated[float, Meta(ge=-1e19, le=1e19)]
"""In any unit since 1970. Unbounded, it would take the strings "nan" and "inf" too."""
_KNOWN_PARTS = re.compile("text|thinking|image|document|tool_use|tool_result|toolCall")


class Part(Struct, gc=False):
    type: str = "text"
    text: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    arguments: Any = None
    tool_use_id: str = ""
    content: "str | list[Part | str] | Part | None" = None


Content = str | list[Part | str] | Part | None


def parts_of(content: Content) -> list[Part]:
    items = content if isinstance(content, list) else [content] if content else []
    return [Part(text=item) if isinstance(item, str) else item for item in items]


def text_of(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "\n".join([part.text for part in parts_of(content) if part.text])


def calls_in(content: Content) -> list[Call]:
    return [
        Call(part.id or "", part.name or "", part.arguments if part.input is None else part.input)
        for part in parts_of(content)
        if part.type in ("tool_use", "toolCall")
    ]


def said(kind: EventKind, content: Content, call_id: str = "") -> Event:
    if isinstance(content, str):
        return Event(kind, content, call_id=call_id)
    images = sum("image" in part.type for part in parts_of(content))
    return Event(kind, text_of(content), call_id=call_id, images=images)


def report_unknown_parts(content: Content, tally: Tally) -> None:
    for part in content if isinstance(content, list) else ():
        if isinstance(part, Part) and not _KNOWN_PARTS.search(part.type):
            tally.not_understood("content", part.type)


def user_turn(content: Content) -> list[Event]:
    """In the Messages API a user's turn holds the results too."""
    events = [
        said(EventKind.RESULT, part.content, part.tool_use_id)
        for part in parts_of(content)
        if part.type == "tool_result"
    ]
    words = said(EventKind.USER, content)
    return [*events, words] if words.text or words.images else events
