"""What goes from a conversation into recall and into the archive, and what comes back.

When anything leaves the window is the planner's decision. This only keeps what has.
"""

import logging
from collections.abc import Callable, Container, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass

from hotset.base.credentials import Keys, redacted
from hotset.base.tokens import count_tokens
from hotset.core.conversation.blocks import Role
from hotset.core.conversation.history import REF, Piece, Step, Voice
from hotset.core.conversation.typed import typed
from hotset.core.policy import Source
from hotset.errors import HotsetError
from hotset.memory import transcripts
from hotset.memory.dates import When
from hotset.memory.memory import Memory
from hotset.memory.profile import (
    Profiler,
    fitting,
    in_force,
    lasting,
    oldest_first,
    quoted_lines,
    subject_of,
)
from hotset.memory.quoting import QUOTE, escaped, note, quoted_text
from hotset.memory.records import MAX_CHARS, Hit
from hotset.memory.summaries import Summariser, extract
from hotset.memory.text import storable

log = logging.getLogger("hotset.memory")


@dataclass(frozen=True)
class TierPolicy:
    """Sizes are in tokens."""

    results_after: int = 10
    """Tool results older than this many of the user's messages leave at the next rewrite."""
    result_summary: int = 120
    conversation_summary: int = 300
    recall_budget: int = 1_500
    summariser: Summariser = extract
    profile_budget: int = 400
    profiler: Profiler = lasting


DEFAULT_POLICY = TierPolicy()


