import copy
import itertools

import pytest

from hotset.errors import BadRequest
from hotset.loop import delete_turns, replace_turn, turns
from tests.providers import Call


def five_turns(scene):
    scene.agent.say("Fix the parser.")
    scene.read("a.py", "b.py", thinking="Start with both.")
    scene.answer("It is the lexer.", then="No, look at c.py.")
    scene.read("c.py", thinking="Then c.")
    scene.read("d.py")
    scene.agent.say("Keep the public names.")
    scene.read("e.py", thinking="Last one.")
    return scene.agent.body()


def test_a_turn_goes_with_its_results_and_the_next_one_stays(scene):
    request = five_turns(scene)
    untouched = copy.deepcopy(request)

    text = scene.sent(delete_turns(request, 3)).text

    assert "contents of c.py" not in text
    assert all(f"contents of {name}.py" in text for name in "abde")
    assert request == untouched


def test_any_set_of_turns_can_go_and_the_users_words_stay(scene):
    request = five_turns(scene)
    for size in (1, 2, 5):
        for numbers in itertools.combinations(range(1, 6), size):
            edited = delete_turns(request, *numbers)
            text = scene.sent(edited).text
            assert len(turns(edited)) == 5 - size
            assert text.index("Fix the") < text.index("No, look") < text.index("public names")


def test_thinking_that_the_edit_spoils_goes_and_earlier_thinking_stays(stage):
    scene = stage("messages", model="claude-opus-5-6")
    request = five_turns(scene)

    assert scene.sent(delete_turns(request, 2)).texts("thinking") == ["Start with both."]
    assert scene.sent(replace_turn(request, 1, prompt="Fix it.")).texts("thinking") == []
    assert len(scene.sent(delete_turns(request, -1)).texts("thinking")) == 2


def test_the_cache_mark_moves_to_the_new_end(stage):
    scene = stage("messages", ttl="1h")
    prompt = scene.sent(delete_turns(five_turns(scene), -1))
    assert prompt.parts[-1].mark == "1h"
    assert prompt.usage.cache_read > prompt.tokens * 0.9


def test_an_exchange_can_go_whole(scene):
    scene.agent.say("First question")
    scene.answer("First answer", then="Second question")
    scene.answer("Second answer", then="Third question")

    text = scene.sent(delete_turns(scene.agent.body(), 1, prompts=True)).text

    assert "First" not in text
    assert "Second question" in text


def test_a_reply_is_never_left_without_a_prompt(scene):
    scene.agent.say("Go.")
    scene.read("a.py")
    scene.read("b.py")
    with pytest.raises(BadRequest, match="no prompt"):
        delete_turns(scene.agent.body(), 1, prompts=True)


def test_a_refusals_reason_outlives_its_turn(scene):
    scene.agent.say("Clean up.")
    refusal = "The user doesn't want to proceed. They said: never touch /srv."
    scene.call(Call("Bash", {"command": "rm -r /srv"}), output=lambda _: refusal)

    prompt = scene.sent(delete_turns(scene.agent.body(), 1))

    assert "never touch /srv" in prompt.text
    assert not prompt.results


@pytest.mark.parametrize("number", [1, 2, 4, 5])
def test_a_turn_replaced_by_text_keeps_its_number(scene, number):
    edited = replace_turn(five_turns(scene), number, "Nothing of note.")
    assert "public names" in scene.sent(edited).text
    assert [turn.reply == "Nothing of note." for turn in turns(edited)] == [
        n == number for n in range(1, 6)
    ]


def test_a_turn_is_replaced_by_other_calls_and_results(scene, stage):
    request = five_turns(scene)
    other = stage(scene.api).agent.recite(Call("Read", {"file_path": "z.py"}), "the z file")

    text = scene.sent(replace_turn(request, 3, other.history)).text

    assert text.index("No, look") < text.index("the z file") < text.index("contents of d.py")
    assert "contents of c.py" not in text
    with pytest.raises(BadRequest, match="exactly one result"):
        replace_turn(request, 3, other.history[:-1])


def test_one_of_two_results_and_a_prompt_are_replaced(scene):
    request = five_turns(scene)
    first, second = turns(request)[0].calls

    prompt = scene.sent(replace_turn(request, 1, prompt="Mend it.", results={second: "[secret]"}))

    assert prompt.results[first] == scene.text("a.py")
    assert prompt.results[second] == "[secret]"
    assert "Mend it." in prompt.text
    assert "Fix the parser." not in prompt.text


def test_half_of_a_server_tools_round_cannot_go():
    call = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {}}
    result = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []}
    said = [("user", "a"), ("assistant", [call]), ("user", "b"), ("assistant", [result])]
    request = {"model": "claude", "messages": [{"role": r, "content": c} for r, c in said]}
    with pytest.raises(BadRequest, match="turns 1 and 2"):
        delete_turns(request, 1)
    assert not turns(delete_turns(request, 1, 2))


def test_bad_edits_name_their_cause(scene):
    request = five_turns(scene)
    for number in (0, 6, -6):
        with pytest.raises(BadRequest, match="no turn"):
            delete_turns(request, number)
    with pytest.raises(BadRequest, match="blank"):
        replace_turn(request, 1, " ")
    with pytest.raises(BadRequest, match="no result"):
        replace_turn(request, 1, results={"unknown": "x"})
    with pytest.raises(BadRequest, match="provider holds"):
        delete_turns({"input": "hi", "previous_response_id": "resp_1"}, 1)
