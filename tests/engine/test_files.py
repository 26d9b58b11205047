"""Files and cited sources stay within every limit, in their own role and under their own name."""

import json
import re

import pytest

import hotset
from hotset.session import Caller
from hotset.wire.messages import Messages
from tests.engine.rig import RECALL, Rig, read
from tests.engine.test_attachments import attachment, pdf, png
from tests.engine.test_detaching import (
    CITED,
    answer,
    attach,
    checked,
    document,
    files_in,
    found,
    refs_in,
    spelt,
)
from tests.providers import Agent, Call, Reply, file_text

MODEL = "claude-sonnet-4-5"
SEEN = Reply("Seen.", usage=False)


def recall_all(prompt):
    return Reply(calls=[Call(RECALL, {"ref": ref}) for ref in refs_in(prompt)], usage=False)


def recall_first(prompt):
    return Reply(calls=[Call(RECALL, {"ref": refs_in(prompt)[0]})], usage=False)


@pytest.mark.parametrize("api", ["messages", "chat"])
@pytest.mark.parametrize("pages", [5, 11])
def test_recalled_documents_stay_within_the_budget_and_the_first_comes_back(api, pages):
    rig = Rig(api, budget=30_000)
    agent = rig.agent()
    for n in range(6):
        attach(agent, pdf(pages, str(n)), f"Doc {n}.")
        rig.ask(agent, SEEN)

    rig.ask(agent.say("Compare them all."), recall_all, SEEN)

    size = rig.record.size + sum(message.tokens for message in rig.exchange.hidden)
    assert size * rig.record.ratio <= 30_000
    assert spelt(api, pdf(pages, "0")) in files_in(rig.seen)
    assert re.search("Use that first|Go on with what|For more", rig.seen.text)


def test_file_that_no_eviction_makes_room_for_is_declined_with_a_next_step():
    rig = Rig("messages", budget=8_000)
    agent = rig.agent()
    attach(agent, attachment("document", "application/pdf", b"%PDF-1.7 damaged"), "Read it.")
    rig.ask(agent, SEEN)

    rig.ask(agent.say("Again."), recall_first, SEEN)

    assert not files_in(rig.seen) and "ask the user" in rig.seen.text


@pytest.mark.parametrize(("count", "padding"), [(7, 5 * 2**20), (141, 0)], ids=["bytes", "images"])
def test_recalled_images_stay_within_the_providers_limits(count, padding):
    rig = Rig("messages")
    agent = rig.agent(model=MODEL)
    for n in range(count):
        answer(agent) if n else None
        attach(agent, png(20, 20 + n, padding), f"Screen {n}.")
        if n == (4 if padding else 100):
            rig.ask(agent, SEEN)
            agent.say("Next.")

    rig.ask(agent, recall_all, SEEN)

    assert png(20, 20, padding) in files_in(rig.seen)
    assert len(files_in(rig.seen)) <= 100 and len(json.dumps(rig.seen.body)) < 32 * 10**6


def test_message_with_too_many_images_is_not_made_again_for_each(monkeypatch):
    agent, made, detach = Agent("", "messages", model=MODEL, stream=False), [], Messages.detach
    monkeypatch.setattr(Messages, "detach", lambda *given: made.append(1) or detach(*given))
    attach(agent, *(png(20, 20 + n) for n in range(150)), "See.")
    answer(agent)

    prompt = checked(agent.say("More."), hotset.Window())

    assert 0 < len(files_in(prompt)) <= 100 and len(made) <= 5


def test_files_do_not_bring_a_rewrite_on_every_request_when_the_budget_cannot_be_held():
    window, agent, rewrites = hotset.Window(10_000), Agent("", "messages", stream=False), 0
    agent.say(file_text("brief", 12_000))
    for n in range(12):
        answer(agent)
        attach(agent, png(500, 500 + n), f"Screen {n}.")
        prompt = checked(agent, window)
        rewrites += bool(window.report.rewrite)

    assert 0 < rewrites <= 4 and len(files_in(prompt)) <= 8


