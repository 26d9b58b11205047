"""Histories that a coding agent seldom makes, and choices that a policy seldom does."""

from types import SimpleNamespace

import numpy as np
import pytest

from hotset import Window
from hotset.base.text import split_lines
from hotset.core.conversation.tools import argument_spans, arguments_text
from hotset.session import Caller
from hotset.session.warming import Warming
from tests.engine.rig import Rig, read
from tests.providers import Agent, Call, Reply, file_text

BUDGET = 8_000


class PagesWith:
    """Keeps the pages that hold one of those texts, and nothing else."""

    also = ("prefetch",)

    def __init__(self, *texts):
        self.texts = texts

    def weigh(self, table):
        rows, heats = table.rows, np.zeros(table.pages.count)
        for page, piece, start in zip(rows.page, rows.piece, rows.start, strict=True):
            line = "".join(table.pieces.all[piece].rows[start : start + 1])
            heats[page] = max(heats[page], 0.5 * any(text in line for text in self.texts))
        return heats


def begun(api="messages"):
    return Agent("", api, stream=False).say("Go.")


def looked():
    """A turn's first call stays in place, so this one lets the next leave."""
    return begun().recite(Call("Bash", {"command": "ls"}), "tax.py")


def after_much_work(agent, policy):
    """So many rounds later that the early ones are not listed."""
    for n in range(100):
        agent.recite(Call("Bash", {"command": f"./job {n}"}), file_text(n, 100))
    rig = Rig("messages", policy=policy, budget=BUDGET)
    rig.ask(agent)
    return rig


def failed_edit():
    agent = looked()
    new = "".join(f"rate_{n} = never_written({n})\n" for n in range(20))
    call = Call("Edit", {"file_path": "tax.py", "old": "x" * 4_000, "new": new})
    agent.client.echo(agent.history, agent.client.spell(call))
    return agent.give(call, "String to replace not found.", error=True)


def test_a_line_of_a_file_is_not_taken_for_an_argument():
    content = file_text("job", 1_500) + "\npath: /etc/elsewhere\nretries: 3"
    agent = looked().recite(Call("write", {"path": "job.yaml", "content": content}), "Saved.")

    text = after_much_work(agent, PagesWith("retries: 3")).seen.text

    assert "[2] Wrote job.yaml → done" in text and "\npath: /etc/elsewhere\n" in text


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, [("", (0, 0))]),
        ("a: 1\nb: 2", [("", (0, 2))]),
        ({"new": "1", "old": "x\nnew: y"}, [("new", (0, 1)), ("old", (1, 4))]),
        ({"a:b": {"c": None}, "d": []}, [("a:b", (0, 1)), ("d", (1, 2))]),
        ({"e": [{"k": "1"}, {"k": ""}]}, [("e", (0, 1)), ("k", (1, 2)), ("k", (2, 3))]),
        ({"a": "\r\n\ud800" + "x" * 9_000, "b": 1.5}, [("a", (0, 4)), ("b", (4, 5))]),
    ],
)
def test_arguments_are_found_by_their_place(arguments, expected):
    assert argument_spans(arguments, split_lines(arguments_text(arguments))) == expected


def test_a_failed_edit_is_not_listed_as_if_it_had_been_made():
    text = after_much_work(failed_edit(), PagesWith("never_written")).seen.text

    entry = text.partition("[2] Tried to change tax.py → failed")[2]
    assert "\ntext that was not written:\nrate_0 = never_written(0)" in entry
    assert "never_written(19)\noutput:\nString to replace not found." in entry


@pytest.mark.parametrize("failed", [False, True])
def test_only_an_edit_that_was_made_is_prefetched(failed):
    agent, policy = failed_edit(), PagesWith()
    agent.history[-1]["content"][0]["is_error"] = failed
    agent.history[-1]["content"][0]["content"] = "Done."
    rig = after_much_work(agent, policy)

    policy.texts = ["never_written"]
    rig.ask(
        agent.say("Now look at tax.py."), Reply(calls=[call := Call("Bash", {"command": "ls"})])
    )
    rig.ask(agent.give(call, "tax.py"))

    assert ("never_written" in rig.seen.text) is not failed


def test_a_hunk_stands_under_the_name_of_its_own_file():
    hunks = {name: "".join(f"+{name}_{n} = compute({n})\n" for n in range(150)) for name in "ab"}
    patch = "".join(f"*** Update File: {name}.py\n{hunk}" for name, hunk in hunks.items())
    agent = looked().recite(Call("apply_patch", {"input": patch}), "Done.")

    text = after_much_work(agent, PagesWith("File: a.py", "+b_70 ")).seen.text

    assert text[: text.index("+b_70 ")].rpartition("*** Update File: ")[2].startswith("b.py")


def test_a_call_names_its_file_though_only_its_command_was_kept():
    call = Call("str_replace_editor", {"command": "view", "path": "/work/src/tax.py"})
    agent = looked().recite(call, "kept_line = 1\n" + file_text("tax", 1_500))

    text = after_much_work(agent, PagesWith("command: view", "kept_line")).seen.text

    assert "[2] Read /work/src/tax.py (" in text


def test_a_round_too_wide_for_the_budget_leaves_as_soon_as_it_can():
    window, agent = Window(BUDGET), begun()
    calls = [Call("Read", {"file_path": f"{n}"}) for n in range(60)]
    agent.client.echo(agent.history, [item for call in calls for item in agent.client.spell(call)])
    for n, call in enumerate(calls):
        agent.give(call, file_text(n, 130))
    window.pack(agent.body())
    assert window.report.warnings

    read(agent, "next", 50)
    window.pack(agent.body())

    assert window.report.tokens <= BUDGET and not window.report.warnings


def test_the_budget_holds_again_once_pins_are_lifted():
    rig = Rig("messages", Caller("mine"), budget=BUDGET)
    agent, refs = begun(), []
    for n in range(5):
        read(agent, n, 2_500)
        rig.ask(agent)
        refs.append(rig.exchange.views[-1].step.results[0].ref)
        rig.store.steer("mine", refs[-1], "pin")
    rig.ask(agent.say("Go on."))
    assert rig.seen.tokens > BUDGET

    for ref in refs:
        rig.store.steer("mine", ref, None)
    rig.ask(agent.say("Go on."))

    assert rig.seen.tokens <= BUDGET


@pytest.mark.parametrize("stored", [True, False])
def test_warming_retires_only_dialogue_that_memory_has(stored):
    rig, agent = Rig("messages", budget=BUDGET), begun()
    rig.manager.remembering = SimpleNamespace(
        policy=SimpleNamespace(results_after=2),
        hear=lambda *_: stored,
        reserve=lambda *_: 0,
        notes=lambda *_: "",
        after=lambda *_: None,
    )
    rig.ask(agent)
    while rig.seen.tokens < BUDGET * 0.87:
        rig.ask(agent.say(file_text(len(agent.history), 200)))

    assert bool(Warming.after(rig.exchange)) is stored
