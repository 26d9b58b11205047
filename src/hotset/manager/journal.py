"""Finds a request's place in the log of decisions, and keeps working when the store does not."""

import logging
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from operator import attrgetter
from threading import Lock
from typing import TypeVar

from msgspec.structs import replace

from hotset.core.blocks import digest
from hotset.core.history import Step
from hotset.core.identity import Point
from hotset.core.records import Layout, Outcome, Record, StepPlan
from hotset.errors import ForeignStore, StoreError
from hotset.store.batch import Batch
from hotset.store.sql import Candidate, Store

T = TypeVar("T")
log = logging.getLogger("hotset")

REMEMBERED_LAYOUTS = 1024
ANCHORS_AT_ONCE = 400
RETRY_SECONDS = 5
_AS_CANDIDATE = attrgetter(*Candidate._fields)


def link_to(reply: Step) -> str:
    """Names a reply. Two tries can say the same words, and then only their thinking differs."""
    seals = [block.seal for message in reply.messages for block in message.blocks if block.seal]
    return f"{reply.link}/{digest(*seals)}" if seals else reply.link


def words_at(point: Point) -> str:
    return f"{point.content}:{point.context}"


def _words(link: str | None) -> str | None:
    """What is left of a link when the client has dropped the thinking."""
    return link and link.partition("/")[0]


