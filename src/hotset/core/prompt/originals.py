"""A text as a recall reads it, whether it is in the request or in the archive."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from hotset.base.jsonio import Json
from hotset.base.text import split_lines
from hotset.core.conversation.history import Piece, Step, Voice, last_edits
from hotset.core.prompt import stubs


@dataclass(eq=False)
class Original:
    ref: str
    label: str
    step: int
    text: str
    media: Sequence[Json] = ()
    caveat: str = ""
    """Why it must not be taken for the present state of things."""
    first_line: int = 1
    about: str = ""
    """How its call came out, or where that call's result is."""
    piece: Piece | None = None
    """None if it has left the request."""
    result: Piece | None = None
    """Of a call."""

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    @cached_property
    def _line_ends(self) -> list[int]:
        return list(accumulate(map(len, self.lines)))

    def number_at(self, offset: int) -> int:
        """The number of the line that holds a character."""
        return self.first_line + bisect_right(self._line_ends, offset)

    @property
    def heading(self) -> str:
        notes = [f"{self.ref}: {self.label}, step {self.step}", self.about, self.caveat]
        return f"[{'; '.join(filter(None, notes))}]"


def originals_of(steps: Sequence[Step]) -> list[Original]:
    """A recalled read names any later edit, so that it is never taken for the file as it is."""
    edits, originals = last_edits(piece for step in steps for piece in step.results), []
    for step in steps:
        results = dict(step.pairs)
        for piece in step.pieces:
            last, result = piece.edited_at(edits), results.get(piece)
            outcome = (
                f"its result is {result.ref} {stubs.status(result)}"
                if result
                else stubs.status(piece)
            )
            originals.append(
                Original(
                    piece.ref,
                    label=("the call " if piece.voice is Voice.CALL else "") + piece.action.label,
                    step=piece.step,
                    text=piece.text,
                    media=piece.block.media,
                    caveat=f"the file was edited later, at step {last}" if last else "",
                    first_line=piece.first_line,
                    about=outcome.strip(),
                    piece=piece,
                    result=result,
                )
            )
    return originals
