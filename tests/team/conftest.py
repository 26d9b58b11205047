import pytest

from tests.control.desk import Desk
from tests.providers import Provider
from tests.team.people import TENANTS


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
    assert not provider.rejected


@pytest.fixture
def team(provider):
    with Desk(provider, tenants=TENANTS, token="the-operators-token", metrics=True) as desk:
        yield desk
