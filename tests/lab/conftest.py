import os

import pytest

from tests.lab.logs import run_json


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test may find the logs or settings of whoever runs it."""
    for name in list(os.environ):
        if name.startswith(("HOTSET_", "XDG_", "CLAUDE_", "CODEX_", "GEMINI_", "PI_")):
            monkeypatch.delenv(name)
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def analyze(capsys):
    return lambda *words: run_json(capsys, "analyze", *words)
