"""What is remembered of one conversation from request to request, to save working it out again.

The rule for who may change what:

- A history, its steps and its pieces never change once they are made. Their cached properties
  depend on them alone.
- Decisions, records and layouts are frozen.
- A memo belongs to the reader, which hands it to each request of its conversation. It is the only
  thing that planning writes to. Each entry is checked against its input before it is used, and is
  replaced whole, so a stale memo or a race costs time and never changes a result.
"""

from collections.abc import Callable
from copy import copy
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from hotset.core.conversation.history import Step
from hotset.core.prompt.render import Renderer

if TYPE_CHECKING:
    from hotset.core.planning.columns import StepColumns


class Memo:
    def __init__(self) -> None:
        self.renderer = Renderer()
        self._columns: WeakKeyDictionary[Step, StepColumns] = WeakKeyDictionary()

    def columns(self, step: Step, read: Callable[[Step], "StepColumns"]) -> "StepColumns":
        if (known := self._columns.get(step)) is None:
            known = self._columns[step] = read(step)
        return known

    def fork(self) -> "Memo":
        """A memo for a history that goes on from this one's, perhaps not as the only one."""
        fork = copy(self)
        fork.renderer = copy(self.renderer)
        return fork

    def slim(self) -> None:
        """Give up the columns, which take several times the room of their text."""
        self._columns.clear()
