"""Real clients run only where nothing but loopback can be reached, with a scratch home.

A conftest.py that imports `pytest_pyfunc_call` from here has each test of its folder run again in
a network namespace of its own, so the mock, the proxy and the client all live in there.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.full.clients.install import GEMINI, installed

INSIDE = "TEST_IS_OFFLINE"
LIMIT_SECONDS = 900
QUIET = {
    "DISABLE_AUTOUPDATER": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    **{
        f"OPENCODE_DISABLE_{what}": "1"
        for what in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    },
}


def pytest_pyfunc_call(pyfuncitem):
    if os.environ.get(INSIDE):
        return None
    installed()
    installed(*GEMINI)
    unshare = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
    loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    again = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", pyfuncitem.nodeid]
    finished = subprocess.run(
        [*unshare, *loopback, *again],
        cwd=pyfuncitem.config.rootpath,
        env=os.environ | {INSIDE: "1", "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
        timeout=LIMIT_SECONDS,
    )
    if finished.returncode:
        pytest.fail(finished.stdout + finished.stderr, pytrace=False)
    return True


def client_environment(home: Path) -> dict[str, str]:
    """All of a client's environment but its base URL and its dummy key."""
    assert os.environ.get(INSIDE), "a real client must not run where the network can be reached"
    path = os.pathsep.join([str(installed()), str(installed(*GEMINI)), os.environ["PATH"]])
    return {"HOME": str(home), "TMPDIR": str(home), "PATH": path, **QUIET}
