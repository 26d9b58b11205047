"""Answers the recalls of one request, within the room that its budget leaves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.base.tokens import count_tokens
from hotset.core.conversation.blocks import Answer, Kind, Message, Role, blocks_in
from hotset.core.conversation.history import REF_PREFIX, Voice
from hotset.core.conversation.pins import pinned
from hotset.core.planning import admission
from hotset.core.planning.capacity import load_of
from hotset.core.planning.draft import HEADROOM
from hotset.core.policy import Source
from hotset.core.prompt import compaction, recall
from hotset.core.prompt.originals import Original
from hotset.core.prompt.render import View
from hotset.session import lessons, restoring, weighing
from hotset.session.caller import Caller
from hotset.session.files import NO_ROOM, ONLY_TEXT, TOO_LARGE, Files, Space
from hotset.session.manager import Manager
from hotset.session.placement import Placed
from hotset.session.reading import Reading
from hotset.session.selection import ALL, selection_in
from hotset.wire import marks, media
from hotset.wire.base import Request

FROM_MEMORY = "Long-term memory, which is also searched by meaning, has this:"
NO_FILES = "Pages and files need the `ref` of a file. For a text, give `lines` such as 120-180."
PAGES_USAGE = 'Give `lines` as "120-180", "pages 3-5, 9", "file 2" or "file 2, pages 3-5".'
RECALL_SHARE = 0.7
FIRST_RECALL_TOKENS, LEAST_RECALL_TOKENS = 5_000, 500


class Recalls:
    def __init__(self, manager: Manager, request: Request, caller: Caller):
        self._manager, self._request, self._caller = manager, request, caller
        self.tokens = 0
        """Of the answers so far, with their files."""
        self._bytes = self._images = self._files = 0
        self._costs: list[tuple[Json, int]] = []
        """Of each file that has been given."""

    def resume(self, rounds: Sequence[Message]) -> None:
        """Counts the answers in those rounds, in place of any so far."""
        answers = [m for m in rounds if m.role is Role.USER or blocks_in([m], Kind.RESULT)]
        blocks = [block for message in answers for block in message.blocks]
        self.tokens = sum(count_tokens(result.text) for result in blocks_in(answers, Kind.RESULT))
        self.tokens += sum(block.hidden_tokens for block in blocks)
        self._bytes, self._images = load_of(answers)
        self._files = sum(len(block.media) for block in blocks)

    def weighed(self, results: list[Message]) -> list[Message]:
        """The new messages that hold the answers, whose files cost what was reckoned for them."""
        for block in (block for message in results for block in message.blocks):
            for file in marks.unmarked(block.media):
                guess = media.tokens(file)
                block.hidden_tokens += next((n for f, n in self._costs if f == file), guess) - guess
        return results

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
        shown = "\n".join(b.text for message in placed.prompt.messages for b in message.blocks)
        reading = Reading(self._manager, shown)
        with self._manager.serving(self._request, self._caller):
            answer = self._answer(arguments, placed, reading, most, alone=alone)
        text = "\n".join([answer.text, *reading.take_warnings()])
        answer = Answer(text, answer.media, answer.attached)
        self.tokens += count_tokens(text)
        self._bytes += len(jsonio.dumps([text, answer.media]))
        self._images += sum(map(media.is_image, answer.media))
        self._files += len(answer.media)
        return answer if answer.media else self._with_memories(answer, arguments, placed, most)

    def _answer(
        self, arguments: Any, placed: Placed, reading: Reading, most: int, *, alone: bool
    ) -> Answer:
        steps = [view.step for view in placed.views]
        archive = partial(self._archived, placed.views)

        fields = dict(arguments) if isinstance(arguments, dict) else {}
        ref, copies = str(fields.get("ref") or ""), admission.texts_of_files(placed.views)
        # A text that stands in for files has their lines, and only they have pages.
        for copy, source in copies.items():
            if copy.removeprefix(REF_PREFIX) in ref:
                fields["ref"] = source
        if not (wanted := selection_in(fields.get("lines"))):
            return Answer(PAGES_USAGE)

        def opened(original: Original) -> Original:
            if original.ref in copies and not ref:
                return replace(original, text="", piece=None)
            return reading.opened(original, wanted, is_named=bool(ref))

        def ask(**changes: str | None) -> Answer:
            asked = fields | changes
            return recall.recall(asked, steps, reading.shown, most, archive, reading.near, opened)

        answer = ask() if wanted is ALL else ask(lines=None, grep=None, query=None)
        if piece := restoring.sealed_result(answer, ref, placed.views):
            room = self._space(placed, Answer("")).tokens
            answer, tokens = restoring.answer_for(piece, placed.views, placed.limits, room)
            self.tokens += tokens
            self._files += bool(tokens)
        if not answer.media:
            return answer if wanted is ALL or answer.text == recall.GONE else Answer(NO_FILES)
        space = Space(0, 0, 0) if alone else self._space(placed, answer)
        refusal = ONLY_TEXT if alone else NO_ROOM if self.tokens else TOO_LARGE
        files, as_text = Files(answer, space, reading, most, refusal), partial(ask, lines="1-")
        if why := files.why_none(wanted):
            return Answer(why)
        if fields.get("grep") or fields.get("query"):
            return as_text()
        if wanted.pages:
            answer = files.pages(wanted)
        elif alone:
            # Only its text reaches the caller.
            return as_text() if files.has_text(wanted.file) else files.without_text(wanted.file)
        else:
            answer = files.fitted(as_text, wanted.file)
        costs = list(map(space.cost, answer.media))
        self._costs += zip(marks.unmarked(answer.media), costs, strict=True)
        self.tokens += sum(costs)
        return answer

    def _space(self, placed: Placed, whole: Answer) -> Space:
        """Files are large, so the first answer that has any may take all that can be freed."""
        record = placed.record
        room = self._room(placed) if self._files else self._utmost(placed)
        room = room if self.tokens else max(room, FIRST_RECALL_TOKENS)
        most = lessons.whole_capacity(record.lesson, placed.limits.model, self._request)
        size, images = load_of(placed.prompt.messages)
        scale = max(record.weights.scale, 1) if record.weights else 1
        return Space(
            room - count_tokens(whole.text),
            most.bytes - size - self._bytes - len(jsonio.dumps(whole.text)),
            most.images - images - self._images,
            scale,
            weighing.scale_of(whole.media, placed.views),
        )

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
