"""Decides what one request sends, given what the request before it did.

What was sent stays as sent unless the budget demands a rewrite, the cache has gone cold anyway,
the rewrite pays for itself, or the user asks for one.
"""

from msgspec.structs import replace

from hotset.core import admission, feedback, prefetch
from hotset.core.blocks import Dialect, Kind, Role
from hotset.core.cache import PromptCache
from hotset.core.compaction import SUMMARY_TOKENS, USUAL_WINDOW
from hotset.core.history import History, Piece
from hotset.core.identity import REMINDER_OPEN
from hotset.core.pins import pinned
from hotset.core.policy import Source
from hotset.core.records import Cause, Layout, Outcome, Record, State, StepPlan
from hotset.core.render import Prompt, View, astray, prompt_of, render, view_of, views_of
from hotset.core.rewrite import Rewrite, Rewriter, break_even, without_thinking
from hotset.core.survey import Survey, Weighing
from hotset.core.terms import Terms
from hotset.core.tokens import count_tokens
from hotset.errors import LongJob

HEADROOM = 0.99
UNMEASURED_ERROR = 0.1
"""How far off the estimate may be for text that no reply's usage has covered yet."""
FORGETTING = 0.995
SWAYED_TOKENS = 10_000
"""Only in a small window can a few outlines or images sway the scale by much."""
SURVEY_EVERY = 6_000
LEFT_ALONE = 30_000
"""A prompt below this, and below half its budget, is not worth a miss to shrink."""
CROWDED = 0.7
OVERDRAFT = 0.04
"""Rewrites are paid from what has been saved so far, and this share of the bill beyond it."""
DIALOGUE_WATER = 0.5
LONG_LIFETIME = 3600

OVER_BUDGET = "What must stay (system text, tools, the user's words and pins) passes the budget."
THRASHING = "Thrashing: evicted results keep being asked for again. The work needs a larger budget."


def _provable(plans: dict[int, StepPlan], unproven: int, *, same_name: bool) -> dict[int, StepPlan]:
    """The plans up to the first that holds text which the request itself does not."""
    private = [
        step
        for step, plan in plans.items()
        if step >= unproven and (plan.detour or (plan.note and not same_name))
    ]
    return {step: plan for step, plan in plans.items() if not private or step < min(private)}


