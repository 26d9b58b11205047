"""One request of a client, from its planning to its ledger row, with all its rounds.

An exchange does no I/O. Its host asks for the next event, does what that says, and hands back
any answer, until the event is `Done` or `Failed`. Then, whatever has happened, it runs `close`:

    while True:
        match event := exchange.next_event():
            case Job(): event.run()
            case Send(): exchange.receive(...)
            ...

`_life` is the whole of it, from top to bottom. A host that cannot hide rounds from its client
calls `plan`, sends `body()` itself, and reports the reply with `observe`.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.base.prices import Usage
from hotset.core.conversation import blocks
from hotset.core.conversation.blocks import Message
from hotset.core.planning.draft import HEADROOM, UNMEASURED_ERROR
from hotset.core.prompt.decisions import Caution, Record
from hotset.core.prompt.render import Prompt, View
from hotset.errors import log_fault
from hotset.providers import refusals
from hotset.session import events, handover, restoring, summaries
from hotset.session.billing import expected_usage
from hotset.session.caller import Caller
from hotset.session.events import (
    MALFORMED,
    Broken,
    Chunk,
    Data,
    Done,
    Failed,
    Job,
    NeedData,
    Refusal,
    Reply,
    Send,
    Steps,
    Stream,
    job,
)
from hotset.session.late_refusals import Opening, refusal_in
from hotset.session.manager import Manager
from hotset.session.offering import offer_for, outgrows
from hotset.session.placement import FIRST, Placed, Placer, Replan
from hotset.session.recalls import Recalls
from hotset.session.retreat import Retreat
from hotset.session.rounds import Rounds
from hotset.session.settlement import Settlement
from hotset.wire.base import Outgoing, Request, Splicer


class Exchange:
    def __init__(
        self,
        manager: Manager,
        request: Request,
        caller: Caller,
        *,
        offer: bool | None = None,
        dry: bool = False,
    ):
        """`offer` overrides the rule that the recall tool goes only with the client's own tools.

        Of a `dry` exchange nothing is saved.
        """
        self.manager, self.request, self.caller = manager, request, caller
        self.format = request.format
        # What is only watched is priced as if the client had the tool.
        on_login = caller.subscription and not manager.settings.watch
        # A known client leaves out its tools only to ask for a title or a summary.
        if not (offer or caller.client or self.format.has_tools(request)):
            offer = outgrows(request, manager.settings.budget)
        self._offer = offer_for(request, offer, on_login=on_login)
        if self._offer.lack and not (dry or caller.aside):
            manager.lessons.tell(self._offer.lack)
        self._placer = Placer(manager, request, caller, offer=self._offer.stands, dry=dry)
        self._placements: list[Placed] = []
        """The plan of the first round, and any that has made room for a recall since."""
        self._retreat = Retreat(request, caller, manager.lessons)
        self._asked_at = manager.clock()
        self._recalls = Recalls(manager, request, caller)
        self._rounds = Rounds(request, self._recalls)
        self._splicer: Splicer | None = None
        self._settlement: Settlement | None = None
        self._steps: Steps[Done | Failed] | None = None
        self._answer: events.Answer | None = None

    # For a host that moves its bytes.

    def next_event(self) -> events.Event:
        self._steps = self._steps or self._life()
        answer, self._answer = self._answer, None
        try:
            return self._steps.send(answer)
        except StopIteration as end:
            last: Done | Failed = end.value
            return last

    def next_io(self) -> events.Event:
        """The next event that is no job, for a host that may as well run those at once."""
        while isinstance(event := self.next_event(), Job):
            event.run()
        return event

    def receive(self, answer: events.Answer) -> None:
        self._answer = answer

    def close(self) -> None:
        """Saves what came of it. Rounds that finished were paid for, whether or not it did."""
        self._steps = None
        if not self._settlement and self._rounds.replies:
            self._settlement = self._settled(delivered=False)
        if self._settlement:
            self._settlement.save()

    @property
    def ping(self) -> bytes:
        """An event that keeps the client's stream alive, once one has begun."""
        return self._splicer.ping if self._splicer else b""

    def _life(self) -> Steps[Done | Failed]:
        if not self._placements:
            yield from self._planning()
        while True:
            body, self._asked_at = (yield from job(self.body)), self.manager.clock()
            response = yield Send(body, self.betas)
            if isinstance(response, Broken):
                return self._failed(502, response.problem)
            try:
                is_refusal = isinstance(response, Refusal)
                reply = response if is_refusal else (yield from self._reading(response, len(body)))
                if isinstance(reply, Done | Failed):
                    return reply
                if isinstance(reply, Refusal):
                    if (yield from self._recovering(reply)):
                        continue
                    return (yield from self._refusing(self._retreat.refusal or reply))
                if self._retreat.accepted():
                    yield from job(self._adopt)
                if not (yield from self._taking(reply)):
                    return (yield from self._ending())
            except MALFORMED as error:
                if not self._splicer:
                    return Done()
                if self._splicer.hid:
                    log_fault("The provider's stream could not be read", error)
                return self._unreadable("the provider's stream breaks the API's grammar")
            yield from self._making_room()

    def _planning(self, again: Replan = FIRST) -> Steps[None]:
        """Finds the request's place in the log, decides what to send, and saves that."""
        if again.same_plan and again.lesson:
            placed = self.placed.under(again.lesson)
        else:
            placed = yield from self._placer.placing(again)
        # Until a round has been paid for, only the latest plan counts.
        paid = bool(self._rounds.replies or again.reserve)
        self._placements = [*self._placements[:paid], placed]
        if placed.record.lesson.caution is Caution.UNTOUCHED:
            self._rounds.messages = []
        elif again.thinking_refused or (
            placed.record.cause and placed.limits.binds and not again.same_plan
        ):
            self._rounds.drop_thinking()

    def _adopt(self) -> None:
        self._placements[-1] = self._placer.adopted(self.placed)

    def _recovering(self, refusal: Refusal) -> Steps[bool]:
        """Whether hotset has another body to try."""
        refused = self.body(), self.betas
        for again in self._retreat.tries(refusal, self.placed, len(refused[0])):
            if again:
                yield from self._planning(replace(again, reserve=self._reserve))
            if (self.body(), self.betas) != refused:
                return True
        return False

    def _reading(
        self, response: Reply | Stream, sent: int
    ) -> Steps[Json | Refusal | Done | Failed]:
        """One round's reply. Of a stream, all that is the client's is passed on as it comes."""
        if isinstance(response, Reply):
            if (whole := response.body) is None:
                return Done()
            return replace(refusal, reply=whole) if (refusal := refusal_in(whole)) else whole
        fresh = not self._rounds.replies
        splicer = self._splicer = self.format.splicer(self.request) if fresh else self._splicer
        assert splicer
        splicer.begin(self._rounds.check(self.placed))
        opening, last = Opening(holds_preamble=bool(self.record.step)), False
        while not last:
            chunk: Chunk | Broken = yield NeedData(splicer.is_over or bool(opening.refusal))
            if isinstance(chunk, Broken):
                # Some servers hang up rudely on a reply that is whole.
                if not (opening.refusal or splicer.reply()):
                    return self._failed(502, chunk.problem)
                chunk = Chunk([], last=True)
            last, released = chunk.last, opening.released(chunk.events, last=chunk.last)
            for refusal in filter(None, (refusal_in(event.data) for event in released)):
                self._retreat.learn(refusal, self.placed, sent)
            if shown := b"".join(map(splicer.passed_on, released)):
                yield Data(shown)
        if opening.refusal:
            return opening.refusal
        if (reply := None if splicer.failed else splicer.reply()) is None:
            return self._unreadable("the provider's stream ended before the reply did")
        return response.completed(reply) if response.completed else reply

    def _unreadable(self, problem: str) -> Done | Failed:
        """A stream of which hotset has hidden nothing ends as the provider ended it."""
        splicer = self._splicer
        assert splicer
        with suppress(*MALFORMED):
            rest = splicer.unfinished()
            if not splicer.hid:
                return Failed(502, problem, rest) if splicer.failed else Done(ending=rest)
        return self._failed(502, problem)

    def _taking(self, reply: Json) -> Steps[bool]:
        """Answers the calls that are hotset's. True if the provider is to be asked again."""
        take = partial(self._rounds.take, reply, self.placed, self._asked_at)
        return (yield from job(take, slow=self._rounds.may_search(reply)))

    def _making_room(self) -> Steps[None]:
        """Older results leave if the hidden rounds would take the prompt past its budget."""
        record, reserve = self.record, self._reserve
        answers = blocks.blocks_in(self._rounds.messages, blocks.Kind.RESULT)
        coming = restoring.restored_in(answer.text for answer in answers) - self._placer.restored
        self._placer.restored |= coming
        if coming or (record.size + reserve) * record.ratio > record.budget * HEADROOM:
            yield from self._planning(Replan(reserve))

    @property
    def _reserve(self) -> int:
        added = sum(message.tokens for message in self._rounds.messages)
        return round(added * (1 + 2 * UNMEASURED_ERROR))

    def _ending(self) -> Steps[Done]:
        """The rounds as the one reply that the client sees."""
        last, merged = self._rounds.replies[-1], self._rounds.merged()
        if tokens := summaries.usage_to_report(self.placed):
            merged = self.format.inflate(merged or last, tokens)
        self._settlement = self._settled(delivered=True)
        # The next request may reach another process, which must find what came of this one.
        if self._rounds.answered or not self.manager.alone:
            yield from job(self._settlement.save, vital=True)
        if self._splicer:
            return Done(ending=self._splicer.ending(merged))
        shown = self.format.as_declared(merged or last)
        return Done(reply=None if shown is last else shown)

    def _refusing(self, refusal: Refusal) -> Steps[Done | Failed]:
        """The refusal reaches the client in the form that it came in, if that is still possible."""
        if not self._splicer:
            whole = refusal.reply
            return Done(reply=whole) if whole else Failed(refusal.status, body=refusal.body)
        if refusal.events:
            yield Data(b"".join(map(self._splicer.passed_on, refusal.events)))
            return self._unreadable("the provider refused the request")
        error = jsonio.object_in(refusal.body) or {}
        if not isinstance(error.get("error"), dict):
            error = self.format.error(refusal.status, f"HTTP {refusal.status}")
        return Failed(refusal.status, ending=self._splicer.error(error))

    def _failed(self, status: int, problem: str) -> Failed:
        if not self._splicer:
            return Failed(status, problem)
        error = self.format.error(status, f"hotset: {problem}")
        return Failed(status, problem, b"" if self._splicer.failed else self._splicer.error(error))

    def _settled(self, *, delivered: bool, model: str = "") -> Settlement:
        first, last = self._placements[0], self.placed
        return Settlement(self.manager, first, last, self._rounds, delivered=delivered, model=model)

    # What is sent.

    @property
    def placed(self) -> Placed:
        """The plan in force."""
        return self._placements[-1]

    @property
    def record(self) -> Record:
        return self.placed.record

    @property
    def views(self) -> list[View]:
        return self.placed.views

    @property
    def prompt(self) -> Prompt:
        return self.placed.prompt

    @property
    def hidden(self) -> list[Message]:
        """The rounds so far, which follow the prompt."""
        return self._rounds.messages

    @property
    def expected_usage(self) -> Usage:
        return expected_usage(self.placed)

    @property
    def betas(self) -> list[str]:
        return self._retreat.betas

    def body(self) -> bytes:
        """The request of the next round."""
        placed, hidden = self.placed, self._rounds.messages
        caution = placed.record.lesson.caution
        paged = None if caution is Caution.UNTOUCHED else summaries.flattened(self.manager, placed)
        messages = (paged or placed.prompt.messages) + hidden
        marks = [placed.prompt.ends[step] for step in placed.record.marks]
        if hidden:
            rewritten = len(self._placements) > 1 and placed.record.cause
            marks = [len(messages) - 1, *(marks[:1] if rewritten else ())]
        outgoing = Outgoing(
            self._offer.named_in(messages) if self._offer.own else messages,
            offer_recall=self._offer.adds and caution is not Caution.UNTOUCHED,
            drop_invalid=bool(self.betas),
            orphans=self._retreat.orphans,
            earlier=self._rounds.replies,
        )
        if not caution:
            outgoing.marks, outgoing.long_head = marks, placed.record.long_head
            outgoing.forbid_tools = self._rounds.are_spent
            outgoing.want_usage = (
                self.caller.sets_headers and self.request.profile.takes_stream_options
            )
        return self.format.body(self.request, outgoing)

    @property
    def reply(self) -> Json:
        """The one reply that the client has been given, once the exchange is done."""
        return self.format.as_declared(self._rounds.merged() or self._rounds.replies[-1])

    # For a host that sends the request itself, and shows its client every round.

    def plan(self, *, reserve: int = 0) -> "Exchange":
        events.at_once(self._planning(Replan(reserve)))
        return self

    def planning(self) -> Steps[None]:
        """`plan` as jobs, for a host with an event loop."""
        return self._planning()

    def archive(self) -> None:
        """Saves the request's originals now, since no reply may ever be reported."""
        Settlement(self.manager, self.placed, self.placed).save()

    def recover(self, error: bytes) -> bool:
        """After an error of any kind: whether `body` now gives something else to try."""
        # A framework's exception does not tell a refusal from an outage, except by its words.
        is_known = self.format.objections(error) or refusals.overflow(error)
        return bool(is_known) and events.at_once(self._recovering(Refusal(400, error)))

    def resume(self, rounds: Sequence[Message]) -> None:
        """Goes on from rounds that only recalled. A framework runs each as a call of its own."""
        outcome = self.manager.journal.outcome(self.placed.layout, None)
        self._rounds.resume(rounds, outcome.ratio if outcome else None)
        events.at_once(self._making_room())

    def observe(self, reply: Json, model: str = "") -> None:
        """Takes a reply that goes to the client as it is. `close` then saves it.

        `model` is one that answered in place of the one planned for, at its own prices.
        """
        if self._retreat.accepted():
            self._adopt()
        self._rounds.observe(reply, self._asked_at)
        self._settlement = self._settled(delivered=True, model=model)

    def recall(self, arguments: Any, *, alone: bool = False) -> blocks.Answer:
        """One that is asked `alone` shares the room with no earlier one."""
        return self._recalls.recall(arguments, self.placed, alone=alone)

    def answer(self, arguments: Any) -> blocks.Answer:
        """A recall within the limits on a reply's rounds."""
        return self._rounds.recall(arguments, self.placed)

    def refusals(self, calls: Sequence[blocks.Block]) -> dict[int, blocks.Answer]:
        """The calls among those that must not run, by position, each with the result to give it."""
        return self._rounds.refusals(calls, self.placed)

    def answers_for_client(self) -> dict[str, blocks.Answer]:
        """By call id, for the reply's calls to a recall tool that the client runs itself."""
        if not (settled := self._settlement):
            return {}
        calls = blocks.blocks_in(settled.reply, blocks.Kind.CALL)
        answers = {c.call_id: self.answer(c.arguments) for c in calls if c.name == self._offer.own}
        if answers:
            handover.leave(self.manager, settled.conversation, answers)
        return answers

    @property
    def client_recalls(self) -> bool:
        return bool(self._offer.own)

    # For warming the cache, which goes on from an exchange that has ended.

    @property
    def settlement(self) -> Settlement | None:
        return self._settlement if self._settlement and self._settlement.delivered else None
