"""Cache marks in a Messages request: four at most, and long lifetimes before short ones."""

from collections.abc import Sequence

from hotset.base import jsonio
from hotset.base.jsonio import Bytes, Json
from hotset.core.conversation.blocks import Message, Role
from hotset.wire.base import Outgoing, Request, parts_of

MOST = 4
RECENT = 8
"""A client's moving mark is on one of so many last messages."""
SHORT, LONG = "5m", "1h"
SECONDS = {SHORT: 300, LONG: 3600}
KEY = "cache_control"


def lifetimes(parts: Sequence[Json]) -> list[str]:
    found = []
    for part in parts:
        if isinstance(inner := part.get("content"), list):
            found += lifetimes([item for item in inner if isinstance(item, dict)])
        if isinstance(mark := part.get(KEY), dict):
            found.append(str(mark.get("ttl") or SHORT))
    return found


def unmarked(parts: Sequence[Json]) -> list[Json]:
    return [{key: value for key, value in part.items() if key != KEY} for part in parts]


def _mark(lifetime: str) -> Json:
    return {KEY: {"type": "ephemeral"} | ({"ttl": lifetime} if lifetime != SHORT else {})}


def _marked(message: Message, lifetime: str) -> Message | None:
    parts = parts_of(message.data.get("content"), "text")
    if not parts or parts[-1].get("type") not in ("text", "tool_result", "image", "document"):
        return None
    content = [*parts[:-1], parts[-1] | _mark(lifetime)]
    return Message(message.role, message.blocks, message.data | {"content": content}, [lifetime])


def place(fields: dict[str, Bytes], request: Request, outgoing: Outgoing) -> list[Message]:
    """Add hotset's marks. A head mark that the next one makes needless gives up its slot."""
    messages = list(outgoing.messages)
    if not outgoing.marks and not outgoing.long_head:
        return messages
    head, automatic = request.head.marks, lifetimes([request.options])
    theirs = [(n, lifetime) for n, message in enumerate(messages) for lifetime in message.marks]
    theirs += [(len(messages) - 1, lifetime) for lifetime in automatic]
    if not theirs:
        return messages
    needless = [n for n in range(len(head) - 1) if head[n] == head[n + 1]]
    free = MOST - len(head) - len(theirs)
    crowded = len(outgoing.marks) > free + len(needless)
    if crowded and len(theirs) > 1 and max(outgoing.marks) > theirs[-1][0]:
        # A hidden round follows the client's marks, and needs one more than their first does.
        first = messages[theirs[0][0]]
        parts = unmarked(parts_of(first.data.get("content"), "text"))
        if not lifetimes(parts):
            messages[theirs[0][0]] = Message(
                first.role, first.blocks, first.data | {"content": parts}
            )
            free += len(first.marks)
            theirs = theirs[len(first.marks) :] or theirs[-1:]
    added = 0
    for index in outgoing.marks:
        while index and messages[index].role is Role.SYSTEM:
            index -= 1
        if added >= free + len(needless) or any(n == index for n, _ in theirs):
            continue
        lifetime = next((lifetime for n, lifetime in theirs if n > index), theirs[-1][1])
        if not messages[index].marks and (marked := _marked(messages[index], lifetime)):
            messages[index] = marked
            added += 1
    dropped = needless[: max(added - free, 0)]
    if dropped or (outgoing.long_head and SHORT in head):
        _revise_head(fields, dropped, lengthen=outgoing.long_head)
    return messages


def _revise_head(fields: dict[str, Bytes], dropped: Sequence[int], *, lengthen: bool) -> None:
    position = 0
    for name in ("tools", "system"):
        raws = jsonio.items(fields[name]) if name in fields else None
        for index, raw in enumerate(raws or ()):
            if raws and KEY.encode() in bytes(raw) and (part := jsonio.loads(raw)).get(KEY):
                if position in dropped:
                    raws[index] = jsonio.dumps(unmarked([part])[0])
                elif lengthen:
                    raws[index] = jsonio.dumps(part | {KEY: part[KEY] | {"ttl": LONG}})
                position += 1
        if raws:
            fields[name] = b"[%b]" % b",".join(raws)
