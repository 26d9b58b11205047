"""Joins long-term memory to the window: what a request stores, and what it gets back."""

import logging
import re
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

from hotset.core.history import Step, Voice
from hotset.core.records import Record, State
from hotset.core.render import View
from hotset.errors import HotsetError
from hotset.memory import Memory, project_scope
from hotset.memory.tiers import DEFAULT_POLICY, TierPolicy, Tiers
from hotset.wire.base import Request

log = logging.getLogger("hotset")

IDLE_SECONDS = 1800
OPEN_CONVERSATIONS = 64
# Where Claude Code, opencode and Codex say which project they are working in.
_WORKING_FOLDER = re.compile(r"(?:[Ww]orking directory: |<cwd>)([^\n<]{1,500})")


def project_of(request: Request) -> str | None:
    opening = (p.text for p in request.history.steps[0].pieces)
    found = (_WORKING_FOLDER.search(text) for text in (request.system_text, *opening))
    folder = next((match[1].strip() for match in found if match), None)
    return project_scope(Path(folder)) if folder and "\0" not in folder else None


@contextmanager
def _bearable() -> Iterator[None]:
    try:
        yield
    except HotsetError as error:
        log.warning("Long-term memory failed, so this request goes on without it: %s", error)


class Remembering:
    def __init__(self, memory: Memory, policy: TierPolicy = DEFAULT_POLICY):
        self.policy = policy
        self._tiers = Tiers(memory, policy)
        self._open: OrderedDict[str, tuple[Tiers, Sequence[Step], float]] = OrderedDict()
        self._lock = Lock()

    def hear(self, steps: Sequence[Step], scope: str | None, record: Record) -> bool:
        """Whether they were stored. Dialogue may leave the window only if it was."""
        with _bearable():
            self._tiers.within(scope).hear(steps, record.conversation, record.at)
            return True
        return False

    def recall(self, views: Sequence[View], scope: str | None, tokens: int) -> str:
        visible = [
            piece.text
            for view in views
            for piece in view.step.pieces
            if piece.voice in (Voice.USER, Voice.REPLY) and view.state_of(piece) is State.WHOLE
        ]
        with _bearable():
            return self._tiers.within(scope).recall(views[-1].step, visible, tokens)
        return ""

    def after(
        self, views: Sequence[View], reply: Step, scope: str | None, record: Record, name: str
    ) -> None:
        """Behind the reply: it is stored, and so are the results that this request evicted."""
        tiers = self._tiers.within(scope)
        changed = [views[number] for number in record.plans if number < len(views)]
        with _bearable():
            tiers.hear([reply], name, record.at)
            left = (p for view in changed for p in view.step.results if view.edit_of(p))
            tiers.retire(left, record.at)
        with self._lock:
            self._open.pop(name, None)
            self._open[name] = (tiers, [*(view.step for view in views), reply], record.at)
        self.finish(before=record.at - IDLE_SECONDS)

    def finish(self, before: float = float("inf")) -> None:
        """Each conversation that has been idle since `before` leaves its summary."""
        while True:
            with self._lock:
                name, (tiers, steps, at) = next(iter(self._open.items()), ("", (None, (), before)))
                if tiers is None or (at >= before and len(self._open) <= OPEN_CONVERSATIONS):
                    return
                del self._open[name]
            with _bearable():
                tiers.finish(steps, name, at)

    def close(self) -> None:
        self.finish()
        self._tiers.flush()
