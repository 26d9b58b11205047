from hotset import Window
from hotset.core.history import History
from hotset.core.table import Table
from hotset.policies import meaning
from hotset.wire import CHAT
from tests.providers import Agent, Call, file_text


def test_a_page_on_the_topic_is_nearer_though_it_shares_no_word():
    agent = Agent("", "chat").say("The customer wants money refunded for a payment")
    for text in ("invoice billing reimburse buyer cash", "gpu shader pixel"):
        agent.recite(Call("Bash", {"command": "cat"}), text)
    table = Table(History([CHAT.parse(message) for message in agent.body()["messages"]]).steps)

    (*_, nearness), _ = meaning.facts(table)

    assert nearness[-3] > nearness[-1]


def test_the_policy_with_embeddings_holds_the_budget():
    agent = Agent("", "chat").say("Fix the refund.")
    for number in range(12):
        agent.recite(Call("Read", {"file_path": f"{number}.py"}), file_text(number, 900) + "\ud800")
    window = Window(6_000, policy="hotset-embeddings")

    window.pack(agent.body())

    assert window.report.tokens <= 6_000 < window.report.original_tokens
