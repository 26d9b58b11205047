import json

import pytest

from hotset.hooks import DEFAULT_LIMIT
from hotset.hooks.__main__ import answer
from tests.workspace.conftest import home, project, session, start, write  # noqa: F401


@pytest.fixture
def transcript(tmp_path):
    return tmp_path / "logs" / "conversation.jsonl"


@pytest.fixture
def fire(project, transcript):  # noqa: F811
    """Sends an event in the shape that Claude Code 2.1 gives it."""

    def fire(name, **fields):
        event = {"hook_event_name": name, "cwd": str(project), "transcript_path": str(transcript)}
        output = answer(json.dumps(event | fields).encode(), DEFAULT_LIMIT)
        return output and output["hookSpecificOutput"]

    return fire