class Tiers:
    """Each memory's source is its piece's ref, which `hotset_recall` also answers to."""

    def __init__(self, memory: Memory, policy: TierPolicy = DEFAULT_POLICY) -> None:
        self.memory, self.policy = memory, policy
        self.scope: str | None = None
        self._keys: Keys = ()
        # Python waits for an executor's queue at exit, so a clean exit loses no summary.
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="hotset-summaries")

    def within(self, scope: str | None, keys: Keys = ()) -> "Tiers":
        """The same tiers in another scope than the memory's own, never to store these keys."""
        scoped = copy(self)
        scoped.scope, scoped._keys = scope, keys
        return scoped

    def _storable(self, text: str) -> str:
        """Every text passes through here on its way to the memory, or to a summariser."""
        return storable(redacted(text, self._keys)[:MAX_CHARS])

    def hear(
        self, steps: Iterable[Step], conversation: str, at: When | None = None, new_from: int = 0
    ) -> None:
        """Store at once what the user said in these steps, and the replies meant for them.

        Only the last message is being said now. A client sends the others again and again, which
        must not undo a `forget`. Steps before `new_from` have already given their profile lines.
        """
        steps = list(steps)
        for step in steps:
            for piece, line in _dialogue(step):
                is_fresh = step is steps[-1] and _ends(step, piece)
                if not is_fresh and self._fate(piece, line, conversation):
                    continue
                self.memory.add(
                    self._storable(line), at, piece.ref, scope=self.scope, thread=conversation
                )
                if step.number >= new_from and piece.voice is Voice.USER:
                    self._learn(piece, conversation, at, is_fresh)

    def _fate(self, piece: Piece, line: str, conversation: str) -> str | None:
        line = self._storable(line)
        return self.memory.fate(line, piece.ref, scope=self.scope, thread=conversation)

    def _learn(self, piece: Piece, conversation: str, at: When | None, is_fresh: bool) -> None:
        try:
            lines = list(self.policy.profiler(self._storable(_spoken(piece))))
        except Exception as error:  # The profiler may be the user's own, and raise anything.
            log.warning(
                "The profiler failed (%s), so the profile is as it was.", type(error).__name__
            )
            return
        for line in filter(str.strip, lines):
            key, scope = subject_of(line), self.scope
            if is_fresh or not self.memory.fate(
                line, piece.ref, scope=scope, tier="profile", key=key
            ):
                self.memory.add(
                    line, at, piece.ref, scope=scope, tier="profile", thread=conversation, key=key
                )

    def profile(
        self, visible: Iterable[str], budget: int, *, only: Container[str] | None = None
    ) -> str:
        """The lines of the profile that are not in the `visible` texts, quoted.

        With `only`, just those written by hand, or taken from the pieces that have these refs.
        """
        records = self.memory.records(scope=self.scope, tier="profile")
        own = (r for r in records if only is None or not r.source or r.source in only)
        lines = oldest_first(fitting(in_force(own), min(budget, self.policy.profile_budget)))
        shown = "\n".join(visible) if lines else ""
        return quoted_lines(
            [line for line in lines if not (line in shown or escaped(line) in shown)]
        )

    def summary(self, steps: Iterable[Step], conversation: str, heading: str, budget: int) -> str:
        """Of the dialogue in these steps that has not been forgotten, quoted."""
        said = (entry for step in steps for entry in _dialogue(step))
        lines = (line for p, line in said if self._fate(p, line, conversation) != "forgotten")
        text = self._storable("\n".join(lines))
        budget = min(budget, self.policy.conversation_summary)
        budget -= count_tokens(note("summary", heading, ""))
        summary = extract(self._summary(text, budget), budget) if text and budget > 0 else ""
        return note("summary", heading, summary) if summary else ""

    def _summary(self, text: str, budget: int) -> str:
        try:
            summary = self.policy.summariser(text, budget)
        except Exception as error:  # The summariser may be the user's own, and raise anything.
            why = error if isinstance(error, HotsetError) else type(error).__name__
            log.warning("The summariser failed (%s), so lines were picked instead.", why)
            summary = ""
        return summary.strip() or extract(text, budget)

    def retire(self, pieces: Iterable[Piece], at: When | None = None) -> None:
        """Results that have left: the original is archived now, and its summary follows."""
        for piece in pieces:
            recalled = piece.action.source is Source.RECALL
            if piece.voice is Voice.RESULT and piece.text.strip() and not recalled:
                heading, text = f"Result of {piece.action.label}", self._storable(piece.text)
                if (
                    self.memory.fate(text, piece.ref, scope=self.scope, tier="archive")
                    != "forgotten"
                ):
                    self._keep(heading, text, piece.ref, self.policy.result_summary, at)

    def finish(self, steps: Iterable[Step], conversation: str, at: When | None = None) -> None:
        """A finished conversation leaves a summary, over its transcript in the archive.

        They replace any that it left before. It leaves neither if any of it has been forgotten or
        purged, which this would undo.
        """
        said = [entry for step in steps for entry in _dialogue(step)]
        if not said or any(self._fate(*entry, conversation) == "forgotten" for entry in said):
            return
        text = own = self._storable("\n".join(line for _, line in said))
        archived = self.memory.records(scope=self.scope, tier="archive", source=conversation)
        older = list(filter(transcripts.is_transcript, archived))

        def may_stay(line: str) -> bool:
            # Its own piece has left the history, and a trace is the same under any ref.
            return self._fate(said[0][0], line, conversation) != "forgotten"

        for record in older:
            text = transcripts.merged(text, record.text, may_stay)
        if len(text) > MAX_CHARS:
            text, older = own, []
        budget, replaced = self.policy.conversation_summary, [record.id for record in older]
        self._keep("Summary of a conversation", text, conversation, budget, at, replaced)

    def recall(
        self,
        step: Step,
        visible: Iterable[str],
        budget: int | None = None,
        *,
        only: Container[str] | None = None,
    ) -> str:
        """Quoted memories for what the user has just said, less those that the model can see.

        With `only`, just what was said in the pieces that have these refs.
        """
        query = "\n".join(_spoken(piece) for piece in step.pieces if piece.voice is Voice.USER)
        if not query.strip():
            return ""
        unwanted = self._unwanted([*visible, query], only)
        budget = budget or self.policy.recall_budget
        # This text joins the user's message, where a tool's words would carry the user's authority.
        return self.memory.recall(
            query, budget, scope=self.scope, skip=lambda hit: _quotes_a_tool(hit) or unwanted(hit)
        )

    def search(
        self, query: str, visible: Iterable[str], budget: int, *, only: Container[str] | None = None
    ) -> str:
        """As `recall`, for a query of the model's, and in the archive too."""
        unwanted = self._unwanted(visible, only)
        return self.memory.recall(
            query, max(budget, 0), scope=self.scope, tier="all", skip=unwanted
        )

    def _unwanted(
        self, visible: Iterable[str], only: Container[str] | None
    ) -> Callable[[Hit], bool]:
        shown = storable(redacted("\n".join(visible), self._keys))

        def unwanted(hit: Hit) -> bool:
            # The profile has its own way into the prompt, and its own rules for that.
            if hit.tier == "profile":
                return True
            if only is not None and (hit.origin or hit.source not in only):
                return True
            text = transcripts.without_speaker(hit.text)
            return text in shown or quoted_text(text) in shown

        return unwanted

    def flush(self) -> None:
        self._writer.submit(self.memory.flush).result()

    def _keep(
        self,
        heading: str,
        text: str,
        source: str,
        budget: int,
        at: When | None,
        replaced: Sequence[str] = (),
    ) -> None:
        heading, text = self._storable(heading), self._storable(text)
        original = self.memory.add(text, at, source, scope=self.scope, tier="archive")

        def summarise() -> None:
            summaries = self.memory.records(scope=self.scope, source=source)
            if not any(record.origin == original for record in summaries):
                summary = self._summary(text, budget)
                if not self.memory.get(original, scope=self.scope):
                    return
                self.memory.add(
                    f"{heading}\n{summary}", at, source, scope=self.scope, origin=original
                )
            # Only now, so that a crash never leaves a conversation without a summary.
            if stale := set(replaced) - {original}:
                self.memory.discard(stale)

        self._writer.submit(summarise).add_done_callback(_report)


def _ends(step: Step, piece: Piece) -> bool:
    return all(message.role is Role.SYSTEM for message in step.messages[piece.message + 1 :])


def _quotes_a_tool(hit: Hit) -> bool:
    """Of the summaries, a result's has a ref for its source, and a conversation's has a name."""
    return bool(hit.origin and REF.fullmatch(hit.source or ""))


def _report(done: Future[None]) -> None:
    if error := done.exception():
        log.warning("A summary was not saved; its original is in the archive. %s", error)


def _spoken(piece: Piece) -> str:
    """Without recalled text, which would otherwise be saved again each time it was recalled."""
    return storable(typed(QUOTE.sub("", piece.text)))


def _dialogue(step: Step) -> list[tuple[Piece, str]]:
    """A reply that calls tools is work in progress, and reasoning is never kept."""
    working = any(piece.voice is Voice.CALL for piece in step.pieces)
    voices = [Voice.USER] if working else transcripts.PREFIXES
    return [
        (piece, transcripts.PREFIXES[piece.voice] + text)
        for piece in step.pieces
        if piece.voice in voices and (text := _spoken(piece))
    ]
