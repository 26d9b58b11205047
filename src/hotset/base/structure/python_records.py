"""Finds the records of a list that Python printed, as `str(cursor.fetchall())` gives it."""

import re

from hotset.base.structure.json_records import read_json
from hotset.base.structure.segments import Structure, longest_preamble

_OPENING = re.compile(
    r"(?:^|(?<=: ))(?:\[(?:\w*\(|\[(?:'|\d+, )|\{')|\{')|^\((?:'|\d+, )", re.MULTILINE
)
# A string that is never closed runs to its line's end, so that no stretch is scanned twice.
_TOKEN = re.compile(
    r"""b?(?P<string>'(?:[^'\\\n]|\\.)*+'?|"(?:[^"\\\n]|\\.)*+"?)"""
    r"|(?<![\d.])[A-Za-z_][\w.]*+[(=]?|<[^<>\n]{1,200}>|,?\)|\("
)
_SPELLINGS = {"None": "null", "True": "true", "False": "false", ")": "]", ",)": " ]"}
_UNQUOTABLE = re.compile(r'["\\]')


def read_python(text: str) -> Structure | None:
    """It is read as JSON of the same length, so that the places of its records are the same."""
    if not (opening := _OPENING.search(text, 0, longest_preamble(text))):
        return None
    return read_json(text[: opening.start()] + _TOKEN.sub(_as_json, text[opening.start() :]))


def _as_json(found: re.Match[str]) -> str:
    token, string = found[0], found["string"]
    if string and len(string) > 1:
        spelled = f'"{_UNQUOTABLE.sub(" ", string[1:-1])}"'
    else:
        # Row(total=Decimal('1.5')) becomes lists of arguments, and a name such as nan a number.
        spelled = _SPELLINGS.get(token) or {"(": "[", "=": ""}.get(token[-1], "0")
    return spelled.ljust(len(token))
