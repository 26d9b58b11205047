"""What the engine may assume of every policy."""

import random
import sys

import pytest

from hotset import Window, policies
from hotset.core.policy import MOST_USES, Entry
from hotset.core.prompt.decisions import State
from hotset.errors import HotsetError
from tests.providers import Agent, Call, file_text

every_policy = pytest.mark.parametrize("name", policies.BUILT_IN)


def entries(seed):
    chance = random.Random(seed)
    made = []
    for number in range(chance.randint(0, 30)):
        born = chance.randrange(40)
        uses = sorted(chance.sample(range(born + 1, 50), chance.randint(0, 4)))
        made.append(Entry(f"k{number}", chance.choice([0, 1, 50, 9_000]), born, uses))
    return made


@every_policy
def test_each_entry_gets_a_heat_that_depends_only_on_the_arguments(name):
    policy = policies.load(name)
    for seed in range(30):
        heats = list(policy.rank(entries(seed), 50))

        assert len(heats) == len(entries(seed))
        assert all(0 <= heat <= 1 for heat in heats)
        assert heats == list(policies.load(name).rank(entries(seed), 50))


@every_policy
def test_the_engine_holds_a_budget_with_it(name):
    agent = Agent("", "messages").say("Read them all.")
    window = Window(budget=4_000, policy=name)
    for number in range(7):
        agent.recite(Call("Read", {"file_path": f"f{number}.py"}), file_text(number, 800))
        window.pack(agent.body())

    report = window.report
    assert report.tokens <= 4_000 < report.original_tokens
    assert any(block.state is not State.WHOLE for block in report.blocks)


@pytest.mark.parametrize(
    ("name", "coldest"),
    [("fifo", "old"), ("lru", "favourite"), ("lfu", "middle"), ("gdsf", "large")],
)
def test_rank_follows_the_policys_idea(name, coldest):
    given = [
        Entry("large", 9_000, 3, [8, 9]),
        Entry("old", 10, 0, [7, 9]),
        Entry("favourite", 10, 1, [2, 3, 4, 5]),
        Entry("middle", 10, 6),
    ]
    heats = policies.load(name).rank(given, 10)

    assert given[heats.index(min(heats))].key == coldest


def test_a_file_that_keeps_recurring_shows_a_policy_only_its_latest_uses():
    class Spy:
        def rank(self, entries, now):
            self.first = entries[0]
            return [entry.born / now for entry in entries]

    agent, steps = Agent("", "messages").say("Watch it."), 2 * MOST_USES
    for number in range(steps):
        agent.recite(Call("Read", {"file_path": "log.txt"}), file_text(number, 100))
    Window(budget=4_000, policy=(spy := Spy())).pack(agent.body())

    assert spy.first.born == 1
    assert spy.first.uses == list(range(steps - MOST_USES + 1, steps + 1))


def test_masking_writes_off_all_but_the_ten_newest():
    heats = policies.load("masking").rank([Entry(str(n), 5, n) for n in range(14)], 14)

    assert [heat < 0.01 for heat in heats] == [True] * 4 + [False] * 10


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(HotsetError, match=r"no policy named 'lur'.*lru"):
        policies.load("lur")


def test_another_package_adds_a_policy_through_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "small_first.py").write_text(
        "class Policy:\n    def rank(self, entries, now): return [1 / e.tokens for e in entries]"
    )
    info = tmp_path / "small_first-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: small-first\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[hotset.policies]\nsmall = small_first:Policy\nbroken = small_first:Missing\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "small_first", raising=False)

    assert "small" in policies.names()
    assert policies.load("small").rank([Entry("a", 4, 0)], 1) == [0.25]
    with pytest.raises(HotsetError, match="'broken' cannot be loaded"):
        policies.load("broken")
