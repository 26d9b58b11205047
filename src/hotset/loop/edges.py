"""Models attend best to the two ends of a prompt, so what matters most is put there."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from hotset.base.jsonio import Json
from hotset.base.text import shorten
from hotset.core.conversation.history import Piece, Step, Voice
from hotset.core.conversation.pins import Pins, pinned
from hotset.core.conversation.tools import edit_was_made
from hotset.core.conversation.typed import typed_in
from hotset.core.policy import Source
from hotset.core.prompt.stubs import quotation
from hotset.errors import BadRequest
from hotset.loop.plans import goal_of, latest_plan
from hotset.loop.transcript import Request, Transcript, tagged

T = TypeVar("T")

GOAL_CHARS = 1_200
WORKING_TURNS = 3
SMALLEST_MOVED = 100


def edge_order(
    items: Iterable[T],
    usefulness: Callable[[T], float],
    *,
    anchors: Iterable[T] = (),
    working: Iterable[T] = (),
) -> list[T]:
    """Anchors, then `items` with the least useful in the middle, then the working set."""
    ranked = sorted(items, key=usefulness, reverse=True)
    return [*anchors, *ranked[::2], *reversed(ranked[1::2]), *working]


def pack_edges(
    request: Request,
    *,
    cached: bool | None = None,
    every: int = 8,
    pin_paths: Sequence[str] = (),
) -> Json:
    """A request to send in place of this one. Keep your own history as it is.

    With no prompt cache, rules, skills and pinned files move to the start, and the files being
    worked on move to the end, before the goal and plan. With one (or with thinking that is bound to
    its prefix) nothing moves: the goal and plan are restated after every `every` turns, so each
    request still begins with the last. `cached` is read from the request unless it is given.
    """
    if every < 1:
        raise BadRequest("`every` is a number of turns, at least 1")
    transcript = Transcript(request)
    steps = transcript.steps
    if cached is None:
        cached = transcript.format.caching(transcript.request).lifetime > 0
    if cached or transcript.binds:
        for step in steps[every::every]:
            if step.can_fold and not typed_in(step):
                transcript.note(_reminder(steps[: step.number + 1]), step.number)
        # Later thinking was produced with these reminders in place, so it is valid with them.
        return transcript.built(keep_thinking=True)
    # Text cannot follow a prefilled reply, nor a server tool that is still running.
    if len(steps) == 1 or not (steps[-1].can_fold or typed_in(steps[-1])):
        return transcript.built()

    reasons = pinned(steps, Pins(paths=tuple(pin_paths)))
    current = _current_reads(steps)
    skills = [piece for piece in reasons if piece.action.source is Source.SKILL]
    anchors = [piece for piece in (*skills, *current) if piece in reasons and _movable(piece)]
    working = [piece for piece in _in_use(current, steps) if piece not in reasons]
    for pieces, where, number in ((anchors, "start", 0), (working, "end", None)):
        for piece in filter(_movable, pieces):
            transcript.set_result(piece, f"[moved to the {where} of the conversation: {piece.ref}]")
            about = f"{piece.ref}: {piece.action.label}, turn {piece.step}"
            transcript.note(quotation(about, piece.text), number)
    if not typed_in(steps[-1]):
        transcript.note(_reminder(steps))
    return transcript.built()


def restate(request: Request, goal: str | None = None, plan: str | None = None) -> Json:
    """Add the goal and the plan at the tail now. Keep the result as your history."""
    transcript = Transcript(request)
    transcript.note(_reminder(transcript.steps, goal, plan))
    return transcript.built()


def _reminder(steps: Sequence[Step], goal: str | None = None, plan: str | None = None) -> str:
    lines = [f"Goal: {goal or shorten(goal_of(steps), GOAL_CHARS)}"]
    later = next(filter(None, map(typed_in, reversed(steps[1:]))), None)
    if later and not goal:
        lines.append(f"The user's latest message: {shorten(later, GOAL_CHARS)}")
    tasks = (f"[{'x' if task.done else ' '}] {task.text}" for task in latest_plan(steps))
    if plan := plan or "\n".join(tasks):
        lines.append(f"Plan:\n{plan}")
    return tagged("reminder", "\n".join(lines))


def _movable(piece: Piece) -> bool:
    block = piece.block
    return piece.tokens >= SMALLEST_MOVED and not (block.media or block.fixed or block.error)


def _current_reads(steps: Sequence[Step]) -> list[Piece]:
    """The newest of each read, unless its file was edited since: moved, it would pass for fresh."""
    reads: dict[str, Piece] = {}
    for piece in (piece for step in steps for piece in step.results):
        if piece.action.source is Source.READ:
            reads[piece.action.request] = piece
        elif edit_was_made(piece.action, piece.text, piece.block.error):
            edited = set(piece.files)
            reads = {
                k: read for k, read in reads.items() if edited and edited.isdisjoint(read.files)
            }
    return list(reads.values())


def _in_use(reads: Sequence[Piece], steps: Sequence[Step]) -> list[Piece]:
    """Older reads of the files that the last few turns name."""
    recent = steps[-WORKING_TURNS:]
    voices = (Voice.USER, Voice.REPLY, Voice.CALL)
    said = "\n".join(p.text for step in recent for p in step.pieces if p.voice in voices)
    return [
        read
        for read in reads
        if read.step < recent[0].number and any(f.rpartition("/")[2] in said for f in read.files)
    ]
