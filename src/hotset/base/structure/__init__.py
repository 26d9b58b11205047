"""Finds the records of JSON, XML or a table, and the text of a web page. Time is linear in size."""

from hotset.base.structure.html_page import read_html
from hotset.base.structure.json_records import read_json
from hotset.base.structure.python_records import read_python
from hotset.base.structure.segments import Structure
from hotset.base.structure.table import read_table
from hotset.base.structure.xml_records import read_xml

SHORTEST, LONGEST = 500, 4_000_000
"""Characters. Any other text is taken as plain lines."""


def structure_of(text: str) -> Structure | None:
    """None for plain text, which broken JSON, a ragged table and tag soup are too."""
    if not SHORTEST <= len(text) <= LONGEST:
        return None
    readers = (read_json, read_python, read_html, read_xml, read_table)
    return next(filter(None, (read(text) for read in readers)), None)
