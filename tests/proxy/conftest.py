from contextlib import ExitStack
from itertools import count

import pytest

from tests.providers import Agent, Provider, Proxy
from tests.providers.process import STACK_FRAME
from tests.proxy.scene import BUDGET, Scene


@pytest.fixture(scope="session")
def shared_provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="session")
def shared_proxy(shared_provider, tmp_path_factory):
    with Proxy(shared_provider.url, tmp_path_factory.mktemp("home"), budget=BUDGET) as proxy:
        yield proxy


@pytest.fixture
def provider(shared_provider):
    """A test fails if the provider refused anything that the test did not clear."""
    shared_provider.reset()
    yield shared_provider
    crashes, rejected = shared_provider.crashes, shared_provider.rejected
    shared_provider.reset()
    assert not crashes and not rejected


@pytest.fixture
def proxy(shared_proxy):
    start = len(shared_proxy.log)
    yield shared_proxy
    assert STACK_FRAME not in shared_proxy.log[start:]


@pytest.fixture
def own_proxy(provider, tmp_path):
    """Starts a proxy that no other test shares."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            Proxy(home=tmp_path, **{"upstream": provider.url, "budget": BUDGET} | options)
        )


@pytest.fixture
def begin(request, provider):
    """Begins a conversation that no other test shares."""
    numbers = count()

    def begin(api="messages", through=None, **options):
        url = (through or request.getfixturevalue("proxy")).url
        task = f"Fix the failing test in {request.node.name}, attempt {next(numbers)}."
        return Scene(provider, Agent(url, api, **options).say(task))

    return begin


@pytest.fixture
def wait(provider, proxy):
    """Lets time pass, for the proxy and for the provider's cache alike."""

    def wait(seconds):
        provider.advance(seconds)
        proxy.advance(seconds)

    return wait