class Journal:
    def __init__(self, store: Store, clock: Callable[[], float]):
        self.store, self.clock = store, clock
        self.failed_at: float | None = None
        self._layouts: OrderedDict[str, Layout] = OrderedDict()
        self._by_anchor: dict[str, dict[str, Candidate]] = defaultdict(dict)
        self._lock = Lock()

    def attempt(self, action: Callable[[], T]) -> T | None:
        """None if the store fails. It is then left alone a while, so that no one waits on it."""
        if self.failed_at is not None and 0 <= self.clock() - self.failed_at < RETRY_SECONDS:
            return None
        try:
            return action()
        except ForeignStore:
            raise
        except StoreError as error:
            log.warning("%s. Planning in memory until it works again; nothing is lost.", error)
            self.failed_at = self.clock()
            return None

    def latest_on(
        self, tip: Point, backwards: Iterator[Point], conversation: str, *, named: bool
    ) -> tuple[Layout | None, list[str]]:
        """The last request that was sent on the history that has these points, newest first.

        With it come the keys of the conversation's later records, whose history has been changed.
        """
        changed: list[str] = []
        near, farther = [tip], []
        for point in backwards:
            if point.step < tip.step - 1:
                farther = [point]
                break
            near.append(point)
        for points in _batches(iter(near), chain(farther, backwards)):
            for candidate in self._ranked(points, conversation, named, changed):
                if layout := self._layout(candidate.key):
                    return layout, changed
        return None, changed

    def _ranked(
        self, points: Sequence[Point], conversation: str, named: bool, changed: list[str]
    ) -> list[Candidate]:
        by_anchor = {point.anchor: (rank, point) for rank, point in enumerate(points)}
        with self._lock:
            known = {
                candidate: self._layouts[key]
                for anchor in by_anchor
                for key, candidate in self._by_anchor.get(anchor, {}).items()
            }
        stored = self.attempt(lambda: self.store.candidates(list(by_anchor)))
        for missing in known.keys() - stored if stored is not None else ():
            known[missing].saved = False
        found = known.keys() | (stored or ())
        ranked = []
        for candidate in found:
            rank, point = by_anchor[candidate.anchor]
            own = candidate.conversation == conversation
            content, colon, context = candidate.words.partition(":")
            same_content = content == point.content if colon else own
            if candidate.variant != point.variant or not same_content:
                changed += [candidate.key] * own
                continue
            # Strangers open alike, so only a shared reply makes another conversation a parent.
            if own or point.step > 0 or not named or points[0].step > 0:
                reworded = context != point.context
                order = (not own, rank, reworded) if named else (reworded, rank, not own)
                ranked.append((*order, -candidate.depth, candidate))
        return [entry[-1] for entry in sorted(ranked)]

    def _layout(self, key: str) -> Layout | None:
        with self._lock:
            if known := self._layouts.get(key):
                return known
        record = self.attempt(lambda: self.store.record(key))
        return self._built(record) if record else None

    def _built(self, record: Record) -> Layout | None:
        """None if part of its line has been purged."""
        parent = self._layouts.get(record.parent or "")
        if record.whole or parent:
            base = parent.plans if parent and not record.whole else {}
            return self._remember(Layout(record, base | record.plans))
        plans: dict[int, StepPlan] = {}
        for ancestor in self.attempt(lambda: self.store.ancestry(record.key)) or []:
            plans = ancestor.plans | plans if ancestor.plans else plans
            if ancestor.whole:
                return self._remember(Layout(record, plans))
        return None

    def seal(self, layout: Layout, parent: Layout | None, *, may_wait: bool = False) -> Layout:
        """Save a record before its request leaves. If another got there first, that one stands.

        One that decides nothing `may_wait` for its reply, since to lose it loses no stub. Not so
        where thinking is bound: only the record shows that hotset sent the prompt it is bound to.
        """
        record = layout.record
        if not (parent and parent.saved and parent.record.conversation == record.conversation):
            # So it survives a store that missed its parent, or a purge of the parent.
            record = layout.record = replace(record, plans=layout.plans, whole=True)
        elif may_wait and not (record.plans or record.cold or record.binds):
            layout.saved, layout.pending = False, True
            return self._remember(layout)
        winner = self.attempt(lambda: self.store.seal(record))
        layout.saved = winner is not None
        if winner is not None and winner is not record:
            return self._built(winner) or layout
        return self._remember(layout)

    def catch_up(self, batch: Batch, layout: Layout) -> None:
        """Add a record that has waited. It is `saved` only once the batch is committed."""

        def committed(saved: bool) -> None:
            layout.saved = saved

        if layout.pending:
            self.store.seal_late(batch, layout.record)
            layout.pending = False
            batch.listeners.append(committed)

    def settle(self, layout: Layout) -> None:
        """Save a record that has waited, with no reply, unless its parent has been purged."""

        def stored() -> Record | None:
            with self.store.transaction(write=True) as sql:
                self.store.seal_late(sql, layout.record)
            return self.store.record(layout.record.key)

        layout.pending = False
        layout.saved = self.attempt(stored) is not None

    def commit(self, batch: Batch) -> None:
        committed = False
        try:
            committed = bool(self.attempt(lambda: batch.commit(self.store)))
        finally:
            for listener in batch.listeners:
                listener(committed)

    def answered(self, layout: Layout, link: str) -> Layout:
        """A place may have been planned more than once. The plan that led to this reply stands."""
        place, earlier, alike = (layout.record.anchor, layout.record.variant), layout, None
        while (outcome := self.outcome(earlier, link)) is None or outcome.link != link:
            if outcome and _words(outcome.link) == _words(link):
                alike = alike or earlier
            parent = self._layout(earlier.record.parent) if earlier.record.parent else None
            if not parent or (parent.record.anchor, parent.record.variant) != place:
                return alike or layout
            earlier = parent
        return earlier

    def outcome(self, layout: Layout, link: str | None) -> Outcome | None:
        """Of the reply that the client echoed. Any other still tells the time and the scale."""
        if link not in layout.outcomes:
            stored = self.attempt(lambda: self.store.outcomes(layout.record.key)) or []
            layout.outcomes = {outcome.link: outcome for outcome in stored} | layout.outcomes
        if link in layout.outcomes:
            return layout.outcomes[link]
        newest_first = sorted(layout.outcomes.values(), key=lambda outcome: outcome.at)[::-1]
        alike = (outcome for outcome in newest_first if _words(outcome.link) == _words(link))
        # Packing a request leaves an outcome with no usage, which must not hide one that has it.
        others = sorted(newest_first, key=lambda outcome: outcome.ratio is None)
        return next(alike, None) or next((replace(o, detour=None) for o in others), None)

    def _remember(self, layout: Layout) -> Layout:
        record = layout.record
        with self._lock:
            layout = self._layouts.setdefault(record.key, layout)
            self._by_anchor[record.anchor][record.key] = Candidate._make(_AS_CANDIDATE(record))
            while len(self._layouts) > REMEMBERED_LAYOUTS:
                old = self._layouts.popitem(last=False)[1].record
                del self._by_anchor[old.anchor][old.key]
                if not self._by_anchor[old.anchor]:
                    del self._by_anchor[old.anchor]
        return layout


def _batches(*runs: Iterator[Point]) -> Iterator[list[Point]]:
    for points in runs:
        while batch := list(islice(points, ANCHORS_AT_ONCE)):
            yield batch
