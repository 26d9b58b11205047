"""What to do about it: fix the policy, buy context, or split the task, and the budget to set."""

from enum import StrEnum

from hotset.core.jsonio import Json
from hotset.lab.measures import FIRST_POLICY, LOWER, Measures
from hotset.lab.study import Study

BEARABLE = 1.0
"""Blocks fetched again in 100 steps."""


class Advice(StrEnum):
    FITS = "nothing to fix"
    POLICY = "fix the policy"
    CONTEXT = "buy context"
    SPLIT = "split the task"


def _often(rate: float) -> str:
    return f"{rate:.2f} blocks in 100 steps" if rate else "nothing"


def verdict(measures: Measures, study: Study) -> Json:
    steps, budget = measures["steps"] or 1, study.budget
    rates = (measures.misses - measures["compulsory"]) * 100 / steps
    optimum = dict(zip(study.budgets, rates[LOWER].tolist(), strict=True))
    best = {
        size: min(zip(rates[FIRST_POLICY:, column].tolist(), study.policies, strict=True))
        for column, size in enumerate(study.budgets)
    }
    # A prompt that was really sent shows the window to be at least that large.
    window = max(measures["window"], measures["prompt"]) if measures["window"] else None
    offered = [size for size in study.coarse_budgets if size <= max(window or size, budget)]
    enough = next((size for size in offered if best[size][0] <= BEARABLE), offered[-1])
    over, largest = measures["over_budget"] / steps, round(measures["prompt"])

    if optimum[budget] > BEARABLE:
        solvable = optimum[offered[-1]] <= BEARABLE
        advice = Advice.CONTEXT if solvable else Advice.SPLIT
        reason = (
            f"In {budget:,} tokens even the best possible eviction would fetch "
            f"{optimum[budget]:.1f} blocks again in 100 steps"
        )
        reason += (
            ", so no policy can help enough."
            if solvable
            else f", and {optimum[offered[-1]]:.1f} in {offered[-1]:,}, the most that is on offer."
        )
    elif over:
        advice = Advice.POLICY
        reason = (
            f"{over:.0%} of requests passed {budget:,} tokens, up to {largest:,}, though little "
            f"of that was used again: the best possible eviction would hold that budget with "
            f"{_often(optimum[budget])} fetched again."
        )
    else:
        advice = Advice.FITS
        reason = f"No request passed {budget:,} tokens; the largest had {largest:,}."
    rate, policy = best[enough]
    setting = "The budget could be" if advice is Advice.FITS else "Set the budget to"
    setting += f" {enough:,} tokens: there "
    setting += (
        f"the best policy, {policy}, fetches {rate:.2f} blocks again in 100 steps."
        if rate
        else "a good policy fetches nothing again."
    )
    text = f"{advice.capitalize()}. {reason} {setting}"
    return {"advice": str(advice), "budget": enough, "policy": policy, "text": text}
