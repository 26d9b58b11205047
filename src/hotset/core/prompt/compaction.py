"""The client's own compaction is the last tier. What it summarises away stays within reach."""

import re
from collections.abc import Sequence

from hotset.base.tokens import count_tokens
from hotset.clients import CLIENTS, Client
from hotset.core.conversation.blocks import Kind
from hotset.core.conversation.history import History, Voice
from hotset.core.conversation.identity import without_reminders
from hotset.core.conversation.tools import RECALL_TOOL
from hotset.core.prompt.decisions import Record
from hotset.core.prompt.originals import Original
from hotset.core.prompt.render import View
from hotset.core.prompt.stubs import quotation

LISTED = 40
HEAVY_BYTES = 60 * 2**20
"""Near half of the largest body that a provider takes."""
WORTH_A_SUMMARY = 0.3
"""The share of the budget that a summary must be able to free."""
SUMMARY_TOKENS = 4_000
"""About what a client's summary takes to write, and then takes of the prompt."""
_OPENINGS = [client.summary_opening for client in CLIENTS if client.summary_opening]
_SUMMARY = re.compile("|".join(map(re.escape, [*_OPENINGS, "<hotset-progress>"])))


def opens_with_summary(history: History) -> bool:
    opening = history.steps[:2]
    return any(step.blocks(Kind.COMPACTION) for step in opening) or any(
        piece.voice is Voice.USER and _SUMMARY.search(piece.text, 0, 300)
        for step in opening
        for piece in step.pieces
    )


def would_shrink(history: History, views: Sequence[View], record: Record, client: Client) -> bool:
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
    if client.keeps_user_tokens:
        kept = min(sum(tokens for _, tokens in typed), client.keeps_user_tokens)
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
