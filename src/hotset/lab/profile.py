"""What tells a conversation from the others, and what made it costly."""

import re
from collections import Counter
from dataclasses import dataclass, field

from hotset.core.conversation.tools import Action, file_key
from hotset.core.policy import Source
from hotset.lab.spending import Pauses
from hotset.lab.uses import LoggedWindow
from hotset.lab.words import one_line, printable
from hotset.logs.events import Conversation, EventKind

NAMED = 3
PROMPT_CHARS, LABEL_CHARS = 120, 60
LARGE_RESULT = 1_000
_COMMAND = re.compile(r"<command-(?:name|args)>([^<]*)")
_CLIENTS_OWN = re.compile(r"\s*<([\w -]{1,40})>.*?</\1>", re.DOTALL)


@dataclass
class LargeResult:
    call: str
    tokens: int
    requests: int
    """How many carried it."""


@dataclass
class RepeatedRead:
    file: str
    repeats: int = 0
    """Calls that were the same as an earlier one in their window."""
    tokens: int = 0


@dataclass
class Profile:
    name: str
    project: str
    started: float | None
    model: str
    first_prompt: str
    largest_results: list[LargeResult] = field(default_factory=list)
    repeated_reads: list[RepeatedRead] = field(default_factory=list)
    pauses: Pauses = field(default_factory=Pauses)

    @classmethod
    def of(cls, conversation: Conversation) -> "Profile":
        replies = [e for e in conversation.events if e.kind is EventKind.REPLY and not e.copied]
        models = Counter(reply.model for reply in replies)
        return cls(
            printable(conversation.name),
            printable(conversation.project),
            next((reply.at for reply in replies if reply.at), None),
            printable(models.most_common(1)[0][0]),
            _first_prompt(conversation),
        )

    def add_window(self, window: LoggedWindow) -> None:
        self._add_results(window)
        self._add_reads(window)

    def _add_results(self, window: LoggedWindow) -> None:
        steps = [step for step in window.steps if not step.reply.copied]
        for number, step in enumerate(steps[:-1], 1):
            for exchange in step.exchanges:
                if (tokens := round(exchange.result_tokens * window.scale)) >= LARGE_RESULT:
                    result = LargeResult(_label(exchange.action), tokens, len(steps) - number)
                    self.largest_results.append(result)
        self.largest_results = sorted(self.largest_results, key=lambda each: -each.tokens)[:NAMED]

    def _add_reads(self, window: LoggedWindow) -> None:
        """A read after a compaction is no repeat, since the first had left."""
        by_file, asked = {read.file: read for read in self.repeated_reads}, set[str]()
        for step in window.steps:
            for exchange in step.exchanges:
                action = exchange.action
                if action.source is not Source.READ or not action.paths:
                    continue
                if action.request in asked and not step.reply.copied:
                    file = printable(action.paths[0])
                    read = by_file.setdefault(file, RepeatedRead(file))
                    read.repeats += 1
                    read.tokens += round(exchange.result_tokens * window.scale)
                asked.add(action.request)
        self.repeated_reads = sorted(by_file.values(), key=lambda each: -each.tokens)[:NAMED]


def _label(action: Action) -> str:
    """The end of a path says more than its start."""
    label = action.label
    for path in action.paths:
        label = label.replace(path, file_key(path))
    return one_line(label, LABEL_CHARS)


def _typed(text: str) -> str:
    """Clients put tagged text of their own before the user's, and tag a slash command too."""
    command = " ".join(_COMMAND.findall(text[:2_000])) if text.startswith("<command-") else ""
    while tagged := _CLIENTS_OWN.match(text):
        text = text[tagged.end() :]
    return text.strip() or command


def _first_prompt(conversation: Conversation) -> str:
    """The last that came before its own first reply: a fork repeats its origin's, and commands
    such as /clear get no reply."""
    prompt, answered = "", False
    for event in conversation.events:
        if event.kind is EventKind.REPLY and not event.copied:
            answered |= bool(event.text or event.calls)
        if answered and prompt:
            break
        if event.kind is EventKind.USER and not event.injected:
            prompt = _typed(event.text) or prompt
    return one_line(prompt, PROMPT_CHARS)
