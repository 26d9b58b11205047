"""A body is either refused with BadRequest or carried through a whole turn."""

import json
import random
from collections import Counter

import pytest

from hotset import wire
from hotset.errors import BadRequest
from hotset.session import Caller, Exchange
from hotset.session.events import Reply as Whole
from hotset.session.events import Send
from tests.engine.mutation import corrupted, mutated
from tests.engine.rig import BINDING_MODEL, RECALL, Rig, read, seeds
from tests.engine.walk import IMAGES
from tests.providers import APIS, Call, Reply
from tests.providers.server import encode

BODIES = 60
EXTRAS = {
    "messages": {
        "thinking": {"type": "adaptive"},
        "tool_choice": {"type": "auto"},
        "cache_control": {"type": "ephemeral"},
    },
    "chat": {"tool_choice": "auto", "stream": True, "stream_options": {}, "n": 1},
    "responses": {"previous_response_id": None, "prompt_cache_options": {"ttl": "12h"}},
}
CODEX_TOOLS = {
    "type": "additional_tools",
    "role": "developer",
    "tools": [{"type": "namespace", "name": "functions", "tools": []}],
}


def specimen(api):
    """A rig that has served a conversation, that conversation's next body, and a reply to it."""
    rig = Rig(api, Caller(sets_headers=True), budget=900)
    agent = rig.agent(model=BINDING_MODEL if api == "messages" else None, tools={"Read": []})
    calls = [Call("Read", {"file_path": "a.py", "offset": 3}), Call("Bash", {"command": "ls"})]
    rig.ask(agent.say("Hi."), Reply("Looking.", "Hmm.", calls))
    agent.give(calls[0], "No such file.", error=True)
    agent.give(calls[1], [IMAGES[api]] if api in IMAGES else [{"type": "text", "text": "a.py"}])
    read(agent, "b", 300)
    agent.say("Go on.")
    rig.model.queued = [Reply("So.", "Hmm.", [Call(RECALL, {"grep": "a"})])]
    reply = rig.model(json.loads(rig.begin(agent).body()), rig.exchange.betas)
    body = agent.body() | EXTRAS[api]
    if api == "responses":
        body = body | {"input": [CODEX_TOOLS, *body["input"]], "tools": []}
    return rig, body, reply


def carried(rig, payload, reply):
    try:
        request = rig.manager.reader.read(payload, rig.format)
        if rig.format.out_of_reach(request):
            return "passed"
        exchange = Exchange(rig.manager, request, Caller.of({}, request.options)).plan()
        json.loads(exchange.body())
    except BadRequest:
        return "refused"
    assert isinstance(exchange.next_io(), Send)
    exchange.receive(Whole(reply))
    if isinstance(event := exchange.next_io(), Send):
        json.loads(event.body)
    else:
        assert exchange.settlement, "a well-formed reply could not be taken"
    exchange.close()
    return "sent"
    return True


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("api", APIS)
def test_damaged_body_is_refused_or_served_and_never_a_fault(api, seed):
    (rig, body, reply), chance, outcomes = specimen(api), random.Random(seed), Counter()
    for _ in range(BODIES):
        damaged = mutated(body, chance)
        assert wire.detect(damaged).name in APIS
        outcomes[carried(rig, encode(damaged), reply)] += 1
        outcomes[carried(rig, corrupted(encode(body), chance), reply)] += 1

    assert outcomes["refused"] and outcomes["sent"]


@pytest.mark.parametrize("kind", ["disabled", "between_tools"])
def test_drop_block_goes_only_with_thinking_that_takes_it(kind):
    rig = Rig("messages", Caller(sets_headers=True))
    rig.ask(rig.agent(model=BINDING_MODEL, extra={"thinking": {"type": kind}}).say("Hi."))

    assert rig.seen.body["thinking"] == {"type": kind} and not rig.refusals


def test_output_of_a_hosted_tool_is_part_of_the_reply_and_keeps_its_hidden_round():
    rig = Rig("responses")
    agent = rig.agent().say("What time is it?")
    clock = [{"type": kind, "id": kind} for kind in ("clock_call", "clock_call_output")]
    recall = Reply(thinking="Hmm.", calls=[Call(RECALL, {"grep": "time"})])
    rig.ask(agent, recall, Reply("Noon.", blocks=clock))
    before = rig.seen

    rig.ask(agent.say("Thanks."))

    assert rig.seen.extends(before)


@pytest.mark.parametrize("restarted", [False, True])
def test_tries_that_say_the_same_words_each_keep_their_own_hidden_round(restarted):
    rig = Rig("messages")
    first = rig.agent(model=BINDING_MODEL).say("What time is it?")
    tries, shown = [first, first.fork(), first.fork()], []
    for n, agent in enumerate(tries):
        recalls = [Reply(thinking=f"Try {n}.", calls=[Call(RECALL, {"grep": f"time {n}"})])]
        rig.ask(agent, *recalls[: n < 2], Reply("Noon.", f"So {n}."))
        shown.append(rig.seen)

    for n, (agent, before) in enumerate(zip(tries, shown, strict=True)):
        if restarted:
            rig.restart()
        rig.ask(agent.say(f"Thanks, {n}."))

        assert rig.seen.extends(before) and not rig.refusals
