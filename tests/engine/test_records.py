"""Every record is saved before its request leaves, and a line with a gap is not built on."""

import json

import pytest

from hotset.session import Exchange
from hotset.session.events import Reply as Whole
from hotset.session.events import Send
from hotset.session.journal import RETRY_SECONDS
from hotset.store.erase import erasing
from tests.engine.rig import BINDING_MODEL, RECALL, Rig, read
from tests.providers import APIS, Call, Reply, file_text

BUDGET = 10_000


@pytest.fixture(params=APIS)
def rig(request):
    return Rig(request.param, budget=BUDGET)


def step(rig, agent, name, tokens):
    call = Call("Read", {"file_path": f"src/{name}.py"})
    rig.ask(agent, Reply(calls=[call]))
    agent.give(call, file_text(name, tokens))


@pytest.fixture
def agent(rig):
    """It has stubs, and its next request only adds a small result."""
    agent = rig.agent().say("Go.")
    for n in range(8):
        step(rig, agent, f"m{n}", 2_000)
    step(rig, agent, "small", 20)
    assert rig.seen.refs
    return agent


def is_stored(rig):
    return rig.store.record(rig.record.key) is not None


def sent_after_a_restart(rig, agent):
    rig.restart()
    return rig.begin(agent).body()


def test_rewrite_is_saved_before_it_leaves(rig, agent):
    read(agent, "large", 5_000)
    read(agent, "larger", 5_000)
    rig.begin(agent)

    assert rig.record.cause and is_stored(rig)


def test_request_that_follows_one_never_answered_leaves_no_gap_in_the_log(rig, agent):
    unanswered = rig.begin(agent).record
    rig.ask(agent.say("Stop, and explain."))
    assert rig.store.record(rig.record.parent) == unanswered

    sent = rig.begin(agent.say("Go on.")).body()

    assert sent_after_a_restart(rig, agent) == sent


def test_request_that_decides_nothing_is_saved_before_it_leaves_too(rig, agent):
    sent = rig.begin(agent).body()

    assert is_stored(rig) and not rig.record.plans
    assert sent_after_a_restart(rig, agent) == sent


def test_room_made_for_a_recall_does_not_start_the_archive_over(rig, agent):
    refs, exchange = rig.seen.refs[:3], rig.begin(agent)
    first = rig.record
    rig.model.queued = [Reply(calls=[Call(RECALL, {"ref": ref}) for ref in refs])]

    exchange.receive(Whole(rig.model(json.loads(exchange.next_io().body))))

    assert isinstance(exchange.next_io(), Send)
    assert rig.record.parent == first.key and not rig.record.whole
    assert rig.record.archived == first.archived > 0


@pytest.mark.parametrize("answered", [True, False])
def test_purge_while_its_reply_is_coming_costs_no_stub_and_no_original(rig, agent, answered):
    conversation = rig.record.conversation
    exchange = rig.begin(agent)
    list(erasing(rig.store, conversation))
    if answered:
        exchange.observe({})
        exchange.close()
    assert not is_stored(rig)

    rig.ask(agent.say("Go on."))
    assert rig.record.whole and is_stored(rig)

    sent = rig.begin(agent.say("And on.")).body()
    assert sent_after_a_restart(rig, agent) == sent
    assert all(rig.store.original(ref, conversation) for ref in rig.seen.refs)


def test_record_whose_line_was_purged_is_not_built_on(rig, agent):
    request = rig.begin(agent).request
    list(erasing(rig.store, rig.record.conversation))

    again = Exchange(rig.manager, request, rig.caller).plan(reserve=100).record

    assert again.whole and not again.archived


def test_record_whose_save_failed_is_not_built_on(rig, agent):
    with rig.store.transaction() as db:
        db.execute("PRAGMA query_only = ON")
    step(rig, agent, "lost", 20)
    db.execute("PRAGMA query_only = OFF")
    assert not is_stored(rig)

    rig.model.now += RETRY_SECONDS
    rig.ask(agent)

    assert rig.record.whole and is_stored(rig)


def test_crash_behind_a_reply_costs_none_of_its_bound_thinking():
    rig = Rig("messages")
    agent = rig.agent(model=BINDING_MODEL).say("Go.")
    for n in range(3):
        step(rig, agent, f"m{n}", 20)
    call = Call("Bash", {"command": "make"})
    exchange, rig.model.queued = rig.begin(agent), [Reply(thinking="The newest.", calls=[call])]
    agent.client.echo(
        agent.history,
        agent.client.read(rig.model(json.loads(exchange.body()), exchange.betas)).items,
    )

    rig.restart()
    rig.ask(agent.give(call, "Built."))

    assert rig.seen.texts("thinking") == ["The newest."]
