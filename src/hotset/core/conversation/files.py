"""What a history has shown of a file."""

from collections.abc import Sequence

from hotset.core.conversation.history import Piece, Step, Voice
from hotset.core.conversation.pins import is_unchanged_notice
from hotset.core.conversation.tools import file_key
from hotset.core.policy import Source


def copies_of(file: str, steps: Sequence[Step]) -> list[Piece]:
    """The texts from which the model knows a file, oldest first.

    They are the call that last wrote all of it, and the newest of each read since. A read of
    the whole file stands for all that came before it.
    """
    copies: dict[str, Piece] = {}
    for step in steps:
        for result in step.results:
            action = result.action
            if file in map(file_key, action.removes) and not result.block.error:
                copies = {}
            if file not in result.files or result.block.error:
                continue
            if file in result.changed_files and file in map(file_key, action.overwrites):
                copies = {"": _call_of(result, step)}
            elif action.source is Source.READ and not is_unchanged_notice(result):
                copies = ({} if action.reads_all else copies) | {action.request: result}
    return sorted(copies.values(), key=lambda piece: piece.step)


def _call_of(result: Piece, step: Step) -> Piece:
    return next(p for p in step.pieces if p.voice is Voice.CALL and p.action is result.action)
