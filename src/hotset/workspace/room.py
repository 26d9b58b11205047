"""A reply that keeps to its budget."""

from collections.abc import Callable, Sequence

from hotset.base.tokens import count_tokens

Measure = Callable[[str], int]
_LEFT_OUT = "[{} more left out for room]"


class Room:
    """Text that is added part by part, in tokens or any other `measure`."""

    def __init__(self, budget: int, measure: Measure = count_tokens) -> None:
        self.left, self._measure = budget, measure
        self._parts: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._parts)

    def cost(self, text: str) -> int:
        return self._measure(text) + 1

    def part(self, share: float) -> "Room":
        """An empty room of a share of what is left here. Add its text when it is done."""
        return Room(int(self.left * share) - 1, self._measure)

    def add(self, text: str) -> bool:
        """False, with nothing added, if it does not fit."""
        cost = self.cost(text) if text else 0
        if cost > self.left:
            return False
        self.left -= cost
        self._parts += [text] if text else []
        return True

    def add_list(self, lines: Sequence[str]) -> None:
        """As many of the first lines as fit, and the number of the rest."""
        if self.add("\n".join(lines)):
            return
        reserved = self.cost(_LEFT_OUT.format(len(lines)))
        self.left -= reserved
        shown = next((n for n, line in enumerate(lines) if not self.add(line)), len(lines))
        self.left += reserved
        self.add(_LEFT_OUT.format(len(lines) - shown))
