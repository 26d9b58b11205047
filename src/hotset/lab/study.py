"""What an analysis is asked: at which budgets, of which policies, and for what hardware."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from hotset import policies
from hotset.base.settings import Settings
from hotset.errors import HotsetError
from hotset.lab.replay import PINNED, contender

REFERENCE = "lru" + PINNED
"""Thrashing and prefetch are measured under this policy."""
RIVALS = ("lru", "sliding-window", "masking")
"""The short table has these beside the policy that the settings name."""
USUAL_BUDGET = 100_000
"""Policies can only be compared at some budget. With none set, it is this one."""
PLANNING = ("budget", "policy", "pin_tools", "pin_paths", "keep_thinking")
SHARES = (0.25, 0.5, 0.7, 1, 1.4, 2, 4, 10)
SLIDER_SHARES = (0.25, 0.5, 1, 1.5, 2)
FINER_SHARES = (0.15, 0.2, 0.3, 0.35, 0.4, 0.6, 0.8, 0.9, 1.1, 1.2, 1.6, 1.8, 2.5, 3)


def planning_only(settings: Settings) -> Settings:
    """A replay must not write to the user's memory, nor carry their tokens to a cluster."""
    return Settings(**{name: getattr(settings, name) for name in PLANNING})


@dataclass(frozen=True)
class Shape:
    """A model's KV cache, and the bus that it is read over. By default a 70B model's."""

    layers: int = 80
    kv_heads: int = 8
    head_dim: int = 128
    bytes_per_value: float = 2
    bus_gb_per_second: float = 3350

    @classmethod
    def parse(cls, shape: str, bus: float) -> "Shape":
        found = re.fullmatch(r"(\d{1,6})x(\d{1,6})x(\d{1,6})x(\d{1,2}(?:\.\d+)?)", shape)
        if not found or not all(map(float, found.groups())):
            raise HotsetError("--shape must be LAYERSxKV_HEADSxHEAD_SIZExBYTES, as in 80x8x128x2.")
        if not 0 < bus < math.inf:
            raise HotsetError("--bus must be a number of GB/s above 0.")
        return cls(int(found[1]), int(found[2]), int(found[3]), float(found[4]), bus)

    @property
    def bytes_per_token(self) -> float:
        """A key and a value for each head of each layer."""
        return 2 * self.layers * self.kv_heads * self.head_dim * self.bytes_per_value

    @property
    def seconds_per_token(self) -> float:
        """Each token that a model writes reads the whole cache over the bus once."""
        return self.bytes_per_token / (self.bus_gb_per_second * 1e9)


@dataclass(frozen=True)
class Study:
    """What is found at one budget must not depend on the others, or the page and the terminal
    would disagree."""

    settings: Settings = field(default_factory=Settings)
    only: tuple[str, ...] = ()
    """The policies to compare, in place of the usual ones."""
    full: bool = False
    """Every policy, with and without pins, and its curve over budget."""
    page: bool = False
    """Finer curves, and a whole report at each stop of a slider."""
    replay: bool = True
    """Whether the logs go through the real engine."""
    shape: Shape = field(default_factory=Shape)

    def __post_init__(self) -> None:
        policies.load(self.settings.policy)
        for name in self.policies:
            contender(name)

    @cached_property
    def short_list(self) -> list[str]:
        usual = [name + PINNED for name in (self.settings.policy, *RIVALS)]
        return list(dict.fromkeys([*(self.only or usual), REFERENCE]))

    @cached_property
    def policies(self) -> list[str]:
        if self.only or not self.full:
            return self.short_list
        every = [name + pins for name in policies.names() for pins in ("", PINNED)]
        # hotset never runs without its pins.
        every.remove("hotset")
        return list(dict.fromkeys([*every, *self.short_list]))

    @cached_property
    def stops(self) -> list[int | None]:
        """The `budget` settings that a report can be made for. None is no budget."""
        return [*self._around(SLIDER_SHARES), None] if self.page else [self.settings.budget]

    @cached_property
    def replayed(self) -> list[Settings]:
        """No budget is always among them, as advice weighs a budget against having none."""
        budgets = dict.fromkeys([*self.stops, None]) if self.replay else {}
        return [replace(self.settings, budget=budget) for budget in budgets]

    @cached_property
    def judged(self) -> list[int]:
        """The budgets at which policies are compared in a table."""
        return sorted({stop or USUAL_BUDGET for stop in self.stops})

    @cached_property
    def budgets(self) -> list[int]:
        """Those, and the points of the curves."""
        shares = (SHARES if self.full else ()) + (FINER_SHARES if self.page else ())
        return sorted({*self.judged, *self._around(shares)})

    def _around(self, shares: tuple[float, ...]) -> list[int]:
        budget = self.settings.budget or USUAL_BUDGET
        return sorted({round(budget * share) or 1 for share in shares})
