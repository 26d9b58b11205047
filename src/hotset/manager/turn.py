"""One request of a client, with however many rounds with the provider it takes."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from itertools import chain, groupby
from typing import Any

from propcache import cached_property

from hotset.core import compaction, flattened, recall
from hotset.core.blocks import Answer, Block, Kind, Message
from hotset.core.guard import Guard, Refusal
from hotset.core.history import Piece, Step, Voice
from hotset.core.jsonio import Json
from hotset.core.planner import HEADROOM, UNMEASURED_ERROR
from hotset.core.policy import Source
from hotset.core.recall import Original
from hotset.core.records import Detour
from hotset.core.render import Prompt, View, prompt_of, unthinking, views_of
from hotset.core.tokens import count_tokens
from hotset.core.tools import NOT_RUN, RECALL_TOOL
from hotset.manager.books import Books, Resumed
from hotset.manager.caller import Caller
from hotset.manager.journal import link_to
from hotset.manager.manager import Manager, Placed
from hotset.wire.base import Format, Objection, Outgoing, Request

log = logging.getLogger("hotset")

RECALL_ROUNDS = 4
"""After these the model is told to stop, then it is denied tools, and then the reply is ended."""
RECALL_SHARE = 0.7
FIRST_RECALL_TOKENS, LEAST_RECALL_TOKENS = 5_000, 500
FLATTENED_SHARE = 0.85
"""Of the budget. No usage has yet corrected the estimate of a flattened history."""
_ID_FIELDS = ("id", "call_id", "tool_use_id", "tool_call_id")
NOT_FOUND = "I could not find what I was looking for in the earlier conversation."
NOT_MADE = "I did not make my last change: it would have replaced text that I had only in part."


def _without_ids(rounds: list[Message], calls: Sequence[Block], format: Format) -> list[Message]:
    """The rounds, with new ids where a later call has taken one again. Providers refuse twins."""
    taken = {call.call_id for call in calls}

    def renamed(value: Any) -> Any:
        if isinstance(value, list):
            return [renamed(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            key: f"{item}_{len(rounds)}"
            if key in _ID_FIELDS and str(item) in taken
            else renamed(item)
            for key, item in value.items()
        }

    return [
        format.parse(renamed(message.data))
        if any(block.call_id and block.call_id in taken for block in message.blocks)
        else message
        for message in rounds
    ]


class Turn:
    """Send `body()`, give the reply to `take`, and repeat while that says so. Then `books`."""

    def __init__(
        self,
        manager: Manager,
        request: Request,
        caller: Caller,
        *,
        dry: bool = False,
        hurried: bool = False,
        offer: bool | None = None,
        reserve: int = 0,
    ):
        """`offer` overrides the rule that the recall tool goes only with the client's own tools."""
        self.manager, self.request, self.caller, self.format = (
            manager,
            request,
            caller,
            request.format,
        )
        self.offer = self.format.has_tools(request) if offer is None else offer
        with manager.serving(request, caller):
            self.placed: Placed = manager.place(
                request, caller, offer=self.offer, dry=dry, hurried=hurried, reserve=reserve
            )
        self._first = self.placed
        """As it was for the first round. A recall may need room made for it."""
        self.replies: list[Json] = []
        self._replied_at: float | None = None
        self.recalls = 0
        """The calls that hotset has answered itself: recalls, and calls that it refused."""
        self._hidden: list[list[int]] = []
        self._excuse = NOT_FOUND
        self.rounds: list[Message] = []
        """Each reply so far, and the answers to its recalls."""
        self._held: list[Message] = []
        self._observed: list[Message] = []
        self._resumed: Resumed | None = None
        self._recalled_tokens = 0
        self._drop_spoiled = caller.sets_headers
        self._recovered = self._rewritten = False
        self._may_lengthen = True
        self._orphans = b""

    @cached_property
    def views(self) -> list[View]:
        placed = self.placed
        return placed.views or views_of(self.request.history, placed.layout.plans, self.format)

    @property
    def prompt(self) -> Prompt:
        return prompt_of(self.request.history, self.views)

    @property
    def betas(self) -> list[str]:
        """To add to the `anthropic-beta` header."""
        wanted = self._drop_spoiled and self.placed.terms.binds
        return self.format.betas_to_drop_spoiled(self.request) if wanted else []

    def body(self) -> bytes:
        record, prompt = self.placed.layout.record, self.prompt
        messages = (self._flattened or prompt.messages) + self.rounds
        marks = [prompt.ends[n] for n in record.marks]
        if self.rounds:
            marks = [len(messages) - 1, *marks[:1] * self._rewritten]
        outgoing = Outgoing(
            messages,
            offer_recall=self.offer,
            marks=marks,
            long_head=record.long_head and self._may_lengthen,
            drop_spoiled=bool(self.betas),
            forbid_tools=len(self.replies) > RECALL_ROUNDS,
            want_usage=self.caller.sets_headers,
            orphans=self._orphans,
        )
        return self.format.body(self.request, outgoing)

    @cached_property
    def _flattened(self) -> list[Message] | None:
        """A request for a summary that quotes the whole history, paged to fit the budget."""
        record, messages = self.placed.layout.record, self.request.history.messages
        excess = round(record.size - record.budget * FLATTENED_SHARE / record.ratio)
        session, manager = self.caller.session, self.manager
        if not (record.side and session and excess > 0 and len(messages[-1].blocks) == 1):
            return None
        text = messages[-1].blocks[0].text
        if not (text.startswith(flattened.OPENING) and manager.may_search_archive(self.caller)):
            return None
        voices = [Voice.CALL, Voice.RESULT]
        with manager.serving(self.request, self.caller):
            archive = manager.journal.attempt(lambda: manager.store.originals(session, voices))
        return [*messages[:-1], self.format.note(flattened.paged(text, archive or [], excess))]

    def recover(self, error: bytes) -> bool:
        """After a 400: whether hotset may have caused it, and has another body to try."""
        objections = self.format.objections(error)
        if Objection.SPOILED_THINKING in objections and not self._recovered:
            log.warning("The provider refused earlier thinking after an edit; retrying without it.")
            self._recovered = True
            self._plan_again(spoiled=True)
            self._first = self._first if self.replies else self.placed
            self._drop_spoiled &= self.placed.terms.model.binds_thinking
            return True
        if Objection.ORPHAN in objections:
            # What followed it was a recall whose round is lost, to a purge or an outage.
            before, self._orphans = self.body(), self._orphans + error
            return self.body() != before
        if Objection.DROPPING in objections and self.betas:
            # Not every gateway knows the setting. What hotset spoils, it has left out anyway.
            self._drop_spoiled = False
            return True
        lengthened = self.placed.layout.record.long_head and self._may_lengthen
        if Objection.LONG_CACHE in objections and lengthened:
            self._may_lengthen = False
            return True
        return False

    def _plan_again(self, *, spoiled: bool = False, reserve: int = 0) -> None:
        with self.manager.serving(self.request, self.caller):
            self.placed = self.manager.place(
                self.request, self.caller, offer=self.offer, spoiled=spoiled, reserve=reserve
            )
        self.__dict__.pop("views", None)
        self._rewritten = bool(self.placed.layout.record.cause)
        if spoiled or (self._rewritten and self.placed.terms.binds):
            self.rounds = unthinking(self.rounds, self.format)

    def said_in(self, reply: Json) -> list[Message]:
        return [self.format.parse(data) for data in self.format.echo(reply, self.request)]

    def take(self, reply: Json) -> bool:
        """True if the reply only recalled, and the provider is to be asked again."""
        self.replies.append(reply)
        self._replied_at = self.manager.clock()
        said = self.said_in(reply)
        blocks = [block for message in said for block in message.blocks]
        calls = [block for block in blocks if block.kind is Kind.CALL]
        answered = self.answers_to(calls)
        self._hidden.append(list(answered))
        self.rounds = _without_ids(self.rounds, calls, self.format) + said
        if not answered:
            return False
        self.recalls += len(answered)
        self._excuse = NOT_FOUND if calls[max(answered)].name == RECALL_TOOL else NOT_MADE
        answers = self.format.results([(calls[at], answer) for at, answer in answered.items()])
        waits_on_client = len(answered) < len(calls) or self.format.waits_on_client(reply)
        if waits_on_client or self.format.was_cut(reply) or len(self.replies) > RECALL_ROUNDS + 1:
            self._held = answers
            return False
        self.rounds += answers
        self._make_room()
        return True

    def answers_to(self, calls: Sequence[Block]) -> dict[int, Answer]:
        """hotset's own answers, by position: to recalls, a refused call and those after it."""
        answers: dict[int, Answer] = {}
        check, refused = self.check, False
        for position, call in enumerate(calls):
            if call.name == RECALL_TOOL:
                answers[position] = self.answer(call.arguments)
            elif refused:
                answers[position] = Answer(f"{NOT_RUN}, because the one before it was not.")
            elif check and (refusal := check(call.name, call.arguments)):
                answers[position], refused = self.explained(refusal), True
        return answers

    @property
    def check(self) -> Callable[[str, Any], Refusal | None] | None:
        """What a call of this round's reply must pass. None while the model has seen it all."""
        if self.manager.settings.watch or not (self.rounds or self.placed.layout.plans):
            return None
        return Guard(self.views, self.prompt.messages + self.rounds).refusal

    def explained(self, refusal: Refusal) -> Answer:
        """Why a call was not run, with the text that the model lacked."""
        parts = [f"{NOT_RUN}, and nothing has changed: {refusal.why}."]
        if refusal.missing:
            parts[0] += (
                " The full text follows. Make the call again with all that should stay, or change"
                " only the lines that you mean to. To start a file afresh, delete it first."
            )
        else:
            parts[0] += f" Get the text with {RECALL_TOOL}, and make the call again."
        for piece in refusal.missing:
            parts += [f"[{piece.ref}: {piece.action.label}]", self.answer({"ref": piece.ref}).text]
        return Answer("\n".join(parts))

    def _merged_rounds(self) -> Json:
        return self.format.merge(self.replies, self._hidden, self._excuse)

    def resume(self, rounds: Sequence[Message]) -> None:
        """Go on from rounds that only recalled. A framework runs each as a call of its own."""
        self.rounds = list(rounds)
        answers = [[b for b in message.blocks if b.kind is Kind.RESULT] for message in rounds]
        runs = [[*chain(*run)] for answered, run in groupby(answers, bool) if answered]
        self._recalled_tokens = sum(count_tokens(answer.text) for answer in chain(*runs))
        layout = self.placed.layout
        first = self.manager.journal.outcome(layout, None)
        self._resumed = Resumed(len(runs), len(runs[-1]), first.ratio if first else None)
        self._make_room()

    def _make_room(self) -> None:
        record, added = self.placed.layout.record, sum(message.tokens for message in self.rounds)
        reserve = round(added * (1 + 2 * UNMEASURED_ERROR))
        if (record.size + reserve) * record.ratio > record.budget * HEADROOM:
            self._plan_again(reserve=reserve)

    def observe(self, reply: Json) -> None:
        """In place of `take`, when the reply goes to its caller as it is, recalls and all."""
        self.replies, self._observed = [reply], self.said_in(reply)
        self._replied_at = self.manager.clock()

    def answer(self, arguments: Any) -> Answer:
        """A recall within the limits of a turn."""
        spent = self._recalled_tokens and self._recall_room() < LEAST_RECALL_TOKENS
        earlier = self._resumed.rounds if self._resumed else 0
        if spent or earlier + len(self.replies) > RECALL_ROUNDS:
            return Answer(recall.EXHAUSTED)
        return self.recall(arguments)

    def _recall_room(self) -> int:
        """What older results could be made to give up, less what has been recalled already."""
        record = self.placed.layout.record
        taken = record.head + self.views[0].tokens + self.views[-1].tokens * (record.step > 0)
        return int(record.budget / record.ratio * RECALL_SHARE) - taken - self._recalled_tokens

    def recall(self, arguments: Any, *, alone: bool = False) -> Answer:
        """One that is asked `alone` shares the room with no earlier one."""
        self._recalled_tokens *= not alone
        record = self.placed.layout.record
        half = int(record.budget / record.ratio / 2)
        tokens = min(self._recall_room(), half)
        if not self._recalled_tokens:
            # Getting one text back whole matters more than one request over a tiny budget.
            tokens = max(tokens, FIRST_RECALL_TOKENS)
        pieces = [piece for view in self.views for piece in view.step.pieces]
        with self.manager.serving(self.request, self.caller):
            answer = recall.recall(
                arguments,
                pieces,
                max(tokens, LEAST_RECALL_TOKENS),
                lambda ref: self._archived(ref, pieces),
            )
        self._recalled_tokens += count_tokens(answer.text)
        return answer

    def _archived(self, ref: str | None, pieces: Sequence[Piece]) -> Sequence[Original]:
        """A ref resolves for the conversation that made it, and for one whose prompt quotes it."""
        store, attempt = self.manager.store, self.manager.journal.attempt
        session = self.caller.session if self.manager.may_search_archive(self.caller) else None
        if ref is None:
            if not (session and compaction.opens_with_summary(self.request.history)):
                return []
            return attempt(lambda: store.originals(session, list(Voice))) or []
        texts = [piece.text for piece in pieces if piece.action.source is not Source.RECALL]
        texts += [text for view in self.views for text in (view.plan.fold or "", view.plan.note)]
        quoted = any(ref in text for text in texts)
        if not (quoted or session):
            return []
        if session and (found := attempt(lambda: store.original(ref, session))):
            return [found]
        # A ref shows that its holder has seen the text, and says nothing of the call behind it.
        found = attempt(lambda: store.original(ref)) if quoted else None
        return [dataclasses.replace(found, label="an earlier text")] if found else []

    def merged(self) -> Json | None:
        """What the client gets in place of the provider's last reply, if that will not do."""
        reply = self._merged_rounds() if self.recalls else None
        if tokens := self._compaction_size():
            return self.format.inflate(reply or self.replies[-1], tokens)
        return reply

    def _compaction_size(self) -> int | None:
        """A usage that makes the client compact, when nothing else can make room."""
        record, window = self.placed.layout.record, self.placed.terms.model.window
        heavy = self.request.size > compaction.HEAVY_BYTES
        caller = self.caller
        if not (caller.client and caller.may_compact) or caller.aside or record.side:
            return None
        shrinks = record.crowded and compaction.would_shrink(
            self.request.history, self.views, record, caller.client
        )
        return window or compaction.USUAL_WINDOW if shrinks or heavy else None

    def books(self) -> Books:
        """What is left to save. Its outcome is at once in force in this process."""
        rounds, held = self.rounds + self._observed, self._held
        shown = rounds
        detour = None
        if self.recalls:
            shown = self.said_in(self._merged_rounds())
            if held and not any(b.kind is Kind.CALL for m in shown for b in m.blocks):
                # The reply was ended in mid-recall, and the client's next message is not a result.
                rounds, held = rounds + held, []
            detour = Detour([m.data for m in rounds], [m.data for m in held])
        served = any(b.kind is Kind.OTHER for message in rounds for b in message.blocks)
        usages = [self.format.usage(reply) for reply in self.replies]
        books = Books(self.manager, self._first, self.views, shown, self.placed.layout)
        books.resumed, books.replied_at = self._resumed, self._replied_at
        books.side_usage = [u for reply in self.replies for u in self.format.side_usage(reply)]
        books.enter(link_to(Step(0, shown)), detour, usages, self.recalls, measured=not served)
        if self.recalls:
            books.sequel = self.format.sequel(self.request, self.replies, [m.data for m in held])
        return books

    def abandoned(self) -> Books:
        """The client got no reply, but the rounds that did finish were paid for."""
        books = Books(self.manager, self._first, self.views)
        usages = [self.format.usage(reply) for reply in self.replies]
        books.enter("", None, usages, self.recalls, measured=False)
        return books
