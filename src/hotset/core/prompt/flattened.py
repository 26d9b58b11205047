"""opencode asks for its summary with the whole history flattened into one message.

hotset let that history outgrow the model's window, so the message may no longer fit either.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from os.path import commonprefix

from hotset.base import jsonio
from hotset.base.tokens import count_tokens
from hotset.clients import CLIENTS
from hotset.core.conversation.tools import RECALL_TOOL, arguments_text
from hotset.core.prompt.originals import Original
from hotset.errors import BadRequest

OPENINGS = tuple(client.flattened_opening for client in CLIENTS if client.flattened_opening)
SHORTEST_PAGED = 300
LONGEST_QUOTED = 4_000
_CUT = "\n[truncated]"
_ENTRY = re.compile(
    r"^\[Tool (?:result|error)\]: |^\[Assistant tool call\]: [^(\n]+\((?=(?P<call>\{.*\})\)$)", re.M
)


def paged(text: str, archive: Sequence[Original], excess: int) -> str:
    """With the oldest results and long calls replaced by stubs, until `excess` tokens are freed.

    Only what matches an archived text goes: that makes sure of its end, and of the way back.
    """
    by_opening: dict[str, list[Original]] = defaultdict(list)
    for original in archive:
        if len(original.text) >= SHORTEST_PAGED:
            by_opening[original.text[:SHORTEST_PAGED]].append(original)
    parts, reached = [], 0
    for entry in _ENTRY.finditer(text):
        if excess <= 0:
            break
        if entry.start() >= reached and (found := _archived(entry, by_opening)):
            original, end = found
            stub = f"[evicted: {original.label}; {RECALL_TOOL} {original.ref}]"
            parts += [text[reached : entry.end()], stub]
            excess -= count_tokens(text[entry.end() : end]) - count_tokens(stub)
            reached = end
    return "".join([*parts, text[reached:]])


def _archived(
    entry: re.Match[str], by_opening: dict[str, list[Original]]
) -> tuple[Original, int] | None:
    """The original of an entry, and where the entry ends."""
    text, start = entry.string, entry.end()
    if entry["call"]:
        try:
            said = arguments_text(jsonio.loads_shallow(entry["call"]))
        except BadRequest:
            return None
        same = (o for o in by_opening.get(said[:SHORTEST_PAGED], ()) if o.text == said)
        return next(((original, entry.end("call")) for original in same), None)
    quoted = text[start : start + LONGEST_QUOTED]
    for original in by_opening.get(quoted[:SHORTEST_PAGED], ()):
        shared = len(commonprefix([quoted, original.text]))  # noqa: RUF071 (texts, not paths)
        # The mark of a cut opens with a line break, as the original may go on to.
        cut = quoted.find(_CUT, shared - 1, shared + len(_CUT))
        if cut >= 0:
            return original, start + cut + len(_CUT)
        if shared == len(original.text):
            return original, start + shared
    return None
