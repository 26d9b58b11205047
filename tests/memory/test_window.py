"""Memory behind the window, through the library and through the proxy."""

import json
import random

import pytest

from hotset import Window
from hotset.memory import TierPolicy
from tests.providers import APIS, Agent, Call, Provider, Proxy, Reply, file_text

BUDGET = 4_000
OPENING = "I need help planning a move. Always answer briefly."
FACT = "My locker code is 7741 and the locker is in Rotterdam."
WORDS = [
    "sofa",
    "kettle",
    "lamp",
    "carpet",
    "mirror",
    "shelf",
    "boxes",
    "tape",
    "van",
    "stairs",
    "window",
    "garden",
]


def chatter(seed):
    return " ".join(random.Random(seed).choices(WORDS, k=90))


class Packed(Agent):
    """Sends what a window makes of its history."""

    def body(self):
        return self.window.pack(super().body())

    def send(self):
        tokens = super().send().prompt_tokens
        self.window.observe({"input_tokens": tokens, "prompt_tokens": tokens})


def talker(provider, api, window, **options):
    agent = Packed(provider.url, api, stream=False, **options)
    agent.window = window
    return agent


@pytest.fixture
def provider():
    with Provider(lambda prompt: Reply(chatter(-prompt.tokens), thinking="Hm.")) as provider:
        yield provider
        assert not provider.rejected


@pytest.mark.parametrize("api", APIS)
def test_long_plain_dialogue_is_held_and_an_old_turn_comes_back(plain, provider, api):
    model = {"model": "claude-opus-5-6"} if api == "messages" else {}
    window = Window(BUDGET, memory=plain, format=api, tiers=TierPolicy(conversation_summary=0))
    agent = talker(provider, api, window, tools={}, **model)
    for text in (OPENING, FACT, *map(chatter, range(30))):
        agent.say(text).send()
    assert FACT not in provider.last.text

    agent.say("What was my locker code?").send()

    assert FACT in provider.last.text and OPENING in provider.last.text
    assert max(prompt.tokens for prompt in provider.prompts) <= BUDGET
    assert agent.window.report.original_tokens > 2 * BUDGET


def test_without_memory_every_turn_stays(provider):
    agent = talker(provider, "chat", Window(BUDGET), tools={})
    for text in (OPENING, FACT, *map(chatter, range(30))):
        agent.say(text).send()

    assert FACT in provider.last.text
    assert agent.window.report.warnings


def test_turns_from_before_memory_was_switched_on_are_stored_before_they_leave(
    plain, provider, tmp_path
):
    agent = talker(provider, "chat", Window(BUDGET, store=tmp_path / "store"), tools={})
    for text in (OPENING, FACT, *map(chatter, range(25))):
        agent.say(text).send()

    agent.window = Window(BUDGET, store=tmp_path / "store", memory=plain)
    agent.say("What was my locker code?").send()

    assert FACT in provider.last.text and provider.last.tokens <= BUDGET


def test_evicted_result_is_summarised_and_a_closed_window_leaves_a_summary(plain, provider):
    window = Window(BUDGET, memory=plain, tiers=TierPolicy(results_after=1))
    agent = talker(provider, "chat", window).say(OPENING)
    texts = [file_text(seed, 900) for seed in range(6)]
    for number, text in enumerate(texts):
        agent.recite(Call("Read", {"file_path": f"list_{number}.py"}), text)
        agent.say(f"Next, number {number}.").send()
        agent.say("Go on.")
    window.close()

    assert texts[0] not in json.dumps(provider.last.body)
    assert texts[0] in [record.text for record in plain.records(tier="archive")]
    summaries = [record.text.partition("\n")[0] for record in plain.records()]
    assert {"Result of Read list_0.py", "Summary of a conversation"} <= set(summaries)


def test_proxy_remembers_across_conversations_within_one_project_only(provider, tmp_path):
    def ask(folder, text):
        (tmp_path / folder / ".git").mkdir(parents=True, exist_ok=True)
        system = f"Primary working directory: {tmp_path / folder}\n"
        Agent(proxy.url, "messages", system=system).say(text).send()
        return provider.last.text

    env = {"HOTSET_MEMORY": "true", "HF_HUB_OFFLINE": "1"}
    with Proxy(provider.url, tmp_path / "home", budget=50_000, env=env) as proxy:
        ask("shop", FACT)
        proxy.restart()
        same, other = ask("shop", "Which locker code?"), ask("blog", "Which locker code?")
        ask("blog", FACT.replace("7741", "9000"))
        proxy.advance(3600)
        later = ask("blog", "Which locker code?")

    assert "9000" in later and "7741" not in later
    assert FACT in same and "quoted" in same.lower()
    assert FACT not in other
