"""Old recordings, generated images and Gemini's signed parts leave, and a recall gives them."""

import base64
import io
import json
import wave

import pytest

import hotset
from hotset.wire import media
from tests.engine.rig import RECALL, Rig
from tests.engine.test_detaching import answer, attach, checked, files_in, refs_in, screen, spelt
from tests.providers import Agent, Call, Reply, file_text
from tests.providers.thinking import seal


def spoken(seconds, rate=8_000):
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 1, rate, 0, "NONE", ""))
        sound.writeframes(bytes(seconds * rate))
    data = base64.b64encode(file.getvalue()).decode()
    return {"type": "input_audio", "input_audio": {"data": data, "format": "wav"}}


def speak(agent, part):
    agent.history.append({"role": "user", "content": [part]})


def test_sound_is_sized_by_its_length_and_not_its_bytes():
    assert media.tokens(spoken(60)) == pytest.approx(600, rel=0.15)
    assert media.tokens(spoken(60, rate=48_000)) == pytest.approx(600, rel=0.15)


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_old_recordings_leave_and_come_back_as_the_users(api):
    rig = Rig(api, budget=6_000)
    agent = rig.agent()
    for n in range(12):
        speak(agent, spoken(80 + n))
        rig.ask(agent)
        assert rig.seen.tokens <= 6_000
    assert spoken(80) not in files_in(rig.seen) and spoken(91) in files_in(rig.seen)

    rig.ask(agent.say("And the first?"), Reply(calls=[Call(RECALL, {"ref": refs_in(rig.seen)[0]})]))

    assert rig.seen.of("user")[-1].attachments == [spoken(80)] and not rig.refusals


def test_latest_recording_stays_whatever_follows_it():
    window, agent = hotset.Window(1_500), Agent("", "chat", stream=False)
    for seconds in (200, 201):
        speak(agent, spoken(seconds))
        answer(agent)

    assert files_in(checked(agent.say("Thanks."), window)) == [spoken(201)]


def test_old_generated_images_leave_their_items_in_place():
    window, agent = hotset.Window(8_000), Agent("", "responses", stream=False)
    drawn = [screen(n)["source"]["data"] for n in range(8)]
    for n, data in enumerate(drawn):
        item = {"type": "image_generation_call", "id": f"ig_{n}", "status": "completed"}
        agent.say(f"Draw {n}.").history.append(item | {"result": data})

    prompt = checked(agent.say("Make it blue."), window)

    sent = [item["result"] for item in prompt.body["input"] if "result" in item]
    assert len(sent) == 8 and not sent[0] and sent[-1] == drawn[-1]
    assert window.report.tokens <= 8_000
    assert not any("evicted" in part.text for part in prompt.of("user"))
    (call,) = agent.client.spell(Call(RECALL, {"ref": refs_in(prompt)[0]}))
    assert window.answer({"output": [call]})[0]["output"][1] == spelt("responses", screen(0))


def made(kind, n):
    output = {"outcome": "OUTCOME_OK", "output": f"Fact {n}\n{file_text(n, 1_000)}"}
    part = spelt("gemini", screen(n)) if kind == "image" else {"codeExecutionResult": output}
    return part | {"thoughtSignature": seal(str(n))}


def signed_chat(kind, **options):
    agent = Agent("", "gemini", stream=False, **options)
    parts = [made(kind, n) for n in range(8)]
    for part in parts:
        agent.say("Another.").history.append({"role": "model", "parts": [part]})
    return agent.say("And the first?"), parts


@pytest.mark.parametrize("kind", ["image", "output"])
def test_signed_parts_of_finished_turns_leave_with_their_signatures(kind):
    (agent, parts), window = signed_chat(kind), hotset.Window(5_000)

    prompt = checked(agent, window)

    said = [c["parts"][0] for c in prompt.body["contents"] if c["role"] == "model"]
    assert said[0]["thoughtSignature"] == "skip_thought_signature_validator"
    assert said[-1] == parts[-1] and window.report.tokens <= 5_000
    call = {"functionCall": {"name": RECALL, "args": {"ref": refs_in(prompt)[0]}}}
    (message,) = window.answer({"candidates": [{"content": {"role": "model", "parts": [call]}}]})
    given = json.dumps(message)
    assert "Signature" not in given
    assert screen(0)["source"]["data"] in given or "Fact 0" in given


def test_signed_parts_stay_in_the_open_turn_and_under_keep_thinking():
    working = Agent("", "gemini", stream=False).say("Work.")
    for n in range(8):
        working.recite(Call("Bash", {"command": f"run {n}"}), "ok")
        working.history[-2]["parts"].insert(0, made("output", n))
    keeping = hotset.Window(5_000, keep_thinking=True)

    assert "Fact 0" in json.dumps(checked(working, hotset.Window(5_000)).body)
    assert "Fact 0" in json.dumps(checked(signed_chat("output")[0], keeping).body)


def test_image_model_with_no_tools_is_given_none():
    agent, _ = signed_chat("image", model="gemini-3-pro-image", tools={})
    attach(agent, "More.")

    assert not checked(agent, hotset.Window(5_000)).of("tool")
