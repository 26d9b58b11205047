"""Finds what logs repeat of each other, so that it counts once.

Forks, resumed conversations and side files copy history, usage and all. Each log is first
surveyed for the ids of its events; an event then counts in the first log that has it.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from xxhash import xxh3_64_intdigest

from hotset.logs.events import Conversation, EventKind


def _hashes(ids: Sequence[str]) -> list[int]:
    return [xxh3_64_intdigest(id.encode(errors="replace")) for id in ids]


def _packed(hashes: set[int]) -> bytes:
    """Eight bytes an id, since every log's are in memory at once."""
    return array("Q", sorted(hashes)).tobytes()


@dataclass
class Survey:
    ids: bytes = b""
    copy_of: bytes = b""
    ended: float = 0
    """When its last reply came. A copy ends later than the history that it repeats."""
    sessions: list[str] = field(default_factory=list)
    sub_agents: list[str] = field(default_factory=list)

    def add(self, conversation: Conversation) -> None:
        own = [event for event in conversation.events if not event.copied]
        self.ids += _packed({number for event in own for number in _hashes(event.ids)})
        self.copy_of += _packed({number for event in own for number in _hashes(event.copy_of)})
        self.ended = max([self.ended, *(event.at for event in own if event.at)])
        self.sessions += filter(None, [conversation.session])
        self.sub_agents += conversation.sub_agents


@dataclass(frozen=True)
class Repeats:
    """What one log shares with the others."""

    counted: bytes = b""
    """Its ids that an earlier log has."""
    originals: bytes = b""
    """Those of its `copy_of` that any log has."""

    def __bool__(self) -> bool:
        return bool(self.counted or self.originals)


def find_repeats(surveys: Sequence[Survey]) -> list[Repeats]:
    """For each log, in the order in which they are to count."""
    every = np.frombuffer(b"".join(survey.ids for survey in surveys), np.uint64)
    distinct, firsts = np.unique(every, return_index=True)
    found, start = [], 0
    for survey in surveys:
        ids, sought = np.frombuffer(survey.ids, np.uint64), np.frombuffer(survey.copy_of, np.uint64)
        earlier = firsts[np.searchsorted(distinct, ids)] < start
        present = np.searchsorted(distinct, sought, "right") > np.searchsorted(distinct, sought)
        found.append(Repeats(ids[earlier].tobytes(), sought[present].tobytes()))
        start += len(ids)
    return found


class Marker:
    """Marks the copies in one log's conversations, which may also repeat each other."""

    def __init__(self, repeats: Repeats) -> None:
        self.counted = set(array("Q", repeats.counted))
        self.originals = set(array("Q", repeats.originals))

    def mark(self, conversation: Conversation) -> None:
        copied_calls: dict[str, bool] = {}
        for event in conversation.events:
            if not event.copied:
                ids = _hashes(event.ids)
                event.copied = not (
                    self.counted.isdisjoint(ids)
                    and self.originals.isdisjoint(_hashes(event.copy_of))
                )
                self.counted.update(ids)
            if event.kind is EventKind.REPLY:
                copied_calls |= {call.id: event.copied and bool(event.ids) for call in event.calls}
            elif event.kind is EventKind.RESULT:
                event.copied |= copied_calls.get(event.call_id, False)
