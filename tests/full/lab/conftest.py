import tarfile
from pathlib import Path

import pytest

from tests.lab.conftest import analyze, home  # noqa: F401

ARCHIVE = Path(__file__).parents[4] / "shared" / "data" / "logs.tar.xz"


@pytest.fixture(scope="session")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.rglob("claude-code")).parent
