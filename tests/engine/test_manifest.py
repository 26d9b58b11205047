"""What stands in for rounds that have folded, and where a rewrite starts."""

import json
from itertools import pairwise

import numpy as np

from hotset import Window, policies
from hotset.core import stubs
from hotset.core.heat import Heats
from hotset.core.sheet import Argument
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
