"""The report as JSON. Conversations wait on disk to be sorted, so none has to be kept."""

from typing import IO

import msgspec

from hotset.base.jsonio import Json
from hotset.lab import summary
from hotset.lab.analysis import Row
from hotset.lab.study import Study


class JsonStream:
    def __init__(self, study: Study, spool: IO[bytes]) -> None:
        self.study, self.spool = study, spool
        self.lines: list[tuple[tuple[float, float], int]] = []
        """Each conversation's weight, and where its line starts."""

    def add(self, row: Row) -> None:
        figures = summary.conversation(row, self.study, self.study.settings.budget)
        self.lines.append((row.weight, self.spool.tell()))
        self.spool.write(msgspec.json.encode(figures) + b"\n")

    def write(self, report: Json, output: IO[bytes]) -> None:
        total = {name: value for name, value in report.items() if name != "conversations"}
        output.write(msgspec.json.encode(total)[:-1] + b',"conversations":[')
        costliest_first = sorted(self.lines, key=lambda line: line[0], reverse=True)
        for number, (_, start) in enumerate(costliest_first):
            self.spool.seek(start)
            output.write((b",\n" if number else b"\n") + self.spool.readline().rstrip())
        output.write(b"\n]}\n")
