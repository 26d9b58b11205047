"""A record that decides something is saved before its request leaves, and any other behind it."""

import pytest

from hotset.manager.journal import RETRY_SECONDS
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


def test_request_that_decides_nothing_is_saved_with_its_reply(rig, agent):
    rig.begin(agent)
    assert not is_stored(rig)

    rig.turn.observe({})
    rig.turn.books().save()
    assert is_stored(rig)


def test_one_that_was_lost_in_a_crash_is_sent_alike_again(rig, agent):
    sent = rig.begin(agent).body()
    assert not is_stored(rig)

    assert sent_after_a_restart(rig, agent) == sent


def test_request_that_follows_one_never_answered_leaves_no_gap_in_the_log(rig, agent):
    unanswered = rig.begin(agent).placed.layout.record
    rig.ask(agent.say("Stop, and explain."))
    assert rig.store.record(rig.record.parent) == unanswered

    sent = rig.begin(agent.say("Go on.")).body()

    assert sent_after_a_restart(rig, agent) == sent


def test_room_made_for_a_recall_does_not_start_the_archive_over(rig, agent):
    refs, turn = rig.seen.refs[:3], rig.begin(agent)
    waiting = rig.record
    rig.model.queued = [Reply(calls=[Call(RECALL, {"ref": ref}) for ref in refs])]

    assert not is_stored(rig) and turn.take(rig._send(turn))

    assert rig.record.parent == waiting.key and not rig.record.whole
    assert rig.record.archived == waiting.archived > 0


@pytest.mark.parametrize("answered", [True, False])
def test_purge_while_its_reply_is_coming_costs_no_stub_and_no_original(rig, agent, answered):
    conversation = rig.record.conversation
    turn = rig.begin(agent)
    list(erasing(rig.store, conversation))
    if answered:
        turn.observe({})
        turn.books().save()
    assert not is_stored(rig)

    rig.ask(agent.say("Go on."))
    assert rig.record.whole and is_stored(rig)

    sent = rig.begin(agent.say("And on.")).body()
    assert sent_after_a_restart(rig, agent) == sent
    assert all(rig.store.original(ref, conversation) for ref in rig.seen.refs)


def test_waiting_record_whose_line_was_purged_is_not_built_on(rig, agent):
    request = rig.begin(agent).request
    list(erasing(rig.store, rig.record.conversation))

    again = rig.manager.place(request, rig.caller, offer=True, reserve=100).layout.record

    assert again.whole and not again.archived


def test_record_whose_late_save_failed_is_not_built_on(rig, agent):
    with rig.store.transaction() as db:
        db.execute("PRAGMA query_only = ON")
    step(rig, agent, "lost", 20)
    db.execute("PRAGMA query_only = OFF")
    assert not rig.turn.placed.layout.saved

    rig.model.now += RETRY_SECONDS
    rig.ask(agent)

    assert rig.record.whole and is_stored(rig)


def test_crash_behind_a_reply_costs_none_of_its_bound_thinking():
    rig = Rig("messages")
    agent = rig.agent(model=BINDING_MODEL).say("Go.")
    for n in range(3):
        step(rig, agent, f"m{n}", 20)
    call = Call("Bash", {"command": "make"})
    turn, rig.model.queued = rig.begin(agent), [Reply(thinking="The newest.", calls=[call])]
    agent.client.echo(agent.history, agent.client.read(rig._send(turn)).items)

    rig.restart()
    rig.ask(agent.give(call, "Built."))

    assert rig.seen.texts("thinking") == ["The newest."]


def test_workers_save_every_record_before_it_leaves():
    rig = Rig("chat", workers=2)
    agent = rig.agent().say("Go.")
    for n in range(3):
        step(rig, agent, f"m{n}", 20)
    rig.begin(agent)

    assert is_stored(rig)
