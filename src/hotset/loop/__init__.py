"""Tools for those who own their loop. They take requests in any of the three formats."""

from hotset.loop.edges import edge_order, pack_edges, restate
from hotset.loop.editing import Turn, delete_turns, replace_turn, turns
from hotset.loop.handoff import fresh_window, hand_off, progress_of
from hotset.loop.progress import Progress
from hotset.loop.retry import (
    KINDS,
    Failed,
    FailureKind,
    Recovery,
    Remedy,
    classify,
    recover,
    rule_out,
    with_retries,
)

__all__ = [
    "KINDS",
    "Failed",
    "FailureKind",
    "Progress",
    "Recovery",
    "Remedy",
    "Turn",
    "classify",
    "delete_turns",
    "edge_order",
    "fresh_window",
    "hand_off",
    "pack_edges",
    "progress_of",
    "recover",
    "replace_turn",
    "restate",
    "rule_out",
    "turns",
    "with_retries",
]
