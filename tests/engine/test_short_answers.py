"""The model's long answers stay whole, unless they are data or the user asks otherwise."""

import base64
import json
import re

import pytest

from hotset import policies
from tests.engine.rig import RECALL, Rig
from tests.providers import Call, Reply, file_text

BUDGET, TURNS = 8_000, 12
APIS = ("messages", "chat", "responses")
MODELS = {"messages": "claude-sonnet-4-6", "chat": "gpt-5", "responses": "gpt-5"}


def answer(turn):
    return f"Report {turn} opens.\n{file_text(f'answer {turn}', 900)}\nReport {turn} closes."


DATA = {
    "json": lambda turn: json.dumps({"report": answer(turn)}),
    "broken json": lambda turn: '{\n  "report": "' + answer(turn),
    "encoded": lambda turn: "Chart: " + base64.b64encode(answer(turn).encode()).decode()[:1500],
}


def talked(api, policy, *, with_calls=True, answer=answer):
    rig = Rig(api, policy=policies.load(policy), budget=BUDGET)
    agent = rig.agent(model=MODELS[api])
    for turn in range(TURNS):
        agent.say(f"Look into matter {turn}.")
        if with_calls:
            call = Call("Bash", {"command": f"./job {turn}"})
            rig.ask(agent, Reply(calls=[call]))
            agent.give(call, file_text(turn, 200))
        rig.ask(agent, Reply(answer(turn)))
    return rig, agent.say("Go on.")


@pytest.mark.parametrize("api", APIS)
def test_by_default_answers_go_out_whole_and_the_user_is_told(api, caplog):
    rig, agent = talked(api, "hotset")

    rig.ask(agent)

    assert all(answer(turn) in rig.seen.text for turn in range(TURNS))
    assert "The largest: the model's replies" in caplog.text


@pytest.mark.parametrize("api", APIS)
def test_on_request_the_oldest_keep_their_ends_and_the_way_back(api):
    rig, agent = talked(api, "hotset-with-short-answers")

    rig.ask(agent.fork())
    text = rig.seen.text
    ref = re.search(r"Report 0 closes.\n\[shortened since; \w+ (\S+) ", text)[1]
    recall = Call(RECALL, {"ref": ref})

    assert max(prompt.tokens for prompt in rig.model.prompts) <= BUDGET
    assert answer(0) not in text and "Report 0 opens." in text and answer(TURNS - 1) in text
    assert all(f"Look into matter {turn}." in text for turn in range(TURNS))
    rig.ask(agent, Reply(calls=[recall]), Reply("Found."))
    assert rig.seen.results[recall.id] == answer(0)
    assert not rig.refusals


def test_in_plain_chat_no_answer_is_shortened():
    rig, agent = talked("chat", "hotset-with-short-answers", with_calls=False)

    rig.ask(agent)

    assert all(answer(turn) in rig.seen.text for turn in range(TURNS))


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("form", DATA)
def test_by_default_old_replies_that_are_data_make_room_and_the_prose_stays(api, form):
    def reply(turn):
        return answer(turn) if turn == 1 else DATA[form](turn)

    rig, agent = talked(api, "hotset", answer=reply)

    rig.ask(agent.fork())
    text = rig.seen.text
    recall = Call(RECALL, {"ref": re.search(r"\[shortened since; \w+ (\S+) ", text)[1]})
    assert max(prompt.tokens for prompt in rig.model.prompts) <= BUDGET
    assert reply(0) not in text and reply(1) in text and reply(TURNS - 1) in text
    rig.ask(agent, Reply(calls=[recall]), Reply("Found."))
    assert rig.seen.results[recall.id] == reply(0)


def test_in_plain_chat_answers_in_json_stay():
    rig, agent = talked("chat", "hotset", with_calls=False, answer=DATA["json"])

    rig.ask(agent)

    assert all(DATA["json"](turn) in rig.seen.text for turn in range(TURNS))


@pytest.mark.parametrize("opening", ['{"order": 7}', '```json\n{"order": 7,}\n```'])
def test_prose_that_opens_with_json_stays(opening):
    rig, agent = talked("chat", "hotset", answer=lambda turn: f"{opening}\n{answer(turn)}")

    rig.ask(agent)

    assert all(answer(turn) in rig.seen.text for turn in range(TURNS))
