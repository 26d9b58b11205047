"""The clients' own terminal interfaces, which start differently from their headless modes."""

import json
import shlex
import time

import pytest

from tests.launch.stand_in import RUN
from tests.launch.terminal import PROMPT, Terminal


def past_the_first_run(desk):
    folder = str(desk.project)
    if desk.name == "claude":
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["dummy"]},
            "projects": {folder: {"hasTrustDialogAccepted": True}},
        }
        desk.write(".claude.json", json.dumps(state))
    elif desk.name == "codex":
        with (desk.home / ".codex/config.toml").open("a") as config:
            config.write(f'[projects."{folder}"]\ntrust_level = "trusted"\n')


@pytest.mark.parametrize(
    ("client", "args"),
    [
        ("claude", ["Read it."]),
        ("codex", ["Read it."]),
        ("opencode", ["-m", "anthropic/claude-opus-5-5", "--prompt", "Read it."]),
    ],
)
def test_interface_is_managed_and_left_undisturbed(sit, client, args):
    desk, model = sit(client)
    past_the_first_run(desk)
    model.play(model.call(desk.shell("true")))
    with Terminal(desk.env, desk.project) as terminal:
        # So small a budget cannot be held, which hotset warns of.
        terminal.type(shlex.join([*RUN, "--budget", "2000", client, *args]) + "\n")
        terminal.expect("dashboard at")
        assert "hotset:" not in terminal.expect("All done.")
        time.sleep(1)
        terminal.type("/exit")
        terminal.expect("exit")
        time.sleep(0.5)  # Keys that come together are taken for a paste.
        terminal.type("\r")
        terminal.expect("passes the budget")
        terminal.expect("at list prices")
        terminal.expect(PROMPT)
    assert "hotset_recall" in model.prompts[0].tools and not model.summarised
