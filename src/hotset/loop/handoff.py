"""Ending one window and starting another from a progress file."""

import os
from collections.abc import Sequence
from dataclasses import replace

from hotset.base.jsonio import Json
from hotset.core.conversation.blocks import Role
from hotset.core.conversation.history import REF, Step
from hotset.core.conversation.typed import typed_in
from hotset.core.policy import Source
from hotset.core.prompt.stubs import is_brief
from hotset.errors import HotsetError
from hotset.loop.plans import goal_of, handed_over, latest_plan
from hotset.loop.progress import Progress
from hotset.loop.retry import ruled_out
from hotset.loop.transcript import Request, Transcript
from hotset.window import Window

MOST_REFS = 60


def progress_of(request: Request) -> Progress:
    """What the history itself shows, added to the progress that it started from.

    The goal is the first request, and every later message of the user's is kept as a constraint.
    """
    steps = Transcript(request).steps
    earlier = handed_over(steps) or Progress(goal_of(steps))
    plan = latest_plan(steps)
    done = [task.text for task in plan if task.done]
    waiting = [*earlier.next, *(task.text for task in plan)]
    said = (text for text in map(typed_in, steps) if text != earlier.goal)
    return Progress(
        goal=earlier.goal,
        constraints=[*earlier.constraints, *said],
        done=[*earlier.done, *done],
        next=[task for task in waiting if task not in done],
        ruled_out=[*earlier.ruled_out, *ruled_out(steps)],
        refs=[*earlier.refs, *_refs(steps)][-MOST_REFS:],
    )


def fresh_window(request: Request, progress: Progress, window: Window | None = None) -> Json:
    """The request's model, tools and system text, with `progress` as its whole history.

    Given the window that will pack it, this also checks that every ref resolves there.
    """
    if window is not None:
        _check_refs(window, progress)
    transcript = Transcript(request)
    opening = [
        message
        for message in transcript.parts[0]
        if message.role is Role.SYSTEM or message.data.get("type") == "additional_tools"
    ]
    transcript.parts = [opening] + [[] for _ in transcript.steps[1:]]
    transcript.note(progress.prompt(), 0)
    return transcript.built()


def hand_off(
    window: Window,
    request: Request,
    path: str | os.PathLike[str],
    *,
    goal: str | None = None,
    constraints: Sequence[str] = (),
    done: Sequence[str] = (),
    next: Sequence[str] | None = None,
) -> Json:
    """Archive this history, write its progress to `path`, and return the next window's request.

    `constraints` and `done` add to what the history shows; `goal` and `next` replace it.
    """
    found = progress_of(request)
    given = Progress(goal or found.goal, constraints, done, found.next if next is None else next)
    progress = replace(
        found,
        goal=given.goal,
        constraints=[*found.constraints, *given.constraints],
        done=[*found.done, *given.done],
        next=[task for task in given.next if task not in given.done],
    )
    window.pack(request)  # Packing archives every text, the last results included.
    fresh = fresh_window(request, progress, window)
    progress.save(path)
    return fresh


def _refs(steps: Sequence[Step]) -> list[str]:
    """The newest result of each distinct call, oldest first."""
    newest: dict[str, str] = {}
    for piece in (piece for step in steps for piece in step.results):
        if not is_brief(piece) and piece.action.source not in (Source.RECALL, Source.PLAN):
            newest.pop(piece.action.request, None)
            newest[piece.action.request] = f"{piece.ref} {piece.action.label}"
    return list(newest.values())


def _check_refs(window: Window, progress: Progress) -> None:
    refs = dict.fromkeys(REF.findall("\n".join(progress.refs)))
    if missing := [ref for ref in refs if window.manager.store.original(ref) is None]:
        raise HotsetError(
            f"{len(missing)} of the refs, such as {missing[0]}, are not in this window's store."
            " Use the store of the window that made them: Window(store=PATH)."
        )
