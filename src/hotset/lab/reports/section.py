"""A part of a report, worded and rounded, and not yet laid out."""

from dataclasses import dataclass, field


@dataclass
class Table:
    columns: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """The first ones are text, and the rest figures."""


@dataclass
class Section:
    """The fields are shown in this order."""

    heading: str
    lead: str = ""
    """The one sentence to read if no other."""
    paragraphs: list[str] = field(default_factory=list)
    command: str = ""
    table: Table | None = None
    terms: list[tuple[str, str]] = field(default_factory=list)
    """Short labels, each with its text."""
