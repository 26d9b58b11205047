"""hotset's own ranking."""

from collections.abc import Sequence

from hotset.core.history import Voice
from hotset.core.policy import Entry, Source
from hotset.core.survey import Part, Survey

_WORTH = {Source.READ: 0.3, Source.EDIT: 0.3, Source.REPORT: 0.2, Source.RECALL: 0.3}


class Reuse:
    """By kind, and by when the block or its file was last used."""

    def rank(self, entries: Sequence[Entry], now: int) -> Sequence[float]:
        return [
            _WORTH.get(entry.source, 0.08) / (1 + (now - max([entry.born, *entry.uses])) / 3)
            for entry in entries
        ]

    def weigh(self, survey: Survey) -> list[Part]:
        entries = [survey.entry(piece) for piece in survey.pages]
        heats = dict(zip(survey.pages, self.rank(entries, survey.now), strict=True))
        parts = [*survey.page_parts(), *survey.name_parts()]
        for part in parts:
            brief_call = part.piece.voice is Voice.CALL and part.piece.tokens < 150
            part.heat = min(heats[part.piece] * (20 if brief_call else 1 if part.page else 5), 1)
        return parts
