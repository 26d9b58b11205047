"""The client's own compaction is the last tier. What it summarises away stays within reach."""

import re
from collections.abc import Sequence

from hotset.core.blocks import Kind
from hotset.core.history import History, Voice
from hotset.core.identity import without_reminders
from hotset.core.models import Model
from hotset.core.recall import Original
from hotset.core.records import Record
from hotset.core.render import View
from hotset.core.stubs import quotation
from hotset.core.tokens import count_tokens
from hotset.core.tools import RECALL_TOOL

LISTED = 40
HEAVY_BYTES = 60 * 2**20
"""Near half of the largest body that a provider takes."""
USUAL_WINDOW = 1_000_000
"""Reported for a model whose window is unknown: no client lets its history grow past this."""
WORTH_A_SUMMARY = 0.3
"""The share of the budget that a summary must be able to free."""
SUMMARY_TOKENS = 4_000
"""About what a client's summary takes to write, and then takes of the prompt."""
CODEX_WINDOW = 272_000
CODEX_KEEPS = 64_000
"""Codex carries up to this much of the user's messages past its summary."""
# How Claude Code, Codex and opencode introduce the summary that replaces their history.
_SUMMARY = re.compile(
    r"This session is being continued from a previous conversation"
    r"|Another language model started to solve this problem"
    r"|What did we do so far\?"
    r"|<hotset-progress>"
)


def threshold(client: str, model: Model, long_context: bool) -> int:
    """The prompt size at which a client summarises its history. Others must, near the window."""
    window = model.window or USUAL_WINDOW
    if client == "claude" and not long_context:
        # Claude Code was seen to compact at 160-170k, and at 360-368k on the newest models.
        return min(360_000 if model.binds_thinking else 160_000, window * 8 // 10)
    return min(window, CODEX_WINDOW if client == "codex" else window) * 88 // 100


def opens_with_summary(history: History) -> bool:
    opening = history.steps[:2]
    return any(step.blocks(Kind.COMPACTION) for step in opening) or any(
        piece.voice is Voice.USER and _SUMMARY.search(piece.text, 0, 300)
        for step in opening
        for piece in step.pieces
    )


def would_shrink(history: History, views: Sequence[View], record: Record, client: str) -> bool:
    """Where the client would only send the same things again, it would be made to compact forever.

    It puts its own instructions back after a summary, and a summary of a summary is no shorter.
    """
    opening = views[0]
    typed = [
        (piece.step, count_tokens(without_reminders(piece.text)))
        for view in views
        for piece in view.step.pieces
        if piece.voice is Voice.USER
    ]
    typed_first = sum(tokens for step, tokens in typed if step == 0)
    if client == "codex":
        kept = min(sum(tokens for _, tokens in typed), CODEX_KEEPS)
    else:
        kept = typed_first if opens_with_summary(history) else 0
    returning = record.head + opening.tokens - typed_first + kept
    fresh = sum(piece.tokens for piece in views[-1].step.results if not views[-1].edit_of(piece))
    return (record.size - fresh - returning) * record.ratio > record.budget * WORTH_A_SUMMARY


def manifest(results: Sequence[Original]) -> str:
    """The newest result of each distinct call, from a list that is oldest first."""
    newest = {result.label: result.ref for result in reversed(results[-LISTED * 4 :])}
    lines = [f"{label} {ref}" for label, ref in newest.items()][:LISTED]
    about = f"From before the summary. {RECALL_TOOL} gives these, and searches all the rest"
    return quotation(about, "\n".join(lines)) if lines else ""
