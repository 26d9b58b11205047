"""The proxy's log: plain warnings, or JSON with a line for each request as well."""

import json
import logging
from datetime import UTC, datetime

requests = logging.getLogger("hotset.requests")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # A library's message, like an exception's, can quote whatever it was working on.
        ours = record.name.partition(".")[0] == "hotset"
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": record.getMessage() if ours else f"{record.name}, in {record.funcName}",
        }
        if record.exc_info and record.exc_info[0]:
            line["error"] = record.exc_info[0].__name__
        return json.dumps(line | getattr(record, "fields", {}))


def configure(format: str) -> None:
    handler = logging.StreamHandler()
    structured = format == "json"
    handler.setFormatter(JsonLines() if structured else logging.Formatter("hotset: %(message)s"))
    logging.basicConfig(handlers=[handler])
    if structured:
        logging.getLogger("hotset").setLevel(logging.INFO)
