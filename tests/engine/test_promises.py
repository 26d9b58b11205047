"""The promises and the budget hold on random histories. The checks are those of `Walk`."""

import pytest

from tests.engine.rig import seeds
from tests.engine.walk import Walk
from tests.providers import APIS

REQUESTS = 30


@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.parametrize("api", APIS)
def test_promises_hold_through_retries_rewinds_forks_and_restarts(api, seed):
    walk = Walk(api, seed).run(REQUESTS)

    assert walk.resolved, "nothing was evicted, so the walk proves little"


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("api", APIS)
def test_restart_before_every_request_changes_nothing_that_is_sent(api, seed):
    def sent(restarts):
        walk = Walk(api, f"twin {seed}", restarts=restarts).run(REQUESTS // 2)
        return [[(p.digest, p.mark) for p in prompt.parts] for prompt in walk.rig.model.prompts]

    assert sent(restarts=1) == sent(restarts=0)
