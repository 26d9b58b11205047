import json
from contextlib import closing

import pytest

from hotset import Window
from hotset.evaluation import tasks
from hotset.evaluation.requests import Speller
from hotset.evaluation.strategies import Strategies
from tests.providers import Agent, Call, file_text

OPENING = "User has answered your questions: use tabs.\n"


@pytest.mark.parametrize(("tokens", "stays"), [(600, True), (6_000, False)])
def test_a_result_is_taken_for_the_users_answer_only_up_to_a_size_that_people_type(tokens, stays):
    text = OPENING + file_text(1, tokens)
    agent = Agent("", "chat").say("Go.").recite(Call("Bash", {"command": "./ask"}), text)

    packed = json.dumps(Window(budget=4_000).pack(agent.body()))

    assert "use tabs." in packed
    assert (json.dumps(text) in packed) is stays


def test_the_latest_result_outlasts_older_ones_while_dialogue_follows_it():
    agent, texts = Agent("", "chat").say("Go."), [file_text(seed, 700) for seed in range(6)]
    for number, text in enumerate(texts):
        agent.recite(Call("Bash", {"command": f"./job {number}"}), text)
    for _ in range(6):
        agent.history.append({"role": "assistant", "content": "It failed."})
        agent.say("Look again.")

    packed = json.dumps(Window(budget=2_500).pack(agent.body()))

    assert [json.dumps(text) in packed for text in (texts[0], texts[-1])] == [False, True]


@pytest.mark.parametrize("seed", range(8))
async def test_the_latest_result_outlasts_old_stubs_in_a_tiny_window(seed):
    case, sent = tasks.retry(seed, 900, scrubbed=True), []

    async def send(request):
        sent.append(request)
        return {"choices": [{"message": {"role": "assistant", "content": "Ok."}}]}

    with closing(Strategies(900)) as strategies:
        await strategies.ask("hotset", case.turns, Speller("chat", "small", 20), send, send)

    assert case.answer in json.dumps(sent[0])
