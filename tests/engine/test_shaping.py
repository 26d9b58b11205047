"""Pointers, prefetch, thinking, supplied reads, and what is sent when planning fails."""

import numpy as np
import pytest

from hotset.base.arrays import marked
from hotset.core.prompt.decisions import Alert
from tests.engine.rig import BINDING_MODEL, RECALL, Oldest, Rig, read
from tests.providers import APIS, Call, Reply, file_text
from tests.providers.prompt import REF

BUDGET = 8_000
POINTER = "[same as lines"
every_api = pytest.mark.parametrize("api", APIS)


class OldestPages:
    """Like `Oldest` inside results, except for a file that the user has just named."""

    also = ("prefetch",)

    def weigh(self, table):
        pieces, files = table.pieces, table.files
        spoken = np.isin(
            files.base, files.mentioned[pieces.step[files.mentioned_by] == table.now - 1]
        )
        heat = 0.4 ** (table.now - pieces.step) + 0.5 * marked(files.piece[spoken], pieces.count)
        return heat[table.pages.piece]


def begin(api="messages", model=None, **options):
    rig = Rig(api, budget=BUDGET, **options)
    return rig, rig.agent(model=model).say("Fix the failing test.")


def step(rig, agent, name, output, thinking=None, **arguments):
    call = Call(name, arguments)
    rig.ask(agent, Reply(thinking=thinking, calls=[call]))
    agent.give(call, output)
    return call


def fill(rig, agent, files, thinking=None):
    for _ in range(files):
        path = f"{len(agent.history)}.py"
        step(rig, agent, "Read", file_text(path, 1_500), thinking, file_path=path)


@every_api
def test_repeated_output_becomes_a_pointer_and_recalls_whole(api):
    rig, agent = begin(api)
    log = file_text("log", 1_000)
    first = step(rig, agent, "Bash", log + "\n1 failed", command="make")
    second = step(rig, agent, "Bash", log + "\n2 failed", command="make")
    rig.ask(agent)
    shown = rig.seen.results[second.id]

    assert rig.seen.results[first.id] == log + "\n1 failed"
    assert POINTER in shown and shown.endswith("2 failed") and len(shown) < 300
    assert rig.exchange.recall({"ref": REF.search(shown)[0]}).text == log + "\n2 failed"


@every_api
@pytest.mark.parametrize("policy", [None, Oldest()], ids=["default", "oldest"])
def test_pointer_never_outlives_its_copy(api, policy):
    rig, agent = begin(api, policy=policy)
    log = file_text("log", 1_500)
    step(rig, agent, "Bash", log + "\n1 failed", command="make")
    fill(rig, agent, 2)
    step(rig, agent, "Bash", log + "\n2 failed", command="make")
    fill(rig, agent, 9)

    states = {(POINTER in p.text, log + "\n1 failed" in p.text) for p in rig.model.prompts[1:]}
    assert (True, False) not in states and {(True, True), (False, False)} <= states


@every_api
def test_evicted_file_is_appended_when_the_user_turns_to_it(api):
    rig, agent = begin(api, policy=OldestPages())
    text = read(agent, "billing", 1_000)
    for n in range(6):
        read(agent, n, 1_500)
    rig.ask(agent, Reply("Done."))
    listing = Call("Bash", {"command": "ls"})
    rig.ask(agent.say("Now change src/billing.py."), Reply(calls=[listing]))
    before = rig.seen

    rig.ask(agent.give(listing, "src"))
    quoted = rig.seen.parts[-1]

    assert rig.seen.extends(before) and rig.seen.tokens <= BUDGET
    assert quoted.kind == "result" and quoted.text.startswith("src\n\n<hotset-quote")
    line = text.splitlines()[0].split("\t")[1]
    assert line in quoted.text and line not in before.text
    assert rig.exchange.recall({"ref": REF.search(quoted.text)[0]}).text == text


@pytest.mark.parametrize("keep", [False, True])
def test_keep_thinking_puts_bound_thinking_before_the_budget(keep):
    rig, agent = begin(model=BINDING_MODEL, keep_thinking=keep)
    fill(rig, agent, 7, thinking="Hmm.")
    rig.ask(agent)

    assert not rig.refusals
    assert (len(rig.seen.of("thinking")) == 7) is keep
    assert (rig.seen.tokens > BUDGET) is keep and (Alert.OVER_BUDGET in rig.record.warnings) is keep


def test_keep_thinking_still_evicts_results_where_thinking_is_not_bound():
    rig, agent = begin(keep_thinking=True)
    for n in range(7):
        call = Call("Write", {"file_path": f"{n}.py", "content": file_text(f"new {n}", 300)})
        rig.ask(agent, Reply(thinking="Hmm. " * 50, calls=[call]))
        agent.give(call, file_text(n, 1_500))
    rig.ask(agent)

    assert len(rig.seen.of("thinking")) == 7 and rig.seen.tokens <= BUDGET


@every_api
def test_when_planning_fails_the_last_prefix_goes_out_with_the_new_tail(api, faults):
    policy = Oldest()
    rig, agent = begin(api, policy=policy)
    fill(rig, agent, 7)
    before, policy.rank = rig.seen, lambda entries, step: int("words of the user's"[::-1])

    text = read(agent, "large", 5_000)
    rig.ask(agent, Reply("Done."))
    failed, log = rig.seen, faults.text
    faults.clear()
    del policy.rank
    rig.ask(agent.say("Go on."))

    assert before.refs and failed.extends(before) and text in failed.text
    assert "Planning failed" in log and "words of the user's"[::-1] not in log
    assert rig.seen.tokens <= BUDGET


