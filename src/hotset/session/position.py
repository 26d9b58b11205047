"""Where a request stands in the log of decisions, and how far its parent can be trusted."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from hotset.core.conversation.blocks import digest
from hotset.core.conversation.identity import Point, has_unguessable_id, is_echo, is_unguessable
from hotset.core.prompt.decisions import Layout, Outcome, Record
from hotset.session.caller import Caller
from hotset.session.journal import link_to, words_at
from hotset.session.manager import Manager
from hotset.wire.base import Request


class Position(Struct, frozen=True):
    conversation: str
    tip: Point
    """The end of its history."""
    parent: Layout | None = None
    """The last request that was sent on that history."""
    link: str | None = None
    """Names the reply to the parent, if the history has one."""
    unproven: int | None = None
    """From that step on, the parent may be a stranger's conversation that looks the same."""
    changed: list[str] = []
    """The conversation's later records, whose history the client has changed."""


class Locator:
    def __init__(self, manager: Manager, request: Request, caller: Caller, scope: str | None):
        self._manager, self._request, self._caller = manager, request, caller
        watch = manager.settings.watch
        # What was only watched, or drew on another scope's memory, is no request's parent.
        self._realm = digest(scope or "", str(watch)) if scope or watch else ""

    def position(self) -> Position:
        journal, history, session = (
            self._manager.journal,
            self._request.history,
            self._caller.session,
        )
        conversation = self._manager.name(session or history.name())
        tip = next(points := self._points())
        parent, changed = journal.latest_on(tip, points, conversation, named=bool(session))
        if not parent:
            return Position(conversation, tip, changed=changed)
        link = None
        if parent.record.step < tip.step:
            link = link_to(history.steps[parent.record.step + 1])
            parent = journal.answered(parent, link)
        return Position(
            conversation, tip, parent, link, self._unproven(conversation, parent.record), changed
        )

    def outcome(self, position: Position) -> Outcome | None:
        """What came back for the parent, with hidden rounds only if they are this history's."""
        parent, request = position.parent, self._request
        outcome = self._manager.journal.outcome(parent, position.link) if parent else None
        if not (parent and outcome and outcome.hidden and position.link):
            return outcome
        rounds = [request.format.parse(data) for data in outcome.hidden.messages]
        echo = request.history.steps[parent.record.step + 1].messages
        return outcome if is_echo(echo, rounds) else replace(outcome, hidden=None)

    def archived(self, position: Position, outcome: Outcome | None) -> int:
        """How many steps the archive has. The last that was sent may have grown since."""
        parent = position.parent
        if not (parent and self._manager.journal.can_build_on(parent, position.conversation)):
            return 0
        before = parent.record
        if before.side or not (outcome and outcome.archived):
            return before.archived
        end = next(point for point in self._points() if point.step <= before.step)
        closed = (end.anchor, end.variant) == (before.anchor, before.variant)
        return min(before.step + closed, position.tip.step)

    def _points(self) -> Iterator[Point]:
        head = self._request.head.digest
        for point in self._request.history.points_backwards():
            yield point._replace(
                anchor=self._realm + point.anchor, context=digest(point.context, head)
            )

    def _unproven(self, conversation: str, before: Record) -> int | None:
        caller, history = self._caller, self._request.history
        opening = None if caller.session else self._manager.name(history.opening_name)
        if before.conversation in (conversation, opening):
            same_key = before.owner in ("", caller.owner)
            if caller.session and (same_key or is_unguessable(caller.session)):
                return None
            point = next(point for point in self._points() if point.anchor == before.anchor)
            if before.words == words_at(point):
                return None
        for number in reversed(range(min(before.step + 2, len(history.steps)))):
            if has_unguessable_id(history.steps[number].messages):
                return None if number > before.step else number + 1
        return 0
