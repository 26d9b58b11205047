"""With no budget, hotset acts only where that pays or the window demands it."""

import pytest

from hotset.session import Caller
from tests.engine.rig import BINDING_MODEL, Rig
from tests.providers import Call, Reply, file_text

CLAUDE_CODE = {"x-claude-code-session-id": "one"}


def work(rig, agent, steps, tokens, thinking=None):
    for _ in range(steps):
        name = f"{len(agent.history)}.log"
        call = Call("Bash", {"command": f"./job {name}"})
        rig.ask(agent, Reply(thinking=thinking, calls=[call]))
        agent.give(call, file_text(name, tokens))


def run_jobs(rig, agent, jobs, thinking=None):
    """Their logs say next to nothing, so they are cold at once."""
    for job in range(jobs):
        call = Call("Bash", {"command": f"./job {job}"})
        rig.ask(agent, Reply(thinking=thinking, calls=[call]))
        agent.give(call, "".join(f"part {n} of job {job} is done\n" for n in range(300)))


def test_a_short_conversation_goes_out_as_it_came():
    rig = Rig("messages")
    work(rig, rig.agent().say("Go."), 12, 4_000)

    assert not rig.seen.refs and rig.record.automatic


def test_a_conversation_that_ends_at_any_step_has_lost_little_and_a_long_one_has_gained():
    rig = Rig("messages")
    run_jobs(rig, rig.agent().say("Go."), 70)

    spent = without = 0
    for charge in rig.charges:
        spent, without = spent + charge.cost, without + charge.cost_without
        assert spent <= without * 1.05
    assert spent < without * 0.9
    assert 1 <= sum(charge.rewrites for charge in rig.charges) <= 10


def test_bound_thinking_stays_until_its_turn_has_ended():
    rig = Rig("messages")
    agent = rig.agent(model=BINDING_MODEL).say("Go.")
    run_jobs(rig, agent, 50, thinking="Hmm.")
    rig.ask(agent, Reply("Done."))
    assert len(rig.seen.of("thinking")) == 50 and not rig.seen.refs
    before = rig.seen.tokens

    rig.model.now += 400
    rig.ask(agent.say("Go on."))

    assert rig.seen.tokens < before / 2 and not rig.seen.dropped


@pytest.mark.parametrize(
    ("model", "headers", "extra", "least", "most"),
    [
        ("claude-haiku-4-5", {}, {"max_tokens": 64_000}, 130_000, 136_000),
        ("claude-sonnet-4-6", CLAUDE_CODE, {}, 145_000, 160_000),
        ("claude-sonnet-4-6", CLAUDE_CODE | {"anthropic-beta": "context-1m"}, {}, 8e5, 1e6),
        (BINDING_MODEL, CLAUDE_CODE, {}, 340_000, 360_000),
    ],
)
def test_the_limit_leaves_room_for_the_reply_and_is_under_the_clients_compaction(
    model, headers, extra, least, most
):
    rig = Rig("messages", Caller.of(headers, {"model": model}))

    rig.begin(rig.agent(model=model, extra=extra).say("Go."))

    assert least <= rig.record.budget <= most


def test_a_cache_that_was_read_after_its_lifetime_is_not_taken_for_cold_again():
    rig = Rig("messages")
    agent = rig.agent().say("Go.")
    work(rig, agent, 7, 3_000)
    provider_now, colds = rig.model.now, []
    rig.manager.clock = lambda: provider_now + 400 * len(colds)

    for _ in range(3):
        colds.append(None)
        work(rig, agent, 1, 100)
        colds[-1] = rig.record.cold

    assert colds == [True, False, False]


@pytest.mark.parametrize(
    ("command", "output", "sent"),
    [
        (
            "npm test",
            "\x1b[32mok\x1b[0m one\n\x1b[31mnot ok\x1b[0m\x1b[K two",
            "ok one\nnot ok two",
        ),
        ("pip install x", "10% of the way\r50% of the way\rall done\nok", "all done\nok"),
        (
            "./wait",
            "still waiting here\n" * 9 + "up",
            "still waiting here\n[the line above 8 more times]\nup",
        ),
        (
            "cat a.py",
            "Chunk ID: 8ce099\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n"
            + "pad\r\n" * 50,
            "Process exited with code 0\n" + "pad\r\n" * 50,
        ),
    ],
)
def test_noise_goes_before_an_output_is_first_sent_and_a_file_stays_exact(command, output, sent):
    rig, call = Rig("chat"), Call("Bash", {"command": command})

    rig.ask(rig.agent().say("Go.").recite(call, output))

    assert rig.seen.results[call.id] == sent
    ref = rig.exchange.views[1].step.results[0].ref
    assert rig.exchange.recall({"ref": ref}).text == output