def test_file_beside_a_gemini_result_never_stands_alone_as_the_users():
    window, agent = hotset.Window(5_000), Agent("", "gemini", stream=False).say("Go.")
    read(agent, "x", 200)
    agent.recite(Call("read_file", {"file_path": "shot.png"}), "Binary content was processed.")
    agent.history[-1]["parts"].append(spelt("gemini", png(300, 300)))
    for n in range(60):
        read(agent, n, 700)
        contents = checked(agent, window).body["contents"]

        assert all("functionResponse" in c["parts"][0] for c in contents[1:] if c["role"] == "user")
        assert window.report.tokens <= 5_000


@pytest.mark.parametrize("make", [found, document])
def test_excerpt_stands_under_its_own_source(make):
    agent = Agent("", "messages", stream=False).say("Is fact 3 true?")
    agent.recite(Call("kb", {"query": "Fact 3 true"}), [make(n) for n in range(5)])

    parts = checked(agent, hotset.Window(2_500)).body["messages"][-1]["content"][0]["content"]

    sources = [json.dumps(part) for part in parts if part["type"] != "text"]
    facts = [set(re.findall(r"Fact (\d) is true", source)) for source in sources]
    assert facts[3] and all(each <= {str(n)} for n, each in enumerate(facts))
    assert len(sources) == 5 and "hotset_recall hotset:" in json.dumps(parts)


def test_citation_of_a_stand_in_is_not_sent_once_its_source_is_back():
    rig = Rig("messages", Caller("named"), budget=2_500)
    agent = rig.agent().say("Is fact 3 true?")
    agent.recite(Call("kb", {"query": "Fact 3 true"}), [found(n) for n in range(5)])
    cited = {"type": "location", "search_result_index": 3, "title": "Article 3 [evicted]"}
    block = {"type": "text", "text": "Yes.", "citations": [cited | {"cited_text": "[evicted]"}]}
    rig.ask(agent, Reply(blocks=[block]))

    rig.store.steer("named", rig.exchange.views[1].step.results[0].ref, "pin")
    rig.ask(agent.say("Sure?"))

    assert not rig.refusals


@pytest.mark.parametrize("stream", [False, True])
def test_citations_reach_the_client_with_its_own_numbers_after_a_recall(stream):
    rig = Rig("messages", budget=14_000)
    agent = rig.agent(stream=stream)

    def give(n):
        attach(agent, pdf(2, str(n)) | CITED | {"title": f"D{n}"}, f"Doc {n}.")

    def citing(title):
        def reply(prompt):
            at = re.findall(r'"title": "(D\d[^"]*)"', json.dumps(prompt.body)).index(title)
            cited = {"type": "page_location", "document_index": at, "cited_text": ""}
            return Reply(
                blocks=[{"type": "text", "text": title, "citations": [cited]}], usage=False
            )

        return reply

    for n in range(4):
        give(n)
        rig.ask(agent, SEEN)
    rig.ask(agent.say("First?"), recall_first, citing("D0"))
    rig.restart()
    give(4)
    rig.ask(agent, citing("D4"))
    rig.ask(agent.say("Thanks."))

    assert re.findall(r'"document_index": (\d+)', json.dumps(agent.history)) == ["0", "4"]
    assert not rig.refusals


def test_recalled_file_costs_what_usage_measured_it_at():
    rig = Rig("messages", budget=12_000)
    agent, named = rig.agent(), {"type": "document", "source": {"type": "file", "file_id": "f0"}}
    agent.history.append({"role": "user", "content": [named, {"type": "text", "text": "Read."}]})
    rig.ask(agent, Reply("Seen."))
    for n in range(20):
        attach(agent, png(700, 700 + n), "And this.")
        rig.ask(agent, Reply("Seen."))

    rig.ask(agent.say("The document?"), recall_first, Reply("Seen."))
    given = json.dumps(rig.seen.body)
    rig.restart()
    rig.ask(agent.say("Thanks."), Reply("Seen."))

    assert '"f0"' in given and '"f0"' in json.dumps(rig.seen.body)
    assert rig.record.size * rig.record.ratio == pytest.approx(rig.seen.tokens, rel=0.2)
