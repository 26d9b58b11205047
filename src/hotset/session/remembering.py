"""Joins long-term memory to the window: what a request stores, and what it gets back."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import NamedTuple

from cachetools import FIFOCache

from hotset.base.credentials import Keys
from hotset.core.conversation.history import Step, Voice
from hotset.core.prompt.decisions import Record, State
from hotset.core.prompt.render import View
from hotset.errors import HotsetError
from hotset.memory import Memory
from hotset.memory.tiers import DEFAULT_POLICY, TierPolicy, Tiers
from hotset.session.scopes import UNNAMED

log = logging.getLogger("hotset")

IDLE_SECONDS = 1800
OPEN_CONVERSATIONS = 64


def _unnamed(scope: str | None) -> bool:
    return scope is not None and scope.endswith(UNNAMED)


@contextmanager
def _bearable() -> Iterator[None]:
    try:
        yield
    except HotsetError as error:
        log.warning("Long-term memory failed, so this request goes on without it: %s", error)


class _Open(NamedTuple):
    """A conversation that has yet to leave its summary."""

    name: str
    tiers: Tiers
    steps: Sequence[Step]
    at: float

    def finish(self) -> None:
        with _bearable():
            self.tiers.finish(self.steps, self.name, self.at)


class Remembering:
    def __init__(self, memory: Memory, policy: TierPolicy = DEFAULT_POLICY):
        self.policy = policy
        self._tiers = Tiers(memory, policy)
        self._open: FIFOCache[str, _Open] = FIFOCache(OPEN_CONVERSATIONS)
        self._lock = Lock()

    def _within(self, scope: str | None, conversation: str, keys: Keys) -> Tiers:
        return self._tiers.within(f"{scope}{conversation}" if _unnamed(scope) else scope, keys)

    def hear(self, steps: Sequence[Step], scope: str | None, record: Record, keys: Keys) -> bool:
        """Whether they were stored. Dialogue may leave the window only if it was."""
        with _bearable():
            self._within(scope, record.conversation, keys).hear(
                steps, record.conversation, record.at
            )
            return True
        return False

    def recall(
        self, views: Sequence[View], scope: str | None, record: Record, keys: Keys, tokens: int
    ) -> str:
        visible = [
            piece.text
            for view in views
            for piece in view.step.pieces
            if piece.voice in (Voice.USER, Voice.REPLY) and view.state_of(piece) is State.WHOLE
        ]
        own = {p.ref for view in views for p in view.step.pieces} if _unnamed(scope) else None
        with _bearable():
            tiers = self._within(scope, record.conversation, keys)
            return tiers.recall(views[-1].step, visible, tokens, only=own)
        return ""

    def after(
        self,
        views: Sequence[View],
        reply: Step,
        scope: str | None,
        record: Record,
        keys: Keys,
        name: str,
    ) -> None:
        """Behind the reply: it is stored, and so are the results that this request evicted."""
        tiers = self._within(scope, name, keys)
        changed = [views[number] for number in record.plans if number < len(views)]
        with _bearable():
            tiers.hear([reply], name, record.at)
            left = (p for view in changed for p in view.step.results if view.edit_of(p))
            tiers.retire(left, record.at)
        steps = [*(view.step for view in views), reply]
        with self._lock:
            is_full = name not in self._open and len(self._open) == self._open.maxsize
            oldest = self._open.popitem()[1] if is_full else None
            self._open[name] = _Open(name, tiers, steps, record.at)
        if oldest:
            oldest.finish()
        self.finish(before=record.at - IDLE_SECONDS)

    def finish(self, before: float = float("inf")) -> None:
        """Each conversation that has been idle since `before` leaves its summary."""
        with self._lock:
            idle = [each for each in self._open.values() if each.at < before]
            for conversation in idle:
                del self._open[conversation.name]
        for conversation in idle:
            conversation.finish()

    def close(self) -> None:
        self.finish()
        self._tiers.flush()
