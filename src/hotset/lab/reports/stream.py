"""The report as JSON. Conversations are written as they finish, so none has to be kept."""

from typing import BinaryIO

import msgspec

from hotset.core.jsonio import Json


class JsonStream:
    def __init__(self, output: BinaryIO) -> None:
        self.output = output
        self.opening = b'{"conversations":[\n'

    def add(self, row: Json) -> None:
        self.output.write(self.opening + msgspec.json.encode(row))
        self.opening = b",\n"

    def finish(self, report: Json) -> None:
        rest = {name: value for name, value in report.items() if name != "conversations"}
        self.output.write(b"\n],%b\n" % msgspec.json.encode(rest)[1:])
