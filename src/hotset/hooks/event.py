"""The fields of a hook event that hotset reads."""

import os
from pathlib import Path
from typing import Any

import msgspec

from hotset.base.settings import Settings, load_settings


class Event(msgspec.Struct):
    transcript_path: str
    cwd: str
    tool_name: str = ""
    tool_input: Any = None
    tool_response: Any = None

    @property
    def project(self) -> Path:
        """`cwd` follows the agent's shell around, while this stays where Claude Code started."""
        return Path(os.environ.get("CLAUDE_PROJECT_DIR") or self.cwd)

    @property
    def results_folder(self) -> Path:
        """Claude Code reads here without asking, and clears it with the transcript."""
        return Path(self.transcript_path).with_suffix("") / "tool-results"

    def settings(self) -> Settings:
        os.chdir(self.project)
        return load_settings()


def parsed(fields: dict[str, Any]) -> Event:
    event = msgspec.convert(fields, Event)
    if not Path(event.transcript_path).is_absolute():
        raise ValueError("`transcript_path` is not an absolute path")
    return event
