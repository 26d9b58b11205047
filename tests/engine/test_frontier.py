"""The planner's arithmetic, on cases small enough to work by hand."""

import numpy as np
import pytest
from msgspec.structs import replace

from hotset.base.tokens import count_tokens
from hotset.core.planning import frontier
from hotset.core.planning.cache import PromptCache
from hotset.core.planning.frontier import PAGE_MARKS, Costs, Frontier, shared_heat
from hotset.core.planning.heat import HEAT_TOKENS
from hotset.core.planning.state import Scores, WindowState
from hotset.providers import Caching, model_named
from tests.engine.rig import Rig
from tests.providers import Call, Reply, file_text


def paragraph(name):
    return "".join(f"The line numbered {n} of the part called {name}.\n" for n in range(8)) + "\n"


class Heats:
    """A page's heat is that of the first name which it has."""

    def __init__(self, **heats):
        self.heats = heats

    def weigh(self, table):
        found = np.zeros(table.pages.count)
        for page, piece, row in zip(
            table.rows.page, table.rows.piece, table.rows.start, strict=True
        ):
            text = "".join(table.pieces.all[piece].rows[row : row + 1])
            found[page] = max(
                [found[page], *(h for n, h in self.heats.items() if f"called {n}." in text)]
            )
        return found


def planned(*files):
    """Each file is read in a step of its own. Forty steps follow, so that none is fresh."""
    rig = Rig("messages", budget=100_000)
    agent = rig.agent().say("Go.").recite(Call("Bash", {"command": "ls"}), "ok")
    for number, names in enumerate(files):
        agent.recite(Call("Read", {"file_path": f"{number}.md"}), "".join(map(paragraph, names)))
    for number in range(40):
        agent.recite(Call("Bash", {"command": f"./job {number}"}), file_text(number, 50))
    return rig.begin(agent)


def frontier_of(exchange, policy, cut=1):
    limits = replace(exchange.placed.limits, policy=policy)
    scores = Scores([view.step for view in exchange.views], limits, {}, exchange.request.memo)
    state = WindowState(exchange.views, scores, limits)
    return Frontier(state, Costs(state), cut, room=100_000)


def kept_down_to(frontier, heat):
    """The names of the paragraphs that stay, with their steps."""
    spans = frontier.select(int((frontier.heats >= heat).sum())).spans
    rows = (
        (piece.step, row)
        for piece, kept in spans.items()
        for a, b in kept
        for row in piece.rows[a:b]
    )
    return sorted((step, row[-3]) for step, row in rows if row.startswith("The line numbered 0"))


def test_pages_are_taken_hottest_first_and_each_adds_its_tokens_and_its_worth():
    frontier = frontier_of(planned("ab", "c"), Heats(a=0.9, b=0.3, c=0.7))

    assert kept_down_to(frontier, 0.4) == [(2, "a"), (3, "c")]
    size = count_tokens(paragraph("b"))
    at = np.abs(frontier.heats - 0.3 * size / (size + PAGE_MARKS)).argmin()
    tokens = frontier.sizes[at + 1] - frontier.sizes[at]
    assert tokens == pytest.approx(size, rel=0.1)
    worth = frontier.losses[at] - frontier.losses[at + 1]
    assert worth == pytest.approx(frontier.heats[at] * tokens / HEAT_TOKENS, rel=0.1)


def test_an_entrys_tokens_are_shared_by_the_pages_that_are_hotter_than_the_whole():
    heat, tokens = np.array([0.0, 0.4]), np.array([50.0, 50.0])
    of, heats, sizes = np.array([0, 0, 0, 1]), np.array([0.9, 0.6, 0.1, 0.2]), np.full(4, 100.0)

    shared = shared_heat(heat, tokens, of, heats, sizes)

    assert shared == pytest.approx([(90 + 60) / (50 + 200), 0.4])


def test_a_page_that_repeats_a_newer_one_is_worth_nothing():
    frontier = frontier_of(planned("ab", "ac"), Heats(a=0.9, b=0.5, c=0.5))

    assert kept_down_to(frontier, 0.2) == [(2, "b"), (3, "a"), (3, "c")]


def test_what_stays_before_the_cut_is_neither_touched_nor_repeated():
    frontier = frontier_of(planned("ab", "ac"), Heats(a=0.9, b=0.5, c=0.5), cut=3)

    assert kept_down_to(frontier, 0.2) == [(3, "c")]


def test_an_edit_keeps_the_cache_up_to_the_last_entry_before_it():
    prompt, model = planned("ab", "c").prompt, model_named("claude-sonnet-4-6")
    held, entries = 1_000 + prompt.sizes[-1], [(2, 3), (10, 44)]
    cache = PromptCache(model, Caching(300, marked=True), held, 1_000, entries)

    assert cache.rewrite_price == pytest.approx(1.25 - 0.1)
    read = [cache.read_before(prompt, edited) - 1_000 for edited in (2, 3, 10, 12)]
    assert read == [0, prompt.sizes[2], prompt.sizes[2], prompt.sizes[11]]


def test_steady_fast_growth_is_not_taken_for_a_burst():
    rig = Rig("messages", budget=20_000)
    agent = rig.agent().say("Go.")
    for number in range(45):
        call = Call("Read", {"file_path": f"{number}.py"})
        rig.ask(agent, Reply(calls=[call]))
        agent.give(call, file_text(number, 2_000))

    later = rig.charges[25:]
    assert sum(c.cost for c in later) < 0.75 * sum(c.cost_without for c in later)


def test_a_rewrite_whose_size_was_misjudged_still_uses_the_room(monkeypatch):
    monkeypatch.setattr(frontier, "CALL_TOKENS", -60)
    rig = Rig("messages", budget=12_000)
    agent = rig.agent().say("Go.")
    for number in range(90):
        call = Call("fetch", {"url": f"https://example.org/{number}/" + "page/" * 40})
        rig.ask(agent, Reply(calls=[call]))
        agent.give(call, file_text(number, 250))

    sizes = [prompt.tokens for prompt in rig.model.prompts[40:]]
    assert min(sizes) > 12_000 / 3 and max(sizes) <= 12_000
