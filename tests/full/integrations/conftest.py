import pytest

from tests.full.integrations.story import BUDGET
from tests.providers import Provider, Proxy


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


@pytest.fixture(scope="package")
def mock():
    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(mock):
    """A test fails if the provider refused anything that the test did not clear."""
    mock.reset()
    yield mock
    assert not mock.crashes and not mock.rejected


@pytest.fixture(scope="package")
def proxy(mock, tmp_path_factory):
    with Proxy(mock.url, tmp_path_factory.mktemp("home"), budget=BUDGET) as proxy:
        yield proxy


class ProxyThatAddsNoCalls(Proxy):
    """An adapter cannot put a call into its host's history, so this one is not allowed to."""

    def command(self):
        python, _, _, *arguments = super().command()
        start = (
            "import runpy; from hotset.wire.base import Format; Format.adds_calls = False;"
            "runpy.run_module('hotset', run_name='__main__')"
        )
        return [python, "-c", start, *arguments]


@pytest.fixture(scope="package")
def plain_proxy(mock, tmp_path_factory):
    with ProxyThatAddsNoCalls(mock.url, tmp_path_factory.mktemp("home"), budget=BUDGET) as proxy:
        yield proxy
