"""Trying again in the way that suits what went wrong."""

import copy
import random
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from enum import StrEnum
from typing import Any, TypeVar

from hotset.base.jsonio import Json
from hotset.base.text import shorten
from hotset.core.conversation.history import Step, Voice
from hotset.core.conversation.typed import typed_in
from hotset.errors import BadRequest, HotsetError
from hotset.loop.editing import remove
from hotset.loop.transcript import Request, Transcript, tagged

T = TypeVar("T")

NOTE_CHARS = 300
LONGEST_DELAY = 120.0

_NOTE = re.compile(r'<hotset-ruled-out kind="([\w-]+)">\n(.*)\n</hotset-ruled-out>')


class Remedy(StrEnum):
    RESEND = "resend"
    """The context was fine: wait, and send it again as it was."""
    RULE_OUT = "rule_out"
    """The context now holds a wrong answer, which the model would copy: take it out."""
    STOP = "stop"


class Failed(Exception):
    """Raise this from a check. `ruled_out` says what not to try again, without showing it."""

    def __init__(self, ruled_out: str, kind: str = "failed_check") -> None:
        super().__init__(ruled_out)
        self.kind = kind


@dataclass(frozen=True)
class FailureKind:
    name: str
    remedy: Remedy
    matches: Callable[[BaseException], bool] = lambda _: False
    """Beside these errors, it takes a `Failed` that names it."""
    retries: int = 3


@dataclass(frozen=True)
class Recovery:
    kind: FailureKind
    request: Json
    delay: float
    """Seconds to wait before sending it."""


def _status(error: BaseException) -> int:
    """Each HTTP library keeps it under another name."""
    holders = (error, getattr(error, "response", None))
    values = (getattr(each, name, None) for each in holders for name in ("status_code", "status"))
    return next((value for value in values if isinstance(value, int)), 0)


def _header(error: BaseException, name: str) -> str:
    headers: Any = getattr(getattr(error, "response", error), "headers", None) or {}
    return str(headers.get(name) or "")


def _is_a(error: BaseException, pattern: str) -> bool:
    """By name, so that no SDK has to be installed."""
    return any(re.search(pattern, kind.__name__) for kind in type(error).__mro__)


def _says(error: BaseException, pattern: str) -> bool:
    """OpenAI's SDK keeps a stream's error type and code out of its message."""
    return bool(re.search(pattern, f"{error} {getattr(error, 'body', '')}"))


def _in_mid_stream(error: BaseException, pattern: str) -> bool:
    """There an error comes after a 200, so only its type tells what it is."""
    return _status(error) < 300 and _says(error, pattern)


def _is_final(error: BaseException) -> bool:
    return _header(error, "x-should-retry") == "false" or _says(error, "insufficient_quota")


def _is_rate_limit(error: BaseException) -> bool:
    return _status(error) == 429 or _in_mid_stream(error, r"\brate_limit_(error|exceeded)")


def _is_timeout(error: BaseException) -> bool:
    streamed = _in_mid_stream(error, r"\btimeout_error")
    return _status(error) == 408 or _is_a(error, "Timeout") or streamed


def _is_server_fault(error: BaseException) -> bool:
    streamed = _in_mid_stream(error, r"\b(overloaded|server|api)_error")
    invited = _status(error) >= 400 and _header(error, "x-should-retry") == "true"
    return _status(error) >= 500 or _status(error) == 409 or streamed or invited


_BROKEN_LINK = (
    r"Connect\w*Error|Disconnected|NetworkError|RemoteProtocol|IncompleteRead|URLError"
    r"|ClientPayloadError|ChunkedEncodingError"
)

KINDS: tuple[FailureKind, ...] = (
    FailureKind("refused", Remedy.STOP, _is_final),
    FailureKind("rate_limit", Remedy.RESEND, _is_rate_limit, retries=6),
    FailureKind("timeout", Remedy.RESEND, _is_timeout),
    FailureKind("server_error", Remedy.RESEND, _is_server_fault, retries=4),
    FailureKind("connection", Remedy.RESEND, lambda e: not _status(e) and _is_a(e, _BROKEN_LINK)),
    FailureKind("failed_check", Remedy.RULE_OUT),
    FailureKind("wrong_answer", Remedy.RULE_OUT),
    FailureKind("bad_format", Remedy.RULE_OUT),
)


