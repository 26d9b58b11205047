"""A web search's pages are encrypted, so a recall puts them back where the provider reads them."""

import json

import pytest

import hotset
from tests.engine.rig import BINDING_MODEL, RECALL, Rig
from tests.engine.test_detaching import answer, checked, refs_in
from tests.providers import Agent, Call, Reply

BUDGET = 9_000


def sealed(n):
    return f"Eq{n}" * 3_000


def searched(n):
    page = {"type": "web_search_result", "url": f"https://a.example/{n}", "title": f"Fact {n}"}
    cited = {"type": "web_search_result_location", "url": page["url"], "cited_text": f"It is {n}."}
    content, name = [page | {"encrypted_content": sealed(n)}], f"srvtoolu_{n}"
    return [
        {"type": "server_tool_use", "id": name, "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": name, "content": content},
        {"type": "text", "text": "So.", "citations": [cited]},
    ]


def has_first(prompt):
    return sealed(0) in json.dumps(prompt.body)


@pytest.mark.parametrize("others", [[], [Call("Bash", {"command": "ls"})]], ids=["alone", "mixed"])
@pytest.mark.parametrize("model", ["claude-sonnet-4-5", BINDING_MODEL])
def test_recall_puts_the_pages_back_until_their_room_is_needed(model, others):
    rig = Rig("messages", budget=BUDGET)
    agent = rig.agent(model=model)

    def look_up(n):
        rig.ask(agent.say(f"Look up {n}."), Reply("Done.", thinking=f"{n}?", blocks=searched(n)))

    for n in range(8):
        look_up(n)
    assert not has_first(rig.seen)
    recall = Reply(thinking="Hm.", calls=[Call(RECALL, {"ref": refs_in(rig.seen)[0]}), *others])

    for call in rig.ask(agent.say("What did the first say?"), recall).calls:
        rig.restart()
        rig.ask(agent.give(call, "a.py"))

    assert has_first(rig.seen) and "has been put back" in rig.seen.text
    assert rig.record.size * rig.record.ratio <= BUDGET
    for n in range(8, 14):
        look_up(n)
    assert not has_first(rig.seen) and not rig.refusals


def packed(**options):
    window, agent = hotset.Window(BUDGET, **options), Agent("", "messages", stream=False)
    for n in range(8):
        answer(agent.say(f"Look up {n}."), searched(n))
    return window, agent, refs_in(checked(agent.say("And the first?"), window))[0]


def test_pack_puts_them_back_after_the_callers_own_answer():
    window, agent, ref = packed()

    agent.recite(Call(RECALL, {"ref": ref}), window.recall(ref))

    assert has_first(checked(agent, window)) and window.report.tokens <= BUDGET
    assert "in its place" in window.recall(ref)


def test_pages_that_cannot_go_back_give_what_was_cited_of_them():
    window, _, ref = packed(keep_thinking=True)

    text = window.recall(ref)

    assert "https://a.example/0: It is 0." in text and "It is 1" not in text
    assert "search again" in text and "put back" not in text