class Planner:
    """Fills in a record. Sizes are in our own tokens, of which `limit` fit the budget."""

    def __init__(
        self,
        record: Record,
        history: History,
        dialect: Dialect,
        terms: Terms,
        parent: Layout | None,
        outcome: Outcome | None,
        unproven: int | None = None,
    ):
        """From the `unproven` step on, the parent may be another conversation's."""
        self.record, self.history, self.dialect, self.terms = record, history, dialect, terms
        self.before = before = parent.record if parent else None
        self.inherited = parent.plans if parent else {}
        plans = self.inherited
        if unproven is not None:
            own = bool(before and before.conversation == record.conversation)
            plans = _provable(plans, unproven, same_name=own)
        if before and outcome and outcome.detour and record.step > before.step:
            plans = plans | {before.step + 1: StepPlan(detour=outcome.detour)}
        self.views = views_of(history, plans, dialect)
        self.unsent = before.step + 1 if before else 0
        self.edited: int | None = None
        self._from_floor: Prompt | None = None
        self._weighing: Weighing | None = None

        measured = outcome.ratio if outcome else None
        record.ratio = measured or (before.ratio if before else terms.model.ratio)
        record.steepest = max(measured or 1, before.steepest * FORGETTING if before else 1, 1)
        record.model, record.budget, record.head = terms.model.name, terms.budget, terms.head
        record.binds, record.heard = terms.binds, bool(terms.tiering)
        record.side = not (terms.can_recall or terms.tiering)
        idle = record.at - (outcome.at if outcome else before.at) if before else 0
        record.cold = bool(before) and idle > terms.caching.lifetime
        held = before.size if before and not record.cold else 0
        checkpoints = before.checkpoints if before else ()
        self.cache = PromptCache(terms.model, terms.caching, held, terms.head, checkpoints)
        record.cached = held
        if before:
            record.surveyed, record.bar = before.surveyed, before.bar
            record.spent, record.unmanaged = before.spent, before.unmanaged
            self.cache.credit = record.unmanaged * (1 + OVERDRAFT) - record.spent
            # One pause that the long lifetime would have outlasted foretells others.
            outlasted = record.cold and terms.caching.marked and idle <= LONG_LIFETIME
            dearer = (terms.model.long_write_price - terms.model.write_price) * terms.head
            outlasted &= terms.uses("long-cache") and record.unmanaged - record.spent >= dearer
            record.long_head = (before.long_head or outlasted) and not terms.caching.long
            record.misses = feedback.recent(before.misses, record.step)
        self.measured = before.size if before and measured else 0

    @property
    def size(self) -> int:
        if floor := self.terms.floor:
            self._from_floor = render(self.views[floor:], self._from_floor)
            return self.terms.head + self._from_floor.sizes[-1]
        return self.terms.head + self._messages_size

    @property
    def _messages_size(self) -> int:
        """As rewrites count: without the head, and with steps that the provider no longer reads."""
        return prompt_of(self.history, self.views).sizes[-1]

    def limit(self, size: int) -> int:
        most = self.terms.budget * HEADROOM / self.record.ratio - self.terms.reserve
        most -= self.terms.tiering.recall_tokens if self.terms.tiering else 0
        unmeasured = max(min(size - self.measured, most), 0)
        # A scale that has fallen comes of outlines or images, and does not hold for new text.
        fallen = max(self.record.steepest / self.record.ratio - 1, 0)
        return int(most - UNMEASURED_ERROR * unmeasured - fallen * min(unmeasured, SWAYED_TOKENS))

    def plan(self, *, spoiled: bool = False, note: str = "") -> None:
        """`spoiled` says that the provider refused the thinking that was last sent."""
        unplanned = self.views[:]
        if self.terms.binds:
            self._shed_spoiled_thinking(spoiled)
        if note:
            self._revise(self.record.step, replace(self.views[-1].plan, note=note))
        for step in range(self.unsent, len(self.views)):
            self._admit(step)
        if self.terms.can_recall:
            self._evict()
            if self._supply(self.record.step):
                # The rewrite took the very read that the newest step points to.
                self._evict()
            self._correct_notices()
            self._prefetch()
        elif self.terms.tiering:
            self._retire_dialogue()
        if unplanned != self.views:
            pairs = zip(unplanned, self.views, strict=True)
            self.record.shed = max(sum(old.thoughts - new.thoughts for old, new in pairs), 0)

    def append(self, note: str) -> None:
        """Quoted text for the newest step, until a rewrite passes over it."""
        # A request that ends in a reply asks the model to go on with that reply.
        if not note or self.history.messages[-1].role is Role.ASSISTANT:
            return
        plan = self.views[-1].plan
        note = "\n".join(filter(None, [plan.note, note]))
        self._revise(
            self.record.step, replace(plan, note=note, prefetched=not plan.note or plan.prefetched)
        )

    def finish(self) -> dict[int, StepPlan]:
        """Every step's plan. With no call to `plan`, the last prefix goes out with the new tail."""
        record = self.record
        record.size = self.size
        record.original = self.terms.head + self.history.tokens_without_hotset
        record.cached = min(record.cached, record.size)
        record.summarised = self._summarised()
        before = self.before.original if self.before and not record.cold else 0
        record.spent += round(self.cache.cost(record.size, record.cached))
        record.unmanaged += round(self.cache.cost(record.original, min(before, record.original)))
        record.checkpoints = self.cache.after(record.step, record.marks, self.edited)
        if record.size * record.ratio > self.terms.budget:
            record.warnings += (OVER_BUDGET,)
        if feedback.is_thrashing(record.misses, record.step):
            record.warnings += (THRASHING,)
        inherited = self.inherited
        record.plans = {n: self.views[n].plan for n in astray(self.views, inherited)}
        for number in record.plans:
            self.history.views[number] = self.views[number]
        return inherited | record.plans if record.plans else inherited

    def _summarised(self) -> int:
        """How much of its history the client would have summarised away by now, left to itself."""
        record, before, most = self.record, self.before, self.terms.compacts_at
        summarised = before.summarised if before else 0
        # A prompt that goes out in full shows that the client can send it.
        if record.size >= record.original or record.watched or not most:
            return 0
        reported = before.baseline if before else 0
        window = self.terms.model.window or USUAL_WINDOW
        if reported * record.ratio > most or (record.original - summarised) * record.ratio > window:
            fixed = self.terms.head + self.views[0].step.system_tokens
            newest = min(self.views[-1].step.tokens, int(most / record.ratio / 2))
            summarised = record.original - fixed - round(SUMMARY_TOKENS / record.ratio) - newest
        return max(summarised, 0)

    def _correct_notices(self) -> None:
        """Only where the prompt is being written anyway: an earlier notice was true when sent."""
        first = min(self.unsent, self.edited or self.unsent)
        for view in self.views[first:]:
            results = () if view.folded else view.step.results
            corrected = {
                piece.ref: text
                for piece in results
                if not view.edit_of(piece)
                and (text := admission.corrected_notice(piece, self.views))
            }
            if corrected:
                supplied = (view.plan.supplied or {}) | corrected
                self._revise(view.step.number, replace(view.plan, supplied=supplied))

    def _revise(self, step: int, plan: StepPlan) -> None:
        self.views[step] = view_of(self.history, step, plan, self.dialect)

    def _shed_spoiled_thinking(self, spoiled: bool) -> None:
        """Thinking made without hotset is bound to a prompt with no recall tool and no stubs."""
        first = self.unsent + (not self.before.warmed) if self.before else 0
        if spoiled or (self.before and not self.before.binds):
            first = 0
        self.views = without_thinking(self.views, first)

    def _supply(self, step: int) -> bool:
        """Put a file's text in place of a notice that points to a read which is not whole."""
        view, earlier, supplied = self.views[step], self.views[:step], {}
        for piece in view.step.results:
            read = admission.earlier_read(piece, earlier)
            if read and read[0].state_of(read[1]) is not State.WHOLE:
                # A stored text outlives the client's rewording of its reminders, so it has none.
                supplied[piece.ref] = read[1].text.partition("\n" + REMINDER_OPEN)[0]
        if supplied:
            self._revise(step, replace(view.plan, supplied=(view.plan.supplied or {}) | supplied))
        return bool(supplied)

    def _admit(self, step: int) -> None:
        earlier = self.views[:step]
        self._supply(step)
        view, joining = self.views[step], step < self.record.step - 1
        # Nothing can be missed before something has been edited.
        if not joining and (self.inherited or step > self.unsent) and self.terms.uses("feedback"):
            self.record.misses += tuple(miss for _, miss in feedback.misses_in(view, self.views))
        if not self.terms.can_recall:
            return
        most = self.limit(0)
        room = max(most - self.terms.head - self.views[0].step.system_tokens, most // 4)
        edits, points = {}, not joining and self.terms.uses("pointers")
        for piece in view.step.results:
            exact = piece.action.source in admission.QUOTED
            if piece.tokens > room * (0.9 if exact else 0.6):
                edit = admission.paged(piece, room // 4)
            else:
                edit = admission.without_repeats(piece, earlier) if points else None
            if edit:
                edits[piece.key] = edit
        shapeable = self._shapeable(view) if edits else ()
        if edits := {piece.key: edits[piece.key] for piece in shapeable if piece.key in edits}:
            self._revise(step, replace(view.plan, edits=edits))

    def _shapeable(self, view: View) -> list[Piece]:
        """A recall's answer was cut to size when it was made, and may have been sent already."""
        pins = pinned([view.step], self.terms.pins)
        results = view.step.results
        return [p for p in results if p not in pins and p.action.source is not Source.RECALL]

    def _survey(self) -> Survey:
        if self.terms.hurried:
            raise LongJob
        if not self._weighing or self._weighing.table.steps != [view.step for view in self.views]:
            promoted = feedback.promoted(self.record.misses, self.views)
            self._weighing = Weighing(self.views, self.terms, promoted)
        return Survey(self.views, self._weighing, self.terms)

    def _rewriter(self) -> Rewriter:
        size, messages = self.size, self._messages_size
        limit = self.limit(size) - size + messages
        return Rewriter(self._survey(), self.terms, self.cache, messages, limit)

    def _prefetch(self) -> None:
        view, is_new = self.views[-1], self.inherited and self.unsent <= self.record.step
        if not is_new or view.plan.note or not self.terms.uses("prefetch"):
            return
        wanted = prefetch.wanted(self.views)
        # Text beside the results would break a server tool's open call.
        if wanted and (view.step.can_fold or not view.step.results):
            room = self.limit(self.size) - self.size
            heat = max(prefetch.HEAT * break_even(self.cache), self.record.bar)
            note = prefetch.note(self._survey(), wanted, heat, room * 0.8)
            self.append(note if count_tokens(note) <= room else "")

    def _evict(self) -> None:
        record, before = self.record, self.before
        if before and before.terms != record.terms and len(self.views) > 1:
            self._apply(self._rewriter().for_user(), Cause.USER)
        size = self.size
        limit = self.limit(size)
        if size > limit:
            self._fit(size, limit)
        elif self.terms.uses("early-eviction") and (cause := self._occasion(size, limit)):
            self._apply(self._rewriter().if_it_pays(cause, size / limit), cause)
            record.surveyed = self.size

    def _occasion(self, size: int, limit: int) -> Cause | None:
        """Whether to weigh a rewrite that the budget does not demand."""
        record = self.record
        if size < min(LEFT_ALONE, limit // 2) or feedback.is_thrashing(record.misses, record.step):
            return None
        if record.cold and self.terms.caching.lifetime:
            return Cause.COLD
        if self.terms.binds and any(view.thoughts for view in self.views):
            return None
        grown = size - record.surveyed
        return (
            Cause.PAYS
            if grown >= max(SURVEY_EVERY, size // 6) / (1 if self.cache.held else 4)
            else None
        )

    def _fit(self, size: int, limit: int) -> None:
        record, before, head = self.record, self.before, self.terms.head
        stuck = bool(before and OVER_BUDGET in before.warnings and before.terms == record.terms)
        if before and stuck and self.unsent <= record.step:
            # The newest step could not leave then, and now it can.
            newest = self.views[self.unsent - 1]
            stuck = before.size - newest.tokens > limit
            record.surveyed -= sum(call.tokens for call in newest.step.blocks(Kind.CALL))
        # When the budget cannot be held, a rewrite on every request would only multiply the bill.
        if len(self.views) > 1 and not (stuck and size - record.surveyed < limit // 5):
            unread = self._messages_size + head - size
            thrashing = feedback.is_thrashing(record.misses, record.step)
            rewrite, floor = self._rewriter().to_fit(thrashing=thrashing)
            self._apply(rewrite, Cause.BUDGET)
            fresh = sum(piece.tokens for piece in self.views[-1].step.results)
            lasting = floor - unread - fresh
            record.crowded = head + lasting > limit * CROWDED and lasting > limit * (1 - CROWDED)
            record.surveyed = self.size
        if self.terms.tiering:
            self._retire_dialogue()
        if not self.terms.reserve:
            self._page_fresh(limit)

    def _retire_dialogue(self) -> None:
        """Only once evicting results is not enough."""
        size, head = self.size, self.terms.head
        limit = self.limit(size)
        if size > limit or self.record.crowded:
            target = head + (limit - head) * DIALOGUE_WATER
            self._apply(self._rewriter().retire_dialogue(int(size - target)), Cause.BUDGET)
            self.record.crowded = False

    def _page_fresh(self, limit: int) -> None:
        """The last resort. The model always gets enough of a new result to search the rest."""
        view, excess = self.views[-1], self.size - limit
        if excess <= 0:
            return
        pieces = sorted(self._shapeable(view), key=lambda piece: piece.tokens)
        in_window = sum(m.tokens for m in view.messages) - view.step.tokens
        room = sum(piece.tokens for piece in pieces) + in_window - excess
        room = int(max(room * 0.85, limit // (4 if room <= 0 else 40)))
        edits = dict(view.plan.edits)
        for left, piece in zip(range(len(pieces), 0, -1), pieces, strict=True):
            share = min(piece.tokens, room // left)
            gains = share + admission.PAGING_GAIN < piece.tokens
            if gains and (edit := admission.paged(piece, share)):
                edits[piece.key] = edit
            room -= share
        self._revise(self.record.step, replace(view.plan, edits=edits))

    def _apply(self, rewrite: Rewrite | None, cause: Cause) -> None:
        if rewrite is None:
            return
        record, old = self.record, self.views
        self.views, record.bar = rewrite.views, rewrite.bar or record.bar
        if rewrite.first >= self.unsent:
            return
        self.edited = min(rewrite.first, self.edited or rewrite.first)
        record.cause = cause
        record.cached = min(record.cached, self.cache.surviving(old)[self.edited])
        record.marks = self.cache.marks_for(old, self.views, self.edited)
