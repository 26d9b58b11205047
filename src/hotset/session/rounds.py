"""The replies to one request, and hotset's own answers to the calls in them."""

from collections.abc import Callable, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple

from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.core.conversation.blocks import Answer, Block, Kind, Message, blocks_in
from hotset.core.conversation.tools import NOT_RUN, RECALL_TOOL
from hotset.core.prompt.decisions import HiddenRounds
from hotset.core.prompt.guard import Guard, Refusal
from hotset.core.prompt.recall import EXHAUSTED
from hotset.core.prompt.render import strip_thinking
from hotset.session import weighing
from hotset.session.placement import Placed
from hotset.session.recalls import Recalls
from hotset.wire.base import Request

MOST_ROUNDS = 4
"""After these the model is told to stop, then it is denied tools, and then the reply is ended."""
NOT_FOUND = "I could not find what I was looking for in the earlier conversation."
NOT_MADE = "I did not make my last change: it would have replaced text that I had only in part."


class Resumed(NamedTuple):
    """A request that only carries the answers to recalls, after the first round of its reply."""

    rounds: int
    recalls: int
    ratio: float | None
    """As the first round measured it."""


class Rounds:
    def __init__(self, request: Request, recalls: Recalls):
        self._request, self._format, self._recalls = request, request.format, recalls
        self.replies: list[Json] = []
        self._renumbered: list[Json] = []
        """Each of those, citing documents by the client's numbers."""
        self.asked_at: float | None = None
        """When the last round was sent. The life of its cache entry runs from then."""
        self.messages: list[Message] = []
        """Each reply so far, and hotset's answers to it."""
        self.held: list[Message] = []
        """Answers that wait to go beside the client's own results."""
        self.resumed: Resumed | None = None
        self._observed: list[Message] = []
        self._hidden: list[list[int]] = []
        """For each reply, the positions among its calls of those that hotset answered."""
        self._excuse = NOT_FOUND

    @property
    def answered(self) -> int:
        """How many calls hotset has answered itself: recalls, and calls that it refused."""
        return sum(map(len, self._hidden))

    @property
    def are_spent(self) -> bool:
        return len(self.replies) > MOST_ROUNDS

    def may_search(self, reply: Json) -> bool:
        """Whether the reply may hold a recall, which can search a great deal of text."""
        return RECALL_TOOL.encode() in jsonio.dumps(self._format.as_declared(reply))

    def take(self, reply: Json, placed: Placed, asked_at: float) -> bool:
        """True if hotset has answered all of its calls, and the provider is to be asked again."""
        format = self._format
        self.replies.append(reply)
        self._renumbered.append(format.renumbered(reply, self._request))
        self.asked_at = asked_at
        said = format.said_in(reply, self._request)
        calls = blocks_in(said, Kind.CALL)
        answers = self.refusals(calls, placed)
        for position, call in enumerate(calls):
            if call.name == RECALL_TOOL:
                answers[position] = self.recall(call.arguments, placed)
        hidden = sorted(answers)
        self._hidden.append(hidden)
        earlier = format.with_new_ids(self.messages, {call.call_id for call in calls})
        is_renamed, self.messages = earlier != self.messages, earlier + said
        if is_renamed and placed.limits.binds:
            # It was bound to the old ids.
            self.drop_thinking()
        if not hidden:
            return False
        self._excuse = NOT_FOUND if calls[hidden[-1]].name == RECALL_TOOL else NOT_MADE
        results = format.results([(calls[position], answers[position]) for position in hidden])
        results = self._recalls.weighed(results)
        waits_on_client = len(hidden) < len(calls) or format.waits_on_client(reply)
        if waits_on_client or format.was_cut(reply) or len(self.replies) > MOST_ROUNDS + 1:
            self.held = results
            return False
        self.messages = self.messages + results
        return True

    def observe(self, reply: Json, asked_at: float) -> None:
        """In place of `take`, when the reply goes to the client as it is, recalls and all."""
        self.replies, self.asked_at = [reply], asked_at
        self._observed = self._format.said_in(reply, self._request)

    def resume(self, rounds: Sequence[Message], ratio: float | None) -> None:
        self.messages = list(rounds)
        results = [blocks_in([message], Kind.RESULT) for message in rounds]
        runs = [[*chain(*run)] for answered, run in groupby(results, bool) if answered]
        self._recalls.resume(rounds)
        self.resumed = Resumed(len(runs), len(runs[-1]), ratio)

    def drop_thinking(self) -> None:
        self.messages = strip_thinking(self.messages, self._format)

    def recall(self, arguments: Any, placed: Placed) -> Answer:
        earlier = self.resumed.rounds if self.resumed else 0
        if earlier + len(self.replies) > MOST_ROUNDS or not self._recalls.has_room(placed):
            return Answer(EXHAUSTED)
        return self._recalls.recall(arguments, placed)

    def check(self, placed: Placed) -> Callable[[str, Any], Refusal | None] | None:
        """What a call of the next reply must pass. None while the model has seen everything."""
        plans = placed.layout.plans.values()
        if not (self.messages or any(plan.edits or plan.detached for plan in plans)):
            return None
        return Guard(placed.views, placed.prompt.messages + self.messages).refusal

    def refusals(self, calls: Sequence[Block], placed: Placed) -> dict[int, Answer]:
        """The answers, by position, to a call that must not run and to the calls after it."""
        answers: dict[int, Answer] = {}
        check = self.check(placed) if calls else None
        for position, call in enumerate(calls):
            if call.name == RECALL_TOOL or not check:
                continue
            if answers:
                answers[position] = Answer(f"{NOT_RUN}, because the one before it was not.")
            elif refusal := check(call.name, call.arguments):
                texts = [self.recall({"ref": piece.ref}, placed).text for piece in refusal.missing]
                answers[position] = Answer(refusal.explained(texts))
        return answers

    def merged(self) -> Json | None:
        """The one reply that the client sees, unless that is the provider's last as it came."""
        replies = self._renumbered
        if self.answered:
            return self._format.merge(replies, self._hidden, self._excuse)
        return replies[-1] if replies and replies[-1] is not self.replies[-1] else None

    @property
    def as_sent(self) -> list[Message]:
        """All the rounds as the provider knows them."""
        return self.messages + self._observed

    def as_shown(self) -> list[Message]:
        """The reply as the client will echo it."""
        merged = self.merged()
        return self._format.said_in(merged, self._request) if merged else self.as_sent

    def to_put_back(self, shown: Sequence[Message]) -> HiddenRounds | None:
        """What takes the place of the client's echo in later requests."""
        if not self.answered:
            return None
        rounds, held = self.as_sent, self.held
        if not blocks_in(shown, Kind.CALL):
            # The reply was ended in mid-recall, and the client's next message is not a result.
            rounds, held = rounds + held, []
        weights = weighing.corrections(rounds + held)
        return HiddenRounds([m.data for m in rounds], [m.data for m in held], weights)
