"""Deleting and replacing turns in the middle of a history, so that the provider still takes it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hotset.base import jsonio
from hotset.base.jsonio import Json
from hotset.core.conversation.blocks import Kind, Message, Role
from hotset.core.conversation.history import Step, Voice
from hotset.core.conversation.pins import Pins, Reason, pinned, users_words
from hotset.core.conversation.typed import typed_in
from hotset.core.prompt.stubs import quotation
from hotset.errors import BadRequest
from hotset.loop.transcript import Request, Transcript, halves, is_prompt, is_result
from hotset.wire.base import expect, parts_of

GO_ON = "Continue."


@dataclass(frozen=True)
class Turn:
    number: int
    prompt: str
    """What the user wrote just before it. Empty in the middle of tool use."""
    reply: str
    calls: Mapping[str, str]
    """Each call's id, and its tool and subject."""
    results: Mapping[str, str]
    tokens: int


def turns(request: Request) -> list[Turn]:
    steps = Transcript(request).steps
    return [
        Turn(
            number=step.number,
            prompt=typed_in(steps[step.number - 1]),
            reply="\n".join(p.text for p in step.pieces if p.voice is Voice.REPLY),
            calls={p.block.call_id: p.action.label for p in step.pieces if p.voice is Voice.CALL},
            results={piece.block.call_id: piece.text for piece in step.results},
            tokens=step.tokens,
        )
        for step in steps[1:]
    ]


def delete_turns(request: Request, *numbers: int, prompts: bool = False) -> Json:
    """The request without those replies and their results. With `prompts`, what the user wrote
    just before each goes too; otherwise all the user's words stay."""
    transcript = Transcript(request)
    chosen = {transcript.check(number) for number in numbers}
    for number in chosen if prompts else ():
        transcript.parts[number - 1] = transcript.without(transcript.parts[number - 1], is_prompt)
    remove(transcript, chosen)
    if prompts:
        _check_prompted(transcript)
    return transcript.built()


def replace_turn(
    request: Request,
    number: int,
    reply: str | Sequence[Mapping[str, Any]] | None = None,
    *,
    prompt: str | None = None,
    results: Mapping[str, str] | None = None,
) -> Json:
    """Replace a turn's reply, its prompt, or its results by call id. The other turns stay.

    `reply` is a text, or messages in the request's format: a reply and its calls' results.
    """
    transcript = Transcript(request)
    number = transcript.check(number)
    if reply is not None and results:
        raise BadRequest("a new reply brings its own results: give `reply` or `results`")
    texts = (reply, prompt, *(results or {}).values())
    if any(isinstance(text, str) and not text.strip() for text in texts):
        raise BadRequest("a provider refuses blank text: delete the turn instead")
    known = {piece.block.call_id: piece for piece in transcript.steps[number].results}
    for call_id, text in (results or {}).items():
        if call_id not in known:
            raise BadRequest(f"turn {number} has no result for the call {call_id}")
        transcript.set_result(known[call_id], text)
    if prompt is not None:
        transcript.parts[number - 1] = transcript.without(transcript.parts[number - 1], is_prompt)
        transcript.note(prompt, number - 1)
    if reply is not None:
        _check_separable(transcript, {number})
        was_answered = bool(halves(transcript.parts[number])[1])
        staying = _staying(transcript, number)
        transcript.parts[number] = _new_reply(transcript, number, reply)
        transcript.append(number, staying)
        # Otherwise two replies would run together, or the request would end on one.
        if was_answered and not any(m.role is Role.USER for m in transcript.parts[number]):
            transcript.note(GO_ON, number)
    return transcript.built()


def remove(transcript: Transcript, numbers: Iterable[int]) -> None:
    """What a removed turn held of the user's and the system's words joins the turn before it."""
    chosen = set(numbers)
    _check_separable(transcript, chosen)
    home = 0
    for number in range(1, len(transcript.steps)):
        if number in chosen:
            transcript.append(home, _staying(transcript, number))
            transcript.parts[number] = []
        else:
            home = number


def _staying(transcript: Transcript, number: int) -> list[Message]:
    step = transcript.steps[number]
    reasons = pinned([step], Pins())
    quotes = [
        transcript.format.note(quotation(f"the user's answer to {piece.action.label}", words))
        for piece in step.results
        for words in (
            [piece.text] if reasons.get(piece) is Reason.USERS_WORDS else users_words(piece)
        )
    ]
    return [*quotes, *transcript.without(halves(transcript.parts[number])[1], is_result)]


def _new_reply(
    transcript: Transcript, number: int, reply: str | Sequence[Mapping[str, Any]]
) -> list[Message]:
    given = [{"role": "assistant", "content": reply}] if isinstance(reply, str) else reply
    listed = jsonio.loads(jsonio.dumps(list(given)))
    messages = [transcript.format.parse(expect(data, dict, "a message")) for data in listed]
    said, _ = halves(messages)
    if not said or said != messages[: len(said)]:
        raise BadRequest("a turn is the assistant's messages, and then their results")
    calls, results = (_ids([Step(number, messages)], kind) for kind in (Kind.CALL, Kind.RESULT))
    if calls != results:
        raise BadRequest("each call in the new turn needs exactly one result")
    if calls & _ids([step for step in transcript.steps if step.number != number], Kind.CALL):
        raise BadRequest("a call in the new turn has the id of a call in another turn")
    if transcript.binds:  # A signature from elsewhere is bound to another history.
        return transcript.without(messages, lambda _, block: block.kind is Kind.THINKING)
    return messages


def _ids(steps: Iterable[Step], kind: Kind) -> Counter[str]:
    return Counter(block.call_id for step in steps for block in step.blocks(kind))


def _check_separable(transcript: Transcript, chosen: set[int]) -> None:
    """A tool that the provider runs may be called in one reply and answered in a later one."""
    opened: dict[str, int] = {}
    for step in transcript.steps:
        reply = halves(step.messages)[0]
        compacts = any(b.kind is Kind.COMPACTION for message in reply for b in message.blocks)
        if compacts and step.number in chosen:
            raise BadRequest(
                f"turn {step.number} holds the summary of all before it, and must stay"
            )
        for part in (p for m in reply for p in parts_of(m.data.get("content"), "text")):
            if isinstance(part.get("id"), str):
                opened[part["id"]] = step.number
            called = opened.get(str(part.get("tool_use_id")), step.number)
            if len({called, step.number} & chosen) == 1 and called != step.number:
                raise BadRequest(
                    f"turns {called} and {step.number} share a server tool's call: remove both"
                )


def _check_prompted(transcript: Transcript) -> None:
    parts = [part for part in transcript.parts[1:] if part]
    for before in [transcript.parts[0], *parts[:-1]]:
        if not any(message.role is Role.USER for message in before):
            raise BadRequest("that would leave a reply with no prompt: keep the prompts")
