"""Cases from a log: the conversation up to a probe's step, then its question."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from msgspec import structs

from hotset.base.wording import counted
from hotset.errors import HotsetError
from hotset.evaluation import probes
from hotset.evaluation.probes import Probe
from hotset.evaluation.requests import Speller
from hotset.evaluation.tasks import Called, Said, Scripted, Step
from hotset.logs.discovery import files_under
from hotset.logs.events import Event, EventKind
from hotset.logs.readers import Unreadable, logs_in

SYSTEM = (
    "You are taking over an agent's work, and will be asked about it. Answer briefly from the "
    "conversation: the tools that it used cannot be rerun. If you do not know, say so."
)
OPENING = Said("user", "Carry on with the work.")
"""For a log that begins with the model's turn, which providers refuse."""
NO_OUTPUT = "(no output)"

_EXTENSION = re.compile(r"(\.(jsonl?|traj|db))?(\.(gz|zst))?$")
_PART = re.compile(r"(.+)\.(\d{1,9})")
_ANY_MODEL = Speller("messages", "", 1)


@dataclass(frozen=True)
class Probed:
    turns: tuple[Scripted, ...]
    probe: Probe

    @property
    def answer(self) -> str:
        return self.probe.answer

    def alone(self) -> "Probed":
        """The control: of the past, only the opening and the turns that hold some evidence."""
        parts = tuple((part,) for place in self.probe.evidence for part in place)
        any_part = structs.replace(self.probe, evidence=parts)
        opening, *past, question = self.turns
        held = [turn for turn in past if any_part.is_answerable_from(_ANY_MODEL.request([turn]))]
        return replace(self, turns=(opening, *held, question))

    def speller(self, base: Speller) -> Speller:
        """`base`, with the tools that the conversation calls."""
        steps = (turn for turn in self.turns if isinstance(turn, Step))
        names = sorted({call.name for step in steps for call in step.calls})
        return replace(base, system=SYSTEM, logged_tools=tuple(names))


def cases(path: Path, logs: Sequence[Path]) -> dict[int, Probed]:
    """A case for each probe in the file, by its line. Only the logs that probes name are read."""
    listed, files = probes.read(path), files_under(logs)
    window_named = cache(lambda name: _window(name, files))
    past_at = cache(lambda name, step: _past(window_named(name), step))
    found = {}
    for line, probe in listed.items():
        try:
            past = past_at(probe.conversation, probe.step)
            if not probe.is_answerable_from(_ANY_MODEL.request(past)):
                raise HotsetError(
                    f"its evidence is not in the conversation before step {probe.step}. "
                    "Check the step, and copy each string exactly."
                )
        except HotsetError as error:
            raise probes.fault(path, line, str(error)) from None
        found[line] = Probed((*past, Said("user", probe.question)), probe)
    return found


def _window(name: str, files: Sequence[Path]) -> list[Event]:
    """The events that a name stands for: a file's, or with `.N` those of one part of it."""
    part, matches = None, _named(name, files)
    if not matches and (numbered := _PART.fullmatch(name)):
        part, matches = int(numbered[2]), _named(numbered[1], files)
    if not matches:
        raise HotsetError(f"no file under --logs is named {name!r}.")
    if len(matches) > 1:
        raise HotsetError(
            f"{name!r} could be {matches[0]} or {matches[1]}. Put its folder before the name."
        )
    file = matches[0]
    try:
        conversations = [each for log in logs_in(file) for each in log.conversations()]
    except Unreadable as error:
        raise HotsetError(f"{file} {error}.") from None
    windows = [window for each in conversations for window in each.windows()]
    if not windows:
        raise HotsetError(f"{file} holds no reply of a model.")
    if (part is None and len(windows) > 1) or (part or 0) >= len(windows):
        raise HotsetError(
            f"{file} has {counted(len(windows), 'part')}. End the conversation's name with the "
            f"number of one, from .0 to .{len(windows) - 1}."
        )
    return windows[part or 0]


def _named(name: str, files: Sequence[Path]) -> list[Path]:
    def matches(path: str) -> bool:
        return any(f"/{each}".endswith(f"/{name}") for each in (path, _EXTENSION.sub("", path)))

    return [file for file in files if matches(file.absolute().as_posix())]


def _past(window: Sequence[Event], step: int) -> tuple[Scripted, ...]:
    """What the model had been sent when it wrote that reply."""
    replies = [n for n, event in enumerate(window) if event.kind is EventKind.REPLY]
    if step > len(replies):
        raise HotsetError(
            f"there is no step {step}: the conversation has {counted(len(replies), 'step')}."
        )
    turns = tuple(_turns(window[: replies[step - 1]]))
    return turns if turns and isinstance(turns[0], Said) else (OPENING, *turns)


def _turns(events: Sequence[Event]) -> Iterator[Scripted]:
    outputs = _outputs(events)
    for number, event in enumerate(events):
        text = event.text if event.text.strip() else ""
        if event.kind is EventKind.USER and text:
            yield Said("user", text)
        elif event.kind is EventKind.REPLY and (text or event.calls):
            calls = (
                Called(
                    re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64] or "tool",
                    json.dumps(call.fields(), ensure_ascii=False),
                    outputs.get((number, index)) or NO_OUTPUT,
                )
                for index, call in enumerate(event.calls)
            )
            yield Step(text, tuple(calls))


def _outputs(events: Sequence[Event]) -> dict[tuple[int, int], str]:
    """Each result's text, by the place of its reply and of its call in that reply."""
    waiting: dict[str, list[tuple[int, int]]] = {}
    outputs = {}
    for number, event in enumerate(events):
        # Some logs give no ids, or the same ones in every reply, so the newest reply has them.
        for id in {call.id for call in event.calls}:
            waiting[id] = [(number, n) for n, call in enumerate(event.calls) if call.id == id]
        if event.kind is EventKind.RESULT and (places := waiting.get(event.call_id)):
            outputs[places.pop(0)] = event.text
    return outputs
