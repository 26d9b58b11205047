"""Models that bind thinking to its prefix never refuse a request because of hotset."""

from itertools import pairwise, takewhile

from tests.providers import Agent, Call, Reply
from tests.providers.thinking import BETA, UNBOUND
from tests.proxy.scene import BINDING_MODEL, BUDGET, RECALL, Scene, streamed_and_not


@streamed_and_not
def test_no_400_across_rewrites_recalls_a_long_pause_and_a_restart(begin, proxy, wait, stream):
    scene = begin(model=BINDING_MODEL, stream=stream)
    for interruption in (lambda: wait(7_200), proxy.restart if stream else scene.pause):
        gone = scene.evicted()
        assert scene.outputs[gone.id] in scene.recall(ref=scene.ref(gone))
        interruption()
        scene.fill(3)

    assert max(prompt.tokens for prompt in scene.prompts) <= BUDGET


def test_thinking_before_the_first_edit_stays(begin):
    scene = begin(model=BINDING_MODEL)
    for n in range(3):
        scene.step("Bash", {"command": f"echo {n}"}, "ok")
    scene.fill()

    before, after = next(pair for pair in pairwise(scene.prompts) if not pair[1].extends(pair[0]))
    unchanged = {part.digest for part in after.parts}
    head = takewhile(lambda part: part.kind == "thinking" or part.digest in unchanged, before.parts)
    # A round that folds takes its own thinking with it.
    thoughts = [part.text for part in list(head)[:-1] if part.kind == "thinking"]
    assert len(thoughts) >= 3
    assert after.texts("thinking")[: len(thoughts)] == thoughts


def test_thinking_produced_after_a_rewrite_stays(begin):
    scene = begin(model=BINDING_MODEL)
    scene.evicted()
    scene.step("Bash", {"command": "true"}, "ok")
    thought = f"Thought {len(scene.prompts) - 1}."
    scene.pause()

    assert thought in scene.seen.texts("thinking")


@streamed_and_not
def test_thinking_on_both_sides_of_a_hidden_round_stays_valid(begin, stream):
    scene = begin(model=BINDING_MODEL, stream=stream)
    scene.read()
    scene.recall(grep="retries=1")
    mixed = [Call(RECALL, {"grep": "limit=2"}), Call("Bash", {"command": "ls"})]
    scene.ask(Reply(thinking="Both.", calls=mixed))
    scene.give(mixed[1], "a.py")
    scene.pause()
    scene.pause()

    thoughts = ["Thought 0.", "I need that.", "Good.", "Both.", "Time to report."]
    assert scene.seen.texts("thinking") == thoughts


def test_conversation_begun_without_hotset_can_be_joined(provider, proxy):
    scene = Scene(provider, Agent(provider.url, "messages", model=BINDING_MODEL).say("Join in."))
    scene.fill(3)
    scene.agent.url = proxy.url
    scene.fill()

    assert scene.seen.tokens <= BUDGET


@streamed_and_not
def test_unknown_model_that_binds_is_retried_without_the_spoiled_thinking(begin, provider, stream):
    scene = begin(model=f"binding-model-{stream}", stream=stream)
    scene.fill(16)

    assert scene.seen.tokens <= BUDGET
    assert all(UNBOUND in message for message in provider.rejected)
    provider.rejected.clear()


def test_client_with_thinking_off_is_not_sent_drop_block(begin):
    scene = begin(model=BINDING_MODEL, extra={"thinking": {"type": "disabled"}})
    scene.fill()

    assert scene.seen.body["thinking"] == {"type": "disabled"}


def test_clients_own_thinking_settings_and_betas_are_kept(begin):
    thinking = {"type": "enabled", "budget_tokens": 2_048}
    betas = ["oauth-2025-04-20", BETA]
    headers = {"anthropic-beta": ",".join(betas)}
    scene = begin(model=BINDING_MODEL, extra={"thinking": thinking}, headers=headers)
    scene.fill()

    assert scene.seen.body["thinking"].items() >= thinking.items()
    assert sorted(scene.seen.headers["anthropic-beta"].split(",")) == betas


def test_system_messages_keep_a_valid_place_through_recalls_and_folding(begin):
    scene = begin(model=BINDING_MODEL)
    notes = [f"{n} minutes have passed." for n in range(10)]
    for note in notes:
        scene.step("Edit", {"file_path": "a.py", "new": note * 250}, "Saved.")
        scene.agent.history.append({"role": "system", "content": [{"type": "text", "text": note}]})
    scene.recall(grep="3 minutes")
    scene.pause()

    assert scene.seen.texts("system")[1:] == notes
    assert scene.seen.tokens <= BUDGET
