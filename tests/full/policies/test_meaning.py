from types import SimpleNamespace

from hotset import Window
from hotset.policies.meaning import Topic
from tests.providers import Agent, Call, file_text


def test_a_page_on_the_topic_is_nearer_though_it_shares_no_word():
    topic = Topic([SimpleNamespace(text="The customer wants money refunded for a payment")])

    assert topic.nearness("invoice billing reimburse buyer cash") > topic.nearness(
        "gpu shader pixel"
    )


def test_the_policy_with_embeddings_holds_the_budget():
    agent = Agent("", "chat").say("Fix the refund.")
    for number in range(12):
        agent.recite(Call("Read", {"file_path": f"{number}.py"}), file_text(number, 900) + "\ud800")
    window = Window(6_000, policy="hotset-embeddings")

    window.pack(agent.body())

    assert window.report.tokens <= 6_000 and "[evicted" in str(window.pack(agent.body()))
