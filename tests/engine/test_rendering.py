"""A prompt that goes on from an earlier one is the prompt that would be made afresh."""

import random

import pytest

from hotset.core.prompt.decisions import AS_IT_CAME
from hotset.core.prompt.render import render
from tests.engine.rig import Rig, read, seeds
from tests.providers import APIS


def spelt(prompt):
    return [message.raw for message in prompt.messages], prompt.ends, prompt.sizes


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("api", APIS)
def test_through_growth_rewinds_folds_and_unfolding(api, seed):
    rig, chance = Rig(api, budget=4_000), random.Random(seed)
    agent = rig.agent().say("Go.")
    for n in range(40):
        read(agent, f"m{n}", 400)
    planned = rig.begin(agent).views
    choices = [(view, view.under(AS_IT_CAME)) for view in planned]
    assert sum(view.folded for view in planned) > 20

    views, prompt = [], None
    for _ in range(150):
        kept = chance.randint(0, len(views))
        added = choices[kept : chance.randint(max(kept, 1), len(choices))]
        views = views[:kept] + [pair[chance.random() < 0.3] for pair in added]
        prompt = render(views, prompt)

        assert spelt(prompt) == spelt(render(views))
        assert prompt.sizes[-1] == sum(message.tokens for message in prompt.messages)
