import json
import threading

import openai
import pytest

from benchmarks.memory import answers as memory_answers
from hotset.base.tokens import count_tokens
from hotset.loop.transcript import Transcript
from hotset.memory import ChatModel, ModelSummariser, TierPolicy, Tiers, extract
from tests.loop.docs_code import documented
from tests.providers import APIS, Agent, Call, Failure, Provider, Reply

LOG = "\n".join(
    [
        "collected 400 items",
        *(f"tests/test_{n}.py::test_case_{n} ok" for n in range(200)),
        "AssertionError: refund of order 8812 is negative",
        *(f"tests/test_{n}.py::test_case_{n} ok" for n in range(200, 400)),
        "1 failed in 3.2s",
    ]
)


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


def steps_of(agent):
    return Transcript(agent.body()).steps


def ran_tests(api="chat"):
    agent = Agent("", api).say("My order is 8812. <system-reminder>noise</system-reminder>")
    agent.recite(Call("Bash", {"command": "pytest"}), LOG)
    return steps_of(agent.recite(Call("Bash", {"command": "date"}), "Monday"))


def test_an_extract_is_the_texts_own_lines_with_the_outcome():
    summary = extract(LOG, 60)
    assert count_tokens(summary) <= 60
    assert set(summary.splitlines()) <= set(LOG.splitlines())
    assert summary.index("order 8812 is negative") < summary.index("1 failed")


@pytest.mark.parametrize("api", APIS)
def test_an_old_result_is_summarised_into_recall_over_its_original(plain, api):
    tiers, steps = Tiers(plain), ran_tests(api)

    tiers.hear(steps, "case")
    assert [record.text for record in plain.records()] == ["User: My order is 8812."]
    tiers.retire(steps[1].results)
    tiers.flush()

    hit = plain.search("negative refund")[0]
    assert hit.text.startswith("Result of Bash pytest")
    assert hit.source == steps[1].results[0].ref
    assert plain.get(hit.origin).text == LOG
    assert plain.search("Monday", tier="all") == []


def test_a_model_writes_the_summary_and_its_failure_loses_nothing(plain, provider, caplog):
    model = ChatModel(f"{provider.url}/v1", "gpt-5", "dummy")
    tiers, steps = Tiers(plain, TierPolicy(summariser=ModelSummariser(model))), ran_tests()
    provider.queue(Reply("One check is red."), Failure(500))

    tiers.retire(steps[1].results)
    tiers.finish(steps, "case")
    tiers.flush()

    assert LOG in provider.prompts[0].text
    assert [record.text for record in plain.records()] == [
        "Summary of a conversation\nUser: My order is 8812.",
        "Result of Bash pytest\nOne check is red.",
    ]
    assert "answered 500" in caplog.text


def test_a_slow_summary_does_not_bring_back_what_was_forgotten(plain):
    forgotten = threading.Event()
    tiers = Tiers(plain, TierPolicy(summariser=lambda text, _: forgotten.wait(30) and "8812"))

    tiers.retire(ran_tests()[1].results)
    assert plain.forget(containing="8812") == 1
    forgotten.set()
    tiers.flush()

    assert plain.scopes() == []


def test_recall_skips_what_is_in_the_window_and_is_not_saved_again(plain):
    tiers = Tiers(plain)
    earlier = ran_tests()
    tiers.hear(earlier, "monday")
    (step,) = steps_of(Agent("", "chat").say("Where is my order?"))

    recalled = tiers.recall(step, [])

    assert "My order is 8812." in recalled
    assert tiers.recall(step, ["My order is 8812."]) == ""
    tiers.hear(steps_of(Agent("", "chat").say(f"{recalled}\nThanks")), "tuesday")
    assert [record.text for record in plain.records(limit=1)] == ["User: Thanks"]


def test_the_documented_support_agent_remembers_across_three_days(plain, provider):
    answer = documented("memory.md", "answer")
    client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="dummy")

    answer(client, plain, "ana", "monday", "My kettle, order 8812, arrived cracked.")
    answer(client, plain, "bo", "monday", "My kettle, order 1001, is late.")
    answer(client, plain, "ana", "tuesday", "Send the new kettle to 4 Elm Road.")
    answer(client, plain, "ana", "wednesday", "Any news on my kettle?")

    assert "order 8812" in provider.last.text
    assert "4 Elm Road" in provider.last.text
    assert "1001" not in provider.last.text


def test_answers_are_scored_beside_full_context(provider, tmp_path, capsys, monkeypatch):
    said = ["My cat is Tom.", *(f"Filler {n}." for n in range(9)), "The colour is teal."]
    turns = [{"speaker": "Ana", "dia_id": f"D1:{n}", "text": text} for n, text in enumerate(said)]
    qa = [
        {"question": "What is the cat?", "answer": "Tom", "category": 4, "evidence": ["D1:0"]},
        {"question": "Which shade?", "answer": "teal", "category": 4, "evidence": ["D1:10"]},
    ]
    conversation = {"session_1": turns, "session_1_date_time": "1:56 pm on 8 May, 2023"}
    data = tmp_path / "data.json"
    data.write_text(json.dumps([{"conversation": conversation, "qa": qa}] * 4))

    def model(prompt):
        if "Reference" in prompt.text:
            return Reply("INCORRECT" if "unknown" in prompt.text else "Correct.")
        wanted = "Tom" if "the cat?" in prompt.text else "teal"
        return Reply(wanted if wanted in prompt.text else "unknown")

    provider.script = model
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    monkeypatch.setattr(memory_answers, "default_embedder", lambda: None)
    memory_answers.main([str(data), "--base-url", f"{provider.url}/v1", "--model", "gpt-5"])

    _, ours, whole = capsys.readouterr().out.splitlines()
    assert ours.split()[1:4] == ["2", "50.0%", "0.50"]
    assert whole.split()[2:5] == ["2", "100.0%", "1.00"]
