"""The client's own compaction is the last tier. What it summarises away stays within reach."""

import re
from collections.abc import Sequence

from hotset.core.blocks import Kind
from hotset.core.history import History, Voice
from hotset.core.recall import Original
from hotset.core.stubs import quotation
from hotset.core.text import shorten
from hotset.core.tools import RECALL_TOOL

LISTED = 40
HEAVY_BYTES = 60 * 2**20
"""Near half of the largest body that a provider takes."""
# How Claude Code, Codex and opencode introduce the summary that replaces their history.
_SUMMARY = re.compile(
    r"This session is being continued from a previous conversation"
    r"|Another language model started to solve this problem"
    r"|What did we do so far\?"
)


def opens_with_summary(history: History) -> bool:
    opening = history.steps[:2]
    return any(step.blocks(Kind.COMPACTION) for step in opening) or any(
        piece.voice is Voice.USER and _SUMMARY.search(piece.text, 0, 300)
        for step in opening
        for piece in step.pieces
    )


def manifest(results: Sequence[Original]) -> str:
    """The newest result of each distinct call, from a list that is oldest first."""
    newest = {result.label: result.ref for result in reversed(results[-LISTED * 4 :])}
    lines = [f"{shorten(label, 80)} {ref}" for label, ref in newest.items()][:LISTED]
    about = f"From before the summary. {RECALL_TOOL} gives these, and searches all the rest"
    return quotation(about, "\n".join(lines)) if lines else ""
