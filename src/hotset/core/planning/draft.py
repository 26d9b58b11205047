"""A plan on its way to a decision. Each stage of the planner takes a draft and gives another."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from propcache import cached_property

from hotset.core.conversation.blocks import MessageFormat, Role
from hotset.core.conversation.history import History
from hotset.core.planning.cache import PromptCache
from hotset.core.planning.limits import Limits
from hotset.core.planning.memo import Memo
from hotset.core.prompt.decisions import Decision, Outcome, Record, StepPlan
from hotset.core.prompt.render import Prompt, View

HEADROOM = 0.99
UNMEASURED_ERROR = 0.1
"""How far off the estimate may be for text that no reply's usage has covered yet."""
SWAYED_TOKENS = 10_000
"""Only in a small window can a few outlines or images sway the scale by much."""


class Previous(Struct, frozen=True):
    """The request that this one goes on from."""

    record: Record
    plans: dict[int, StepPlan]
    """All that it and its ancestors decided."""
    outcome: Outcome | None = None
    same_conversation: bool = True
    same_settings: bool = True
    unproven: int | None = None
    """From that step on, it may be a stranger's conversation that looks the same."""


class Inputs(Struct, frozen=True):
    """All that a decision depends on."""

    history: History
    previous: Previous | None
    limits: Limits
    now: float
    format: MessageFormat
    memo: Memo
    thinking_refused: bool = False
    """The provider has refused the thinking that was last sent."""
    note: str = ""
    """Text of hotset's own for the newest step."""

    @property
    def before(self) -> Record | None:
        return self.previous.record if self.previous else None

    @property
    def unsent(self) -> int:
        """The first step that has never been sent."""
        return self.previous.record.step + 1 if self.previous else 0


class Draft(Struct, frozen=True, dict=True):
    """Sizes are in our own tokens."""

    inputs: Inputs
    views: list[View]
    """Each step under its plan so far."""
    inherited: list[View]
    """Each step as the previous request left it."""
    decision: Decision
    cache: PromptCache
    measured: int
    """How much of the prompt a reply's usage has covered."""
    edited: int | None = None
    """The first step that was sent before and has been changed."""

    @property
    def newest(self) -> int:
        return len(self.views) - 1

    @cached_property
    def size(self) -> int:
        """Of all that the provider will read."""
        limits = self.inputs.limits
        return limits.head + self.inputs.memo.renderer.prompt(self.views, limits.floor).sizes[-1]

    @cached_property
    def messages_size(self) -> int:
        """As rewrites count: without the head, and with steps that the provider no longer reads."""
        return self.prompt.sizes[-1]

    @cached_property
    def prompt(self) -> Prompt:
        return self.inputs.memo.renderer.prompt(self.views)

    def limit(self, size: int) -> int:
        """The most that a prompt of about that size may be, for the budget to be sure to hold."""
        limits, decision = self.inputs.limits, self.decision
        most = limits.budget * HEADROOM / decision.ratio - limits.reserve
        most -= limits.tiering.recall_tokens if limits.tiering else 0
        unmeasured = max(min(size - self.measured, most), 0)
        # A scale that has fallen comes of outlines or images, and does not hold for new text.
        fallen = max(decision.steepest / decision.ratio - 1, 0)
        return int(most - UNMEASURED_ERROR * unmeasured - fallen * min(unmeasured, SWAYED_TOKENS))

    def revised(self, step: int, **changes: Any) -> "Draft":
        """With those changes to one step's plan."""
        views = self.views[:]
        views[step] = views[step].under(replace(views[step].plan, **changes))
        return replace(self, views=views)

    def appended(self, note: str) -> "Draft":
        """With quoted text after the newest step, until a rewrite passes over it."""
        # A request that ends in a reply asks the model to go on with that reply.
        if not note or self.inputs.history.messages[-1].role is Role.ASSISTANT:
            return self
        old = self.views[-1].plan
        joined = "\n".join(filter(None, [old.note, note]))
        return self.revised(self.newest, note=joined, prefetched=not old.note or old.prefetched)

    def deciding(self, **changes: Any) -> "Draft":
        """With those changes to the decision."""
        return replace(self, decision=replace(self.decision, **changes))
