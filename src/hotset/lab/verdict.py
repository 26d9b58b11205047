"""Whether a budget is enough for the work, judged by the best possible eviction."""

import math
from enum import StrEnum

from hotset.base.jsonio import Json
from hotset.lab.measures import LOWER, Measures
from hotset.lab.study import Study

BEARABLE = 1.0
"""Blocks fetched again in 100 steps."""
HOPELESS = 10
"""Work that needs this many times the budget is better split than given room."""


class Verdict(StrEnum):
    FITS = "nothing to fix"
    POLICY = "fix the policy"
    CONTEXT = "buy context"
    SPLIT = "split the task"


TOO_SMALL = (Verdict.CONTEXT, Verdict.SPLIT)


def verdict(measures: Measures, study: Study, budget: int) -> Json:
    """Its `budget` is one that is enough."""
    steps, largest = measures["steps"], round(measures["prompt"])
    refetches = measures.misses[LOWER, study.budgets.index(budget)] - measures["compulsory"]
    rate, over = refetches * 100 / steps, measures.at(budget).study["over_budget"]
    if not over:
        text = f"No request passed {budget:,} tokens: the largest had {largest:,}."
        return {"advice": str(Verdict.FITS), "budget": budget, "text": text}
    fetched = f"{rate:.2f} blocks again in 100 steps" if rate else "nothing again"
    if rate <= BEARABLE:
        text = (
            f"{over / steps:.1%} of requests passed {budget:,} tokens, up to {largest:,}, though "
            f"little of that was used again. In that budget the best possible eviction would "
            f"fetch {fetched}."
        )
        return {"advice": str(Verdict.POLICY), "budget": budget, "text": text}
    needed = min(math.ceil(measures["needed"] / 1000) * 1000, largest)
    enough = needed if needed > budget else largest
    text = (
        f"A budget of {budget:,} tokens is too small for this work: even the best possible "
        f"eviction would fetch {fetched}. It takes up to {enough:,} tokens at once."
    )
    if enough > HOPELESS * budget:
        text += " To stay in that budget, split the task."
        return {"advice": str(Verdict.SPLIT), "budget": enough, "text": text}
    return {"advice": str(Verdict.CONTEXT), "budget": enough, "text": text}
