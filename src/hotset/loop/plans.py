"""The goal and the plan, as far as a history shows them."""

from collections.abc import Sequence
from typing import NamedTuple

from hotset.core.conversation.history import Step, Voice
from hotset.core.conversation.typed import typed_in
from hotset.core.policy import Source
from hotset.loop.progress import Progress


class Task(NamedTuple):
    text: str
    done: bool


def goal_of(steps: Sequence[Step]) -> str:
    earlier = handed_over(steps)
    return earlier.goal if earlier else next(filter(None, map(typed_in, steps)), "")


def handed_over(steps: Sequence[Step]) -> Progress | None:
    """The progress that this window started from, if it did."""
    opening = (piece.text for piece in steps[0].pieces if piece.voice is Voice.USER)
    return next(filter(None, map(Progress.from_prompt, opening)), None)


def latest_plan(steps: Sequence[Step]) -> list[Task]:
    """From the last call of a planning tool that lists tasks, such as TodoWrite or update_plan."""
    for piece in (piece for step in reversed(steps) for piece in reversed(step.pieces)):
        arguments = piece.block.arguments
        if piece.action.source is Source.PLAN and isinstance(arguments, dict):
            listed = arguments.get("todos") or arguments.get("plan")
            if isinstance(listed, list):
                return [task for item in listed if (task := _task(item)).text]
    return []


def _task(item: object) -> Task:
    if not isinstance(item, dict):
        return Task(str(item), False)
    dropped = item.get("status") == "cancelled"
    text = "" if dropped else item.get("content") or item.get("step") or item.get("description")
    return Task(str(text or ""), item.get("status") == "completed")
