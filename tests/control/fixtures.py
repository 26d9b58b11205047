import os
from contextlib import ExitStack

import pytest

from hotset.base.paths import config_dir
from hotset.cli import main
from tests.control.desk import Desk


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A scratch home, with the working folder a project inside it."""
    for name in [name for name in os.environ if name.startswith(("HOTSET_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    config_dir().mkdir(parents=True)
    return tmp_path


@pytest.fixture
def start(provider):
    with ExitStack() as stack:
        yield lambda **flags: stack.enter_context(Desk(provider, **flags))


@pytest.fixture
def desk(start):
    return start()


@pytest.fixture
def hotset(capsys):
    """Runs a command and gives what it printed. A refusal is a SystemExit with its message."""

    def run(*words):
        capsys.readouterr()
        try:
            main(list(words))
        except SystemExit as stop:
            if stop.code:
                raise
        return capsys.readouterr().out

    return run
