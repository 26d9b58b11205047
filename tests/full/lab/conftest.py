import tarfile

import pytest

from tests.lab.conftest import analyze, home  # noqa: F401


@pytest.fixture(scope="session")
def logs(recorded_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    with tarfile.open(recorded_data / "logs.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return next(folder.rglob("claude-code")).parent
