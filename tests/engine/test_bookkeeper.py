"""Replies that end together share a transaction, and lose nothing by it."""

import asyncio
from functools import partial

import pytest

from hotset.manager.journal import RETRY_SECONDS
from hotset.serve.bookkeeper import Bookkeeper
from hotset.serve.monitor import Monitor
from hotset.serve.working import Threads
from tests.engine.rig import Rig, read
from tests.providers import Call, Reply

CROWD = 4


class Crowd:
    """Conversations whose second replies have just ended."""

    def __init__(self):
        self.rig = rig = Rig("chat")
        self.agents, self.books, self.refs = [], [], []
        for n in range(CROWD):
            agent, call = rig.agent().say(f"Task {n}."), Call("Bash", {"command": f"make {n}"})
            rig.ask(agent, Reply("Hello."))
            rig.ask(agent.say("Build it."), Reply(calls=[call]))
            turn = rig.begin(agent.give(call, f"Built {n}."))
            turn.observe({})
            self.agents.append(agent)
            self.books.append(turn.books())
            self.refs.append(turn.views[-1].step.results[0].ref)
        with rig.store.transaction() as self.db:
            self.statements = []
            self.db.set_trace_callback(self.statements.append)

    def saving(self):
        monitor = Monitor({"": self.rig.manager})
        monitor.active = CROWD
        keeper, work = Bookkeeper(self.rig.manager.journal, monitor), partial(Threads().run, False)
        return [asyncio.ensure_future(keeper.save(books, work)) for books in self.books]

    def archived(self):
        return [found.text for found in map(self.rig.store.original, self.refs) if found]


@pytest.mark.parametrize("hang_ups", [0, 1, CROWD])
async def test_one_commit_saves_them_all_though_clients_hang_up(hang_ups):
    crowd = Crowd()
    tasks = crowd.saving()
    await asyncio.sleep(0)
    for task in tasks[:hang_ups]:
        task.cancel()
    await asyncio.wait(tasks)

    assert crowd.statements.count("COMMIT") == 1
    assert crowd.archived() == [f"Built {n}." for n in range(CROWD)]
    assert [row["requests"] for row in crowd.rig.store.sums().values()] == [3] * CROWD


async def test_each_catches_up_if_their_commit_fails():
    crowd = Crowd()
    crowd.db.execute("PRAGMA query_only = ON")
    await asyncio.gather(*crowd.saving())
    assert not crowd.archived()

    crowd.db.execute("PRAGMA query_only = OFF")
    crowd.rig.model.now += RETRY_SECONDS
    for agent in crowd.agents:
        read(agent, "next", 20)
        crowd.rig.ask(agent)

    assert crowd.archived() == [f"Built {n}." for n in range(CROWD)]
