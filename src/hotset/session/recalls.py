"""Answers the recalls of one request, within the room that its budget leaves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hotset.base.tokens import count_tokens
from hotset.core.conversation.blocks import Answer
from hotset.core.conversation.history import Voice
from hotset.core.policy import Source
from hotset.core.prompt import compaction, recall
from hotset.core.prompt.originals import Original
from hotset.core.prompt.render import View
from hotset.session.caller import Caller
from hotset.session.manager import Manager
from hotset.session.placement import Placed
from hotset.wire.base import Request

FROM_MEMORY = "Long-term memory, which is also searched by meaning, has this:"
RECALL_SHARE = 0.7
FIRST_RECALL_TOKENS, LEAST_RECALL_TOKENS = 5_000, 500


class Recalls:
    def __init__(self, manager: Manager, request: Request, caller: Caller):
        self._manager, self._request, self._caller = manager, request, caller
        self.tokens = 0
        """Of the answers so far."""

    def has_room(self, placed: Placed) -> bool:
        return not self.tokens or self._room(placed) >= LEAST_RECALL_TOKENS

    def recall(self, arguments: Any, placed: Placed, *, alone: bool = False) -> Answer:
        if alone:
            self.tokens = 0
        record = placed.record
        most = min(self._room(placed), int(record.budget / record.ratio / 2))
        # Getting one text back whole matters more than one request over a tiny budget.
        most = max(most, LEAST_RECALL_TOKENS if self.tokens else FIRST_RECALL_TOKENS)
        if window := placed.limits.model.window:
            most = min(most, int(window / record.ratio / 3))
        steps = [view.step for view in placed.views]
        shown = "\n".join(b.text for message in placed.prompt.messages for b in message.blocks)
        with self._manager.serving(self._request, self._caller):
            answer = recall.recall(
                arguments, steps, shown, most, partial(self._archived, placed.views)
            )
        self.tokens += count_tokens(answer.text)
        return self._with_memories(answer, arguments, placed, most)

    def _with_memories(self, answer: Answer, arguments: Any, placed: Placed, most: int) -> Answer:
        """A query of the whole conversation also searches long-term memory, by meaning too."""
        remembering, record = self._manager.remembering, placed.record
        if not (remembering and record.remembered and (query := _open_query(arguments))):
            return answer
        shown = [block.text for message in placed.prompt.messages for block in message.blocks]
        room = most - count_tokens(answer.text)
        found = remembering.search(
            query, placed.views, [*shown, answer.text], placed.scope, record, room
        )
        self.tokens += count_tokens(found)
        return Answer(f"{answer.text}\n{FROM_MEMORY}\n{found}") if found else answer

    def _room(self, placed: Placed) -> int:
        """What older results could be made to give up, less what has been recalled already."""
        record, views = placed.record, placed.views
        taken = record.head + views[0].tokens + (views[-1].tokens if record.step else 0)
        return int(record.budget / record.ratio * RECALL_SHARE) - taken - self.tokens

    def _archived(self, views: Sequence[View], ref: str | None) -> Sequence[Original]:
        """A ref resolves for the conversation that made it, and for one whose prompt quotes it."""
        manager, caller = self._manager, self._caller
        if ref is None:
            summarised = compaction.opens_with_summary(self._request.history)
            return manager.archive(caller, list(Voice)) if summarised else []
        store, attempt = manager.store, manager.journal.attempt
        named = manager.may_search_archive(caller)
        if named and (found := attempt(lambda: store.original(ref, caller.session))):
            return [found]
        # A ref shows that its holder has seen the text, and says nothing of the call behind it.
        found = attempt(lambda: store.original(ref)) if _quotes(views, ref) else None
        return [replace(found, label="an earlier text")] if found else []


def _open_query(arguments: Any) -> str:
    """The query of a call that nothing else narrows."""
    fields = arguments if isinstance(arguments, dict) else {}
    given = {name: value for name, value in fields.items() if value not in (None, "")}
    return str(given["query"]) if given.keys() == {"query"} else ""


def _quotes(views: Sequence[View], ref: str) -> bool:
    pieces = (piece for view in views for piece in view.step.pieces)
    texts = [piece.text for piece in pieces if piece.action.source is not Source.RECALL]
    texts += [text for view in views for text in (view.plan.fold or "", view.plan.note)]
    return any(ref in text for text in texts)
