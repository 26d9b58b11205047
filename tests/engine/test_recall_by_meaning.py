"""With an embedder, a recall's query finds what shares no word with it, and never waits long."""

import asyncio
import threading

import pytest

from hotset import HotsetError, Window
from hotset.memory import nearness
from tests.engine.rig import RECALL, Model
from tests.memory.conftest import Synonyms
from tests.providers import Agent, Call, Reply, file_text
from tests.providers.waiting import until


class Watched(Synonyms):
    """It reads only while `free` is set."""

    def __init__(self, name):
        self.name, self.texts, self.free = name, [], threading.Event()
        self.free.set()

    def __call__(self, texts):
        assert self.free.wait(60)
        self.texts += texts
        return super().__call__(texts)


@pytest.fixture
def embedder(request, monkeypatch):
    monkeypatch.setattr(nearness, "WAIT_SECONDS", 60)
    yield (embedder := Watched(request.node.name))
    embedder.free.set()


def researched(*results):
    agent = Agent("", "chat", stream=False).say("Go on.")
    for n, text in enumerate([*results, *(file_text(seed, 1_500) for seed in range(4))]):
        agent.recite(Call("fetch", {"page": n}), text)
    return agent


def packed(embedder, *results):
    window = Window(4_000, embedder=embedder)
    window.pack(researched(*results).body())
    return window


def test_query_finds_by_meaning_with_memory_off_and_reads_each_page_once(embedder):
    assert "Rex" not in packed(None, "The dog is Rex").recall(query="pet")
    window = packed(embedder, "The dog is Rex")
    assert not embedder.texts

    assert "The dog is Rex" in window.recall(query="pet")
    embedder.texts.clear()
    assert "The dog is Rex" in window.recall(query="our pet", steps="1-2")
    assert embedder.texts == ["our pet"]


def test_an_id_is_found_exactly_or_not_at_all(embedder):
    window = packed(embedder, "pet order 4471 left\n" + "." * 400, *["dog order left"] * 3)

    assert window.recall(query="ORD_9999 8123") == "Nothing matches." and not embedder.texts
    assert "4471" in window.recall(query="dog order 4471").split("\n[hotset:")[0]


def test_slow_embedder_leaves_keywords_at_once_and_meaning_later(embedder, monkeypatch):
    monkeypatch.setattr(nearness, "WAIT_SECONDS", 0.01)
    window = packed(embedder, "The dog is Rex", "A pet shop")
    embedder.free.clear()

    answer = window.recall(query="pet")

    assert "A pet shop" in answer and "Rex" not in answer and "only by keywords so far" in answer
    embedder.free.set()
    until(lambda: "so far" not in window.recall(query="pet"))
    assert "Rex" in window.recall(query="pet")


def test_huge_result_is_read_in_part_and_crowds_out_no_other(embedder, monkeypatch):
    monkeypatch.setattr(nearness, "MOST_TEXTS", 30)
    window = packed(embedder, "The dog is Rex\n" * 200, file_text("huge", 30_000))

    assert "Rex" in window.recall(query="pet") and len(embedder.texts) <= 31


def test_keywords_go_on_if_the_embedder_fails(caplog):
    class Broken(Synonyms):
        name = "broken"

        def __call__(self, texts):
            raise OSError("no such model")

    window = packed(Broken(), "The dog is Rex")

    for answer in (window.recall(query="dog"), window.recall(query="the dog")):
        assert "Rex" in answer and "so far" not in answer
    assert caplog.text.count("no such model") == 1


def test_what_is_no_embedder_is_refused():
    with pytest.raises(HotsetError, match="embedder must be"):
        Window(embedder="MiniLM")


async def test_async_callers_other_tasks_go_on_during_a_search(embedder, monkeypatch):
    monkeypatch.setattr(nearness, "WAIT_SECONDS", 3)
    model, window = Model("chat"), Window(4_000, embedder=embedder)
    model.queued = [Reply(calls=[Call(RECALL, {"query": "pet"})])]
    embedder.free.clear()

    async def send(body):
        asyncio.get_running_loop().call_later(0.05, embedder.free.set)
        return model(body)

    await window.acall(send, researched("The dog is Rex").body())

    assert "The dog is Rex" in model.prompts[-1].of("result")[-1].text
