from collections.abc import Mapping
from dataclasses import dataclass, field

from ..prompt import Call

KEY = "sk-dummy-0123456789abcdef"


class StreamError(Exception):
    """An error event arrived after the 200."""

    def __init__(self, event, events):
        super().__init__(event)
        self.event, self.events = event, events


@dataclass
class Answer:
    text: str
    thinking: list[str]
    calls: list[Call]
    items: list[dict]  # what the client echoes
    prompt_tokens: int | None
    whole: dict
    events: list = field(default_factory=list, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict)
