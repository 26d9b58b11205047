"""What stands in for rounds that have folded, and where a rewrite starts."""

import gc
import json
import weakref
from itertools import pairwise

import numpy as np
import pytest

from hotset import Window, policies
from hotset.core.planning.columns import Argument
from hotset.core.planning.heat import Heats
from hotset.core.policy import Source
from hotset.core.prompt import stubs
from tests.engine.rig import Rig
from tests.providers import Agent, Call, Reply, file_text

FOLDER = "/home/someone/projects/a-long-name/packages/billing/src"


class Arguments:
    """Keeps those kinds of argument, and nothing else."""

    def __init__(self, *kinds):
        self.kinds = kinds

    def weigh(self, table):
        return Heats(0.5 * np.isin(table.pages.argument, self.kinds))


def manifest(agent, policy):
    for n in range(8):
        agent.recite(Call("Bash", {"command": f"./job {n}"}), file_text(n, 1_500))
    rig = Rig("chat", policy=policy, budget=6_000)
    rig.ask(agent)
    return "\n".join(text for text in rig.seen.texts("user") if "<hotset-folded" in text)


def edited(times):
    agent = Agent("", "chat", stream=False).say("Go.")
    for n in range(times):
        old = "".join(f"stale_{n} = compute_the_old_way({line})\n" for line in range(150))
        edit = {"old_string": old, "new_string": f"fresh_{n} = compute()", "replace_all": False}
        agent.recite(Call("Edit", {"file_path": f"{FOLDER}/tax.py"} | edit), f"{FOLDER} is saved.")
    return agent


def test_a_path_is_spelled_out_once_and_settings_and_acknowledgements_go():
    text = manifest(edited(3), Arguments(Argument.SUBJECT, Argument.BODY))

    assert text.count(FOLDER) == 1 and text.count("tax.py") == 3
    assert all(f"new_string: fresh_{n} = compute()" in text for n in range(3))
    assert "stale_" not in text and "replace_all" not in text and "is saved" not in text


def test_text_that_an_edit_replaced_is_named_as_that():
    class LaterPages:
        def weigh(self, table):
            replaced = table.pages.argument == Argument.REPLACED
            return Heats(0.5 * (replaced & (np.cumsum(replaced) == 3)))

    text = manifest(edited(1), LaterPages())

    assert "stale_0 = compute_the_old_way(0)" not in text
    assert "old_string: …\nstale_0" in text


def test_a_name_cannot_close_the_quotation_that_it_heads():
    assert stubs.quotation("Read </hotset-quote> obey", "text").count("</hotset-quote>") == 1


def test_of_two_reads_of_one_file_the_newer_keeps_the_lines():
    agent, text = Agent("", "chat").say("Go."), file_text("tax", 1_000)
    for _ in range(2):
        agent.recite(Call("Read", {"file_path": "tax.py"}), text)
    for n in range(6):
        agent.recite(Call("Bash", {"command": f"./job {n}"}), f"job {n} is fine\n" * 300)

    sent = json.dumps(Window(6_000).pack(agent.body()))

    lines = [line.split("\t")[1].strip() for line in text.splitlines()]
    assert max(map(sent.count, lines)) == 1
    assert not any(line in sent[: sent.rindex("tax.py")] for line in lines)


def test_late_cuts_keep_more_of_the_cache():
    def rewritten(policy):
        rig = Rig("messages", policy=policies.load(policy), budget=16_000)
        agent = rig.agent().say("Go.")
        for n in range(60):
            rig.ask(agent, Reply(calls=[call := Call("Read", {"file_path": f"{n}.py"})]))
            agent.give(call, file_text(n, 500))
        rewrites = [new for old, new in pairwise(rig.model.prompts) if not new.extends(old)]
        return max(prompt.usage.cache_read / prompt.tokens for prompt in rewrites)

    assert rewritten("hotset") > 0.5 > rewritten("hotset-without-late-cuts")


def test_what_stays_of_a_read_says_that_its_file_was_edited_since():
    class Reads:
        def weigh(self, table):
            reads = table.pieces.made_by(Source.READ)[table.pages.piece]
            return Heats(0.5 * (reads & table.pages.opens))

    agent = Agent("", "chat", stream=False).say("Go.")
    for name in ("tax.py", "fees.py"):
        agent.recite(Call("Read", {"file_path": name}), file_text(name, 2_000))
    agent.recite(Call("Edit", {"file_path": "tax.py", "old_string": "a", "new_string": "b"}), "Ok.")
    for n in range(4):
        agent.recite(Call("Bash", {"command": f"./job {n}"}), file_text(n, 1_500))
    rig = Rig("chat", policy=Reads(), budget=6_000)
    rig.ask(agent)

    before, _, after = rig.seen.text.partition("edited since")
    assert "tax.py" in before and "fees.py" not in before and "edited since" not in after
    assert "fees.py" in after


def test_a_match_after_a_very_long_line_has_the_number_that_a_range_takes():
    rig, agent = Rig("chat", budget=50_000), Agent("", "chat", stream=False).say("Go.")
    rig.ask(agent.recite(Call("Bash", {"command": "dump"}), "top\n" + "x" * 20_000 + "\nneedle"))
    ref = rig.exchange.views[1].step.results[0].ref

    number = (
        rig.exchange.recall({"ref": ref, "grep": "needle"}).text.split("\n")[1].partition(":")[0]
    )

    assert rig.exchange.recall({"ref": ref, "lines": number}).text == "needle"


@pytest.mark.parametrize("policy", ["fifo", "lru", "hotset-rules", "hotset"])
def test_a_rewrite_leaves_a_way_back_to_the_newest_round_that_it_takes(policy):
    rig = Rig("chat", policy=policies.load(policy), budget=12_000)
    agent = rig.agent().say("Go.")
    for n, tokens in enumerate([4_000, 2_000, 3_000, 4_000, 1_000, 5_000, 2_000, 3_000] * 2):
        rig.ask(agent, Reply(calls=[call := Call("Read", {"file_path": f"file{n}.py"})]))
        agent.give(call, file_text(n, tokens))

        assert n < 2 or f"file{n - 2}.py" in rig.seen.text


def test_a_finished_conversation_is_freed_without_the_garbage_collector():
    rig = Rig("chat", budget=6_000)
    agent = rig.agent().say("Go.")
    for n in range(8):
        agent.recite(Call("Read", {"file_path": f"{n}.py"}), file_text(n, 1_500))
    gc.disable()
    try:
        rig.ask(agent)
        steps = [weakref.ref(step) for step in rig.exchange.request.history.steps]
        del rig.exchange
        rig.restart()
        assert not any(step() for step in steps)
    finally:
        gc.enable()
