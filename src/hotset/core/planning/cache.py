"""What the provider's prompt cache holds, and what an edit would cost it."""

from collections.abc import Sequence
from itertools import accumulate

from msgspec import Struct

from hotset.base.text import Span, merge_spans
from hotset.core.prompt.render import View
from hotset.providers.profile import Caching, Model

SPARE_MARKS = 2


class PromptCache(Struct, frozen=True):
    model: Model
    caching: Caching
    held: int
    """Tokens of this request's prefix that it holds; none once it has gone cold."""
    head: int
    """Tokens of tools and system text."""
    checkpoints: Sequence[Span]
    credit: float = 0
    """What the conversation may spend on a rewrite, in input tokens."""

    @property
    def read_price(self) -> float:
        return self.model.read_price if self.caching.lifetime else 1.0

    @property
    def write_price(self) -> float:
        if not self.caching.lifetime:
            return 1.0
        return self.model.long_write_price if self.caching.long else self.model.write_price

    @property
    def rewrite_price(self) -> float:
        """What a token costs to write again, beyond reading it."""
        return self.write_price - self.read_price

    def cost(self, size: int, cached: int) -> float:
        return self.read_price * cached + self.write_price * max(size - cached, 0)

    def last_entry_before(self, views: Sequence[View], edited: int) -> int | None:
        """The last step that will still be read after an edit, if any."""
        step = edited - 1
        if views[step].folded:
            # The edit may lengthen this manifest, which ends the message of the step before it.
            while views[step].folded:
                step -= 1
            step -= 1
        if self.caching.marked or self.caching.reach:
            step = max(
                (min(end - 1, step) for start, end in self.checkpoints if start <= step), default=-1
            )
        if self.caching.reach and len(views) - step > self.caching.reach:
            return None
        return step if step >= 0 and self.held else None

    def surviving(self, views: Sequence[View]) -> list[int]:
        """For each step, the tokens that would still be read if it were the first one edited."""
        ends = list(accumulate((view.tokens for view in views), initial=self.head))
        entries: list[int | None] = [None]
        for n in range(1, len(views)):
            in_one_manifest = n > 1 and views[n - 1].folded and views[n - 2].folded
            entries.append(entries[-1] if in_one_manifest else self.last_entry_before(views, n))
        head = self.head + views[0].step.system_tokens
        return [min(self.held, head if n is None else ends[n + 1]) for n in entries]

    def marks_for(self, old: Sequence[View], new: Sequence[View], edited: int) -> tuple[int, ...]:
        """One mark to read the untouched head, and the rest for the next rewrite to read."""
        if not self.caching.marked:
            return ()
        entry = self.last_entry_before(old, edited)
        marks = [] if entry is None else [entry]
        first = marks[0] + 1 if marks else 0
        ends = list(accumulate(view.tokens for view in new[first:]))
        spare = SPARE_MARKS - len(marks)
        for share in range(1, spare + 1):
            step = first + sum(end <= ends[-1] * share / (spare + 1) for end in ends) - 1
            while step + 1 < len(new) and new[step + 1].folded:
                step += 1
            if first <= step < len(new) - 1 and step not in marks:
                marks.append(step)
        return tuple(marks)

    def after(self, tip: int, marks: Sequence[int], edited: int | None) -> tuple[Span, ...]:
        """The checkpoints once this request has been sent."""
        limit = tip if edited is None else edited
        if edited is not None and self.caching.marked:
            limit = marks[0] if marks else 0
        kept = [(start, min(end, limit)) for start, end in self.checkpoints if start < limit]
        written = [(step, step + 1) for step in (*marks, tip)]
        return tuple(merge_spans([*(kept if self.held else ()), *written]))[-32:]
