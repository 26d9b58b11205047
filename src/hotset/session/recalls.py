"""Answers the recalls of one request, within the room that its budget leaves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hotset.base import jsonio
from hotset.base.tokens import count_tokens
from hotset.core.conversation.blocks import Answer, Kind, Message, Role, blocks_in
from hotset.core.conversation.history import Voice
from hotset.core.conversation.pins import pinned
from hotset.core.planning.capacity import load_of
from hotset.core.planning.draft import HEADROOM
from hotset.core.policy import Source
from hotset.core.prompt import compaction, recall, search
from hotset.core.prompt.originals import Original
from hotset.core.prompt.render import View
from hotset.session import lessons
from hotset.session.caller import Caller
from hotset.session.manager import Manager
from hotset.session.placement import Placed
from hotset.wire import media
from hotset.wire.base import Request

FROM_MEMORY = "Long-term memory, which is also searched by meaning, has this:"
NO_ROOM = (
    "[{} not given: no room beside what you have just recalled. Use that first. After another "
    "tool's result or the user's next message, recall this before anything else.]"
)
TOO_LARGE = (
    "[{} not given: too large for the room that this conversation has. "
    "Get the part that you need with another tool, or ask the user for it.]"
)
UNREAD = "[{:,} passages are searched only by keywords so far. A later query may find more.]"
RECALL_SHARE = 0.7
FIRST_RECALL_TOKENS, LEAST_RECALL_TOKENS = 5_000, 500


class _Meaning:
    """One query's search by meaning, if there is an embedder."""

    def __init__(self, manager: Manager, shown: str):
        self._manager, self._shown = manager, shown
        self.unread = 0

    def near(self, query: str, texts: Sequence[str]) -> list[int]:
        if not (finder := self._manager.finder):
            return []
        lines = set(self._shown.splitlines())
        # There may not be time for all, and the model can read what is in sight for itself.
        order = sorted(range(len(texts)), key=lambda n: lines.issuperset(texts[n].splitlines()))
        found, self.unread = finder.nearest(query, [texts[n] for n in order], search.NEAREST)
        return [order[n] for n in found]


class Recalls:
    def __init__(self, manager: Manager, request: Request, caller: Caller):
        self._manager, self._request, self._caller = manager, request, caller
        self.tokens = 0
        """Of the answers so far, with their files."""
        self._bytes = self._images = self._files = 0

    def resume(self, rounds: Sequence[Message]) -> None:
        """Counts the answers in those rounds, in place of any so far."""
        answers = [m for m in rounds if m.role is Role.USER or blocks_in([m], Kind.RESULT)]
        blocks = [block for message in answers for block in message.blocks]
        self.tokens = sum(count_tokens(result.text) for result in blocks_in(answers, Kind.RESULT))
        self.tokens += sum(block.hidden_tokens for block in blocks)
        self._bytes, self._images = load_of(answers)
        self._files = sum(len(block.media) for block in blocks)

    def has_room(self, placed: Placed) -> bool:
        return not self.tokens or self._room(placed) >= LEAST_RECALL_TOKENS

    def recall(self, arguments: Any, placed: Placed, *, alone: bool = False) -> Answer:
        if alone:
            self.resume([])
        record = placed.record
        most = min(self._room(placed), int(record.budget / record.ratio / 2))
        # Getting one text back whole matters more than one request over a tiny budget.
        most = max(most, LEAST_RECALL_TOKENS if self.tokens else FIRST_RECALL_TOKENS)
        if window := placed.limits.model.window:
            most = min(most, int(window / record.ratio / 3))
        steps = [view.step for view in placed.views]
        shown = "\n".join(b.text for message in placed.prompt.messages for b in message.blocks)
        archive, meaning = partial(self._archived, placed.views), _Meaning(self._manager, shown)
        with self._manager.serving(self._request, self._caller):
            answer = recall.recall(arguments, steps, shown, most, archive, meaning.near)
        if meaning.unread:
            answer = Answer(f"{answer.text}\n{UNREAD.format(meaning.unread)}")
        is_first = not self.tokens
        self.tokens += count_tokens(answer.text)
        self._bytes += len(jsonio.dumps(answer.text))
        if answer.media:
            return self._with_files_that_fit(answer, placed, is_first=is_first)
        return self._with_memories(answer, arguments, placed, most)

    def _with_files_that_fit(self, answer: Answer, placed: Placed, *, is_first: bool) -> Answer:
        """A file cannot be cut, so the first answer that has any may take all that can be freed."""
        room = self._room(placed) if self._files else self._utmost(placed)
        room = max(room, FIRST_RECALL_TOKENS) if is_first else room
        most = lessons.whole_capacity(placed.record.lesson, placed.limits.model, self._request)
        size, images = load_of(placed.prompt.messages)
        for given, file in enumerate(answer.media):
            tokens, image = media.tokens(file), media.is_image(file)
            length = len(jsonio.dumps(file))
            if (
                tokens > room
                or size + self._bytes + length > most.bytes
                or images + self._images + image > most.images
            ):
                which = f"Its files after the first {given} are" if given else "The file is"
                why = (TOO_LARGE if is_first else NO_ROOM).format(which)
                return Answer(
                    f"{answer.text.rstrip()}\n{why}", answer.media[:given], answer.attached
                )
            room -= tokens
            self.tokens += tokens
            self._bytes += length
            self._images += image
            self._files += 1
        return answer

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

    def _utmost(self, placed: Placed) -> int:
        """As `_room`, if all left but the user's words, pins and the newest step."""
        record, views = placed.record, placed.views
        limit = min(record.budget, placed.limits.model.window or record.budget)
        steps = [view.step for view in views[placed.limits.floor : -1] if not view.in_memory]
        said = (p for step in steps for p in step.pieces if p.voice in (Voice.USER, Voice.SYSTEM))
        staying = sum(piece.tokens for piece in {*said, *pinned(steps, placed.limits.pins)})
        taken = record.head + staying + views[-1].tokens + self.tokens
        return int(limit * HEADROOM / record.ratio) - taken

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