@every_api
def test_answer_that_followed_a_recall_stays_as_dialogue(api):
    rig, agent = begin(api)
    answer = "The cause is the retry loop. " * 20
    rig.ask(agent, Reply(calls=[Call(RECALL, {"grep": "test"})]), Reply(answer))
    agent.say("Go on.")
    fill(rig, agent, 3)
    step(rig, agent, "Read", file_text("large", 6_000), file_path="large.py")
    rig.ask(agent)

    assert rig.seen.texts("assistant") == [answer]


@every_api
def test_unchanged_notice_gets_the_text_when_the_same_request_evicts_the_read(api):
    rig, agent = begin(api, policy=Oldest())
    text = file_text("a", 1_500)
    step(rig, agent, "Read", text, file_path="a.py")
    fill(rig, agent, 3)
    calls = [Call("Read", {"file_path": "a.py"}), Call("Read", {"file_path": "b.py"})]
    rig.ask(agent, Reply(calls=calls))
    assert text in rig.seen.text

    agent.give(calls[0], "File unchanged since last read.").give(calls[1], file_text("b", 3_000))
    rig.ask(agent)

    assert rig.seen.results[calls[0].id] == text and rig.seen.tokens <= BUDGET


@every_api
def test_retry_that_makes_room_for_a_recall_leaves_the_first_branch_alone(api):
    rig, agent = begin(api, BINDING_MODEL if api == "messages" else None)
    fill(rig, agent, 4, thinking="Hmm.")
    retry = agent.fork()
    rig.ask(agent, Reply("Done.", "Hmm."))
    before, ref = rig.seen, rig.exchange.views[1].step.results[0].ref

    rig.ask(retry, Reply(calls=[Call(RECALL, {"ref": ref})]), Reply("Recalled."))
    assert not rig.seen.extends(before)
    rig.ask(agent.say("Go on."))

    assert rig.seen.extends(before) and not rig.refusals


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_result_that_the_models_program_reads_is_never_paged(api):
    rig, agent = begin(api)
    call, rows = Call("Bash", {"command": "dump"}), file_text("rows", 9_000)
    caller = {"type": "code_execution_20260120" if api == "messages" else "program"}
    agent.client.echo(agent.history, [agent.client.spell(call)[0] | {"caller": caller}])
    rig.ask(agent.give(call, rows))

    assert rig.seen.results[call.id] == rows


def test_system_message_keeps_a_valid_place_when_a_reply_of_thinking_alone_leaves():
    rig, agent = begin(model=BINDING_MODEL, policy=Oldest())
    fill(rig, agent, 2, thinking="Hmm.")
    agent.history.append({"role": "system", "content": [{"type": "text", "text": "Be brief."}]})
    rig.ask(agent, Reply(thinking="Only a thought."))
    fill(rig, agent.say("Go on."), 6, thinking="Hmm.")

    assert "Only a thought." not in rig.seen.text and "Be brief." in rig.seen.texts("system")
    assert not rig.refusals


def test_nothing_is_appended_to_a_paused_reply():
    rig, agent = begin(policy=OldestPages())
    agent.tools.append({"type": "web_search_20260101", "name": "web_search"})
    for n in range(7):
        read(agent, n, 1_500 if n else 300)
    search = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {}}
    rig.ask(agent, Reply("I will check src/0.py online.", blocks=[search]))

    rig.ask(agent)

    assert rig.seen.body["messages"][-1]["role"] == "assistant"


@every_api
def test_call_longer_than_the_budget_leaves_at_the_next_step(api):
    rig, agent = begin(api)
    step(rig, agent, "Write", "Written.", file_path="a.py", content=file_text("a", 9_000))
    call = step(rig, agent, "Read", text := file_text("b", 1_000), file_path="b.py")
    assert Alert.OVER_BUDGET in rig.record.warnings

    rig.ask(agent)

    assert rig.seen.tokens <= BUDGET and rig.seen.results[call.id] == text


def test_queued_message_stays_without_the_output_that_follows_it():
    rig, agent = begin()
    words = "<system-reminder>The user sent a new message: stop.</system-reminder>"
    log = f"{file_text('a', 5_000)}\n{words}\n{file_text('b', 9_000)}"
    rig.ask(agent.recite(Call("Bash", {"command": "make"}), log))

    assert words in rig.seen.text and rig.seen.tokens <= BUDGET


@pytest.mark.parametrize("failed", [False, True])
def test_recalled_read_tells_of_a_later_edit_only_if_that_was_made(failed):
    rig, agent = begin()
    read(agent, "tax", 500)
    edit = Call("Edit", {"file_path": "src/tax.py", "old_string": "a", "new_string": "b"})
    rig.ask(agent, Reply(calls=[edit]))
    rig.ask(agent.give(edit, "No match." if failed else "Done.", error=failed))

    recalled = rig.exchange.recall({"ref": rig.exchange.views[1].step.results[0].ref}).text

    assert ("edited later, at step 2" in recalled) is not failed


@pytest.mark.parametrize("heat", [np.inf, -np.inf, np.nan])
def test_policy_with_heats_out_of_range_leaves_records_that_can_be_read(heat):
    class Wild:
        def rank(self, entries, now):
            return [heat] * len(entries)

    rig, agent = begin(policy=Wild())
    fill(rig, agent, 7)
    rig.ask(agent)

    assert rig.seen.tokens <= BUDGET < rig.record.original
    assert rig.store.record(rig.record.key).threshold == rig.record.threshold
