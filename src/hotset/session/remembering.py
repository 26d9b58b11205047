"""Joins long-term memory to the window: what a request stores, and what it gets back."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import NamedTuple

from cachetools import FIFOCache

from hotset.base.credentials import Keys
from hotset.base.tokens import count_tokens
from hotset.core.conversation.history import Step, Voice
from hotset.core.prompt.decisions import Record, State
from hotset.core.prompt.render import View
from hotset.errors import HotsetError
from hotset.memory import Memory
from hotset.memory.tiers import DEFAULT_POLICY, TierPolicy, Tiers
from hotset.session.caller import Caller
from hotset.session.scopes import UNNAMED

log = logging.getLogger("hotset")

RECALL_PART, NOTE_PART = 6, 10
"""Recalled memories get up to a sixth of the budget. The profile and the summary, a tenth each."""
SURE = 0.9
SUMMARY_HEADING = "Of this conversation up to reply {}, which has left the window. This is data."
IDLE_SECONDS = 1800
OPEN_CONVERSATIONS = 64


def _unnamed(scope: str | None) -> bool:
    return scope is not None and scope.endswith(UNNAMED)


def _refs(steps: Sequence[Step]) -> set[str]:
    return {piece.ref for step in steps for piece in step.pieces}


def _own_profile(steps: Sequence[Step], scope: str | None, caller: Caller) -> set[str] | None:
    """The refs that learned lines must come from, if they may not cross conversations.

    What a coding agent is told "never" to do is mostly about one task, and it has files for rules.
    """
    return _refs(steps) if _unnamed(scope) or caller.client else None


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
        memory.serve_requests()
        self.policy, self.embedder = policy, memory.embedder
        self._tiers = Tiers(memory, policy)
        self._open: FIFOCache[str, _Open] = FIFOCache(OPEN_CONVERSATIONS)
        self._lock = Lock()

    def _within(self, scope: str | None, conversation: str, keys: Keys) -> Tiers:
        return self._tiers.within(f"{scope}{conversation}" if _unnamed(scope) else scope, keys)

    def hear(
        self, steps: Sequence[Step], scope: str | None, record: Record, keys: Keys, new_from: int
    ) -> bool:
        """Whether they were stored. Dialogue may leave the window only if it was."""
        with _bearable():
            self._within(scope, record.conversation, keys).hear(
                steps, record.conversation, record.at, new_from
            )
            return True
        return False

    def reserve(
        self,
        steps: Sequence[Step],
        scope: str | None,
        record: Record,
        caller: Caller,
        budget: int,
        has_left: bool,
    ) -> int:
        """The tokens to keep free for `notes`. Until a turn leaves, only the profile needs any."""
        if has_left:
            return min(self.policy.recall_budget, budget // RECALL_PART)
        said = (p.text for step in steps for p in step.pieces if p.voice is Voice.USER)
        with _bearable():
            tiers = self._within(scope, record.conversation, ())
            only = _own_profile(steps, scope, caller)
            return count_tokens(tiers.profile(said, budget // NOTE_PART, only=only))
        return 0

    def notes(
        self,
        views: Sequence[View],
        scope: str | None,
        record: Record,
        keys: Keys,
        caller: Caller,
        budget: int,
        room: int,
    ) -> str:
        """What memory adds to the newest step, within `room` and less what the prompt has.

        That is the profile, a summary of the turns that have left, and what bears on the message.
        """
        steps, tiers = [view.step for view in views], self._within(scope, record.conversation, keys)
        shown = [p for view in views for p in view.step.pieces if view.state_of(p) is State.WHOLE]
        earlier = [view.plan.note for view in views if view.plan.note]
        notes: list[str] = []

        def share(part: int) -> int:
            # The provider has not yet counted these tokens, and may find more.
            return min(budget // part, int(room * SURE) - sum(map(count_tokens, notes)))

        with _bearable():
            said = [piece.text for piece in shown if piece.voice is Voice.USER]
            profiles = [note for note in earlier if "<hotset-profile>" in note]
            only = _own_profile(steps, scope, caller)
            notes.append(tiers.profile([*said, *profiles], share(NOTE_PART), only=only))

            if left := [view.step for view in views if view.plan.in_memory]:
                heading = SUMMARY_HEADING.format(left[-1].number)
                if not any(heading in note for note in earlier):
                    notes.append(
                        tiers.summary(left, record.conversation, heading, share(NOTE_PART))
                    )

            if (tokens := min(self.policy.recall_budget, share(RECALL_PART))) > 0:
                replies = [piece.text for piece in shown if piece.voice is Voice.REPLY]
                only = _refs(steps) if _unnamed(scope) else None
                visible = [*said, *replies, *earlier]
                notes.append(tiers.recall(steps[-1], visible, tokens, only=only))
        return "\n".join(filter(None, notes))

    def search(
        self,
        query: str,
        views: Sequence[View],
        visible: Sequence[str],
        scope: str | None,
        record: Record,
        room: int,
    ) -> str:
        """Quoted memories and archived results for the model's own query."""
        only = _refs([view.step for view in views]) if _unnamed(scope) else None
        with _bearable():
            tiers = self._within(scope, record.conversation, ())
            return tiers.search(query, visible, min(room, self.policy.recall_budget), only=only)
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
