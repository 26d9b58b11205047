"""A chat that goes on in a new window at each turn, as behind a web server."""

import pytest

from hotset import Window
from hotset.memory import TierPolicy, Tiers
from tests.engine.rig import Model
from tests.memory.test_tiers import ran_tests
from tests.providers import Agent

PASSPORT, HOME = "My passport number is X1234567.", "I live in Lisbon."


class Chat:
    def __init__(self, memory, **options):
        self.options = {"memory": memory, "conversation": "chat-1"} | options
        self.agent, self.model = Agent("", "chat", stream=False, tools={}), Model("chat")

    def say(self, *texts):
        agent = self.agent
        for text in texts:
            with Window(8_000, **self.options) as window:
                reply = window.call(self.model, agent.say(text).body())
            agent.client.echo(agent.history, agent.client.read(reply).items)
        return self


def stored(memory):
    return "\n".join(record.text for record in memory.records(tier="all"))


def summaries(memory):
    return [record.text for record in memory.records() if record.origin]


@pytest.mark.parametrize("options", [{}, {"store": "store.db"}, {"conversation": None}])
def test_what_is_forgotten_stays_so_until_it_is_said_anew(plain, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chat = Chat(plain, **options).say(HOME, PASSPORT, "What is the weather like?")
    plain.forget(containing="X1234567")
    plain.set_profile([])

    chat.say("And tomorrow?")
    del chat.agent.history[:2]
    chat.say("And on Sunday?")

    assert "X1234567" not in stored(plain) and "And on Sunday?" in stored(plain)
    assert plain.profile() == summaries(plain) == []
    chat.say(PASSPORT, HOME)
    assert PASSPORT in stored(plain) and plain.profile() == [HOME]


def test_message_forgotten_by_its_id_leaves_no_copy_and_the_others_stay(plain):
    Chat(plain).say(HOME, PASSPORT, "What is the weather like?")
    Chat(plain, conversation="other").say("Is the pool open?")
    (message,) = (record for record in plain.records() if record.text == f"User: {PASSPORT}")

    plain.forget(message.id)

    assert "X1234567" not in stored(plain) and "weather" in stored(plain)
    assert [record.source for record in plain.records(tier="archive")] == ["other"]


def test_a_message_that_two_chats_had_comes_back_through_neither(plain):
    said = f"{PASSPORT} It runs out in March."
    chats = [Chat(plain, conversation=name).say(said) for name in "ab"]
    plain.forget(containing="X1234567")

    for chat in chats:
        chat.say("And tomorrow?")

    assert "X1234567" not in stored(plain)


def test_an_old_chat_does_not_renew_a_line_that_a_later_one_replaced(plain):
    old = Chat(plain).say(HOME)
    Chat(plain, conversation="chat-2").say("I live in Porto.")
    old.say("And tomorrow?")
    assert plain.profile() == ["I live in Porto."]


def test_a_forgotten_result_is_not_archived_again(plain):
    for forgotten in (2, 0):
        tiers = Tiers(plain)
        tiers.retire(ran_tests()[1].results)
        tiers.flush()
        assert plain.forget(everything=True) == forgotten


def test_a_chat_leaves_one_transcript_with_all_that_was_said(plain):
    note = plain.add("The customer's contract", source="chat-1", tier="archive")
    said = [f"Tell me about topic {n}." for n in range(6)]
    policy = TierPolicy(summariser=lambda text, _: f"{text.count('User: ')} questions")
    chat = Chat(plain, tiers=policy).say(*said[:3])
    del chat.agent.history[:2]
    chat.say(said[3])
    del chat.agent.history[-2:]
    chat.say(*said[4:])

    (transcript,) = (record for record in plain.records(tier="archive") if record.id != note)
    assert [line[6:] for line in transcript.text.splitlines() if "User: " in line] == said
    assert summaries(plain) == ["Summary of a conversation\n6 questions"] and plain.get(note)


def test_a_forgotten_message_is_not_carried_over_from_an_older_transcript(plain):
    chat = Chat(plain).say(PASSPORT, HOME)
    plain.forget(*(record.id for record in plain.records() if record.text == f"User: {PASSPORT}"))
    del chat.agent.history[:2]

    chat.say("And tomorrow?")

    assert "X1234567" not in stored(plain) and len(summaries(plain)) == 1
