import json

import pytest

from hotset import Window
from tests.providers import Agent, Call, file_text

OPENING = "User has answered your questions: use tabs.\n"


@pytest.mark.parametrize(("tokens", "stays"), [(6_000, True), (200_000, False)])
def test_a_result_is_taken_for_the_users_answer_only_up_to_a_size_that_people_type(tokens, stays):
    text = OPENING + file_text(1, tokens)
    agent = Agent("", "chat").say("Go.").recite(Call("Bash", {"command": "./ask"}), text)

    packed = json.dumps(Window(budget=4_000).pack(agent.body()))

    assert "use tabs." in packed
    assert (json.dumps(text) in packed) is stays
