import pytest

from tests.control.fixtures import home, hotset, start  # noqa: F401
from tests.team.people import TENANTS


@pytest.fixture
def team(start):  # noqa: F811
    return start(tenants=TENANTS, token="the-operators-token", metrics=True)
