"""Adds up the deltas of a Chat Completions stream, with the fields of any server."""

from collections.abc import Sequence
from typing import Any

from hotset.base.jsonio import Json

_PROSE = frozenset(
    {"content", "refusal", "reasoning", "reasoning_content", "thinking", "text", "summary"}
    | {"arguments", "input"}
)
"""Strings that come in pieces. Any other is a label if every chunk repeats it."""


def added_up(deltas: Sequence[Json]) -> Json:
    """The object that they are pieces of, empty strings and unknown fields included."""
    values: dict[str, list[Any]] = {}
    for delta in deltas:
        for key, value in delta.items():
            values.setdefault(key, []).extend([] if value is None else [value])
    return {key: _sum(key, pieces) for key, pieces in values.items()}


def _sum(key: str, pieces: list[Any]) -> Any:
    if not pieces:
        return None
    if all(isinstance(piece, str) for piece in pieces):
        is_label = key not in _PROSE and len(set(filter(None, pieces))) == 1
        return max(pieces) if is_label else "".join(pieces)
    if all(isinstance(piece, dict) for piece in pieces):
        return added_up(pieces)
    if all(isinstance(piece, list | str) for piece in pieces):
        # Mistral's content is a list while it thinks, and a string afterwards.
        lists = ([{"type": "text", "text": p}] if isinstance(p, str) else p for p in pieces if p)
        return _items([item for each in lists for item in each])
    return pieces[-1]


def _items(items: list[Any]) -> list[Any]:
    runs: list[list[Any]] = []
    for item in items:
        if runs and _continues(runs[-1][-1], item):
            runs[-1].append(item)
        else:
            runs.append([item])
    return [_joined(run) if run[1:] else run[0] for run in runs]


def _continues(last: Any, item: Any) -> bool:
    """Whether it is more of the same block of text. A signature ends a block."""
    if not (isinstance(last, dict) and isinstance(item, dict)) or last.get("signature"):
        return False
    alike = all(last.get(key) == item.get(key) for key in ("type", "index"))
    return alike and bool(last.keys() & {"text", "summary", "thinking"})


def _joined(run: list[Json]) -> Json:
    earlier, last = added_up(run[:-1]), run[-1]
    # Beside its signature, a gateway may repeat the block's whole text.
    repeated = [
        key for key in _PROSE if last.get("signature") and last.get(key) == earlier.get(key)
    ]
    return added_up([earlier, {key: value for key, value in last.items() if key not in repeated}])