def classify(error: BaseException, kinds: Sequence[FailureKind] = KINDS) -> FailureKind | None:
    """The first kind that takes the error. Put your own kinds before `KINDS`."""
    if not isinstance(error, Failed):
        return next((kind for kind in kinds if kind.matches(error)), None)
    for kind in kinds:
        if kind.name == error.kind:
            return kind
    known = ", ".join(kind.name for kind in kinds)
    raise HotsetError(f"{error.kind} is not a kind of failure. The kinds are {known}.") from error


def recover(
    request: Request,
    error: BaseException,
    *,
    tried: int = 0,
    since: int | None = None,
    kinds: Sequence[FailureKind] = KINDS,
) -> Recovery | None:
    """What to send after `error`, having already retried `tried` times. None means give up."""
    kind = classify(error, kinds)
    if kind is None or kind.remedy is Remedy.STOP or tried >= kind.retries:
        return None
    if kind.remedy is Remedy.RULE_OUT:
        note = str(error).strip() or type(error).__name__
        return Recovery(kind, rule_out(request, note, kind=kind.name, since=since), 0.0)
    delay = _asked_delay(error) or min(0.5 * 2.0**tried, LONGEST_DELAY)
    return Recovery(kind, copy.deepcopy(dict(request)), delay) if delay <= LONGEST_DELAY else None


def _asked_delay(error: BaseException) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", value := _header(error, name)):
            return float(value) * unit
    date = parsedate_tz(_header(error, "retry-after"))
    return max(mktime_tz(date) - time.time(), 0.0) if date else None


def rule_out(
    request: Request, note: str, *, kind: str = "failed_check", since: int | None = None
) -> Json:
    """Remove the turns from `since` on, and leave a note of what is now ruled out.

    By default that is every turn since the last prompt that the model answered.
    """
    if not note.strip():
        raise BadRequest("say what is ruled out: the note is empty")
    if not re.fullmatch(r"[\w-]+", kind):
        raise BadRequest("the name of a kind of failure has only letters, digits, _ and -")
    transcript = Transcript(request)
    steps = transcript.steps
    if since is None:
        since = max((step.number for step in steps[:-1] if typed_in(step)), default=0) + 1
    elif since != len(steps):  # The attempt may have failed before any reply was recorded.
        since = transcript.check(since)
    remove(transcript, range(since, len(steps)))
    text = tagged("ruled-out", shorten(note, NOTE_CHARS), f' kind="{kind}"')
    if not any(piece.text == text for step in steps[since - 1 :] for piece in step.pieces):
        transcript.note(text)
    return transcript.built()


def ruled_out(steps: Sequence[Step]) -> list[str]:
    pieces = (piece for step in steps for piece in step.pieces if piece.voice is Voice.USER)
    notes = (_NOTE.fullmatch(piece.text) for piece in pieces)
    return [f"{note[1]}: {note[2]}" for note in notes if note]


def with_retries(
    attempt: Callable[[Json], T],
    request: Request,
    *,
    kinds: Sequence[FailureKind] = KINDS,
    sleep: Callable[[float], object] = time.sleep,
) -> T:
    """Call `attempt` until it returns. It gets a copy of the request, and adds its turns to that.

    After a transient failure it gets the request as it left it, so no tool runs twice. After a
    semantic one, the turns that it added are gone. The last error is raised when retries run out.
    """
    current, tried = copy.deepcopy(dict(request)), Counter[str]()
    since = reached = len(Transcript(request).steps)
    while True:
        try:
            return attempt(current)
        except Exception as error:
            kind = classify(error, kinds)
            if kind is None:
                raise
            # A long task meets many outages, so their count starts again after each new turn.
            length = len(Transcript(current).steps)
            if length != reached:
                for each in kinds:
                    tried[each.name] *= each.remedy is not Remedy.RESEND
            recovery = recover(current, error, tried=tried[kind.name], since=since, kinds=kinds)
            if recovery is None:
                raise
        tried[kind.name] += 1
        current, reached = recovery.request, length
        if recovery.delay:
            # Agents that failed together must not all come back together.
            sleep(recovery.delay * random.uniform(1, 1.25))
