"""A reply that recalled is echoed to a replica which cannot find its hidden round."""

import pytest

from tests.control.desk import Desk
from tests.providers import APIS


@pytest.mark.parametrize("api", APIS)
def test_the_conversation_goes_on(provider, api):
    with Desk(provider, store=":memory:") as one, Desk(provider, store=":memory:") as other:
        scene = one.begin("chat", api=api)
        read = scene.read()
        for _ in range(2):
            scene.recall(grep="def")
        scene.agent.url = other.url
        scene.read()
        scene.pause()

    assert scene.is_whole(read)
    assert bool(provider.rejected) == (api == "responses")
    provider.rejected.clear()
