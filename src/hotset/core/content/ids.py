"""The ids in a business tool's records, which later calls pass back as arguments."""

import re

from hotset.core.conversation.history import Piece

MOST_VALUES, MOST_FIELDS = 8, 4
"""A field with more values, or an odd one, is not listed at all: a part would pass for all."""
LONGEST_SCANNED = 10_000

_ID = re.compile(
    r'"((?:\w{0,30}_)?(?:id|number|code|key)|\w{1,30}Id)": ?'
    r'(?:"([^"]{0,200})|(?!null|None)([^\s,}]))'
)
_LISTABLE = re.compile(r"#?[\w.:-]{4,40}")


def ids_in(result: Piece) -> dict[str, list[str]]:
    """By field, but for those that its own call gave."""
    action = result.action
    if action.runs or action.paths or len(result.text) > LONGEST_SCANNED:
        return {}
    if not (result.structure or result.text.lstrip().startswith(("{", "["))):
        return {}
    found: dict[str, dict[str, None]] = {}
    # Frameworks hand over a dict as Python prints it.
    is_python = result.text.lstrip("[ \n").startswith("{'")
    spelled = result.text.replace("'", '"') if is_python else result.text
    for field, text, other in _ID.findall(spelled):
        is_given = _LISTABLE.fullmatch(text) and text in action.label
        if (text or other) and not is_given:
            found.setdefault(field, {})[text] = None
    short = [
        (field, list(values))
        for field, values in found.items()
        if len(values) <= MOST_VALUES and all(map(_LISTABLE.fullmatch, values))
    ]
    return dict(short[:MOST_FIELDS])
