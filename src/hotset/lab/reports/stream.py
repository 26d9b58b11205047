"""The report as JSON. Conversations are written as they finish, so none has to be kept."""

from typing import TextIO

import msgspec

from hotset.core.jsonio import Json


class JsonStream:
    def __init__(self, output: TextIO) -> None:
        self.output = output
        self.opening = '{"conversations":[\n'

    def add(self, row: Json) -> None:
        self.output.write(self.opening + msgspec.json.encode(row).decode())
        self.opening = ",\n"

    def finish(self, report: Json) -> None:
        rest = {name: value for name, value in report.items() if name != "conversations"}
        self.output.write(f"\n],{msgspec.json.encode(rest).decode()[1:]}\n")
