"""Recorded conversations, replayed through the proxy in OpenAI's two formats.

A sample is played by default. RECORDED_EVERY=1 plays all 67.
"""

import json
import lzma
import os
import re
from collections import Counter
from itertools import islice

import pytest

from tests.providers import Agent, Call, Provider, Proxy, Reply, count_tokens, file_text
from tests.providers.process import STACK_FRAME
from tests.providers.prompt import REF

EVERY = int(os.environ.get("RECORDED_EVERY", "23"))
BUDGET = 100_000
SYSTEM = file_text("system", 20_000)
RECALL_EVERY = 10
OVER_BUDGET_SHARE = 0.005


def recordings(folder):
    with lzma.open(folder / "conversations.jsonl.xz") as lines:
        yield from map(json.loads, islice(lines, 0, None, EVERY))


class Replay:
    def __init__(self, provider, proxy, api, recording, tally):
        self.provider, self.proxy, self.tally = provider, proxy, tally
        self.name, self.steps = recording["name"], recording["steps"]
        tools = {call["name"]: [] for step in self.steps for call in step["calls"]}
        self.agent = Agent(proxy.url, api, system=SYSTEM, tools=tools)
        self.typed, self.outputs = [], {}

    def play(self):
        calls, now = {}, 0
        for number, step in enumerate(self.steps):
            for clock in (self.provider, self.proxy):
                clock.advance(max(0, step["at"] - now))
            now = step["at"]
            self.take_input(step["input"], calls)
            calls = {c["id"]: Call(c["name"], c["input"], c["id"]) for c in step["calls"]}
            reply = Reply(step["text"], step["thinking"] or None, list(calls.values()))
            self.agent.stream = number % 3 > 0
            self.provider.script = self.model(reply, recall=number % RECALL_EVERY == 0)

            answer = self.agent.send()

            assert (answer.text, answer.calls) == (reply.text, reply.calls), (self.name, number)

    def take_input(self, items, calls):
        for item in sorted(items, key=lambda item: "id" not in item):
            if "id" in item:
                self.outputs[item["id"]] = item["text"]
                self.agent.give(calls[item["id"]], item["text"])
            else:
                self.typed.append(item["text"])
                self.agent.say(item["text"])

    def model(self, reply, recall):
        asked = []

        def answer(prompt):
            self.inspect(prompt)
            if asked:
                call, wanted = asked[0]
                assert wanted in prompt.results[call.id], (self.name, call)
                self.tally["recalls"] += 1
            elif recall and (drill := self.drill(prompt)):
                asked.append(drill)
                return Reply(thinking="I need that again.", calls=[drill[0]])
            return reply

        return answer

    def inspect(self, prompt):
        assert not Counter(self.typed) - Counter(prompt.texts("user")), self.name
        assert prompt.texts("system")[0] == SYSTEM
        self.tally["prompts"] += 1
        self.tally["over"] += prompt.tokens > BUDGET

    def drill(self, prompt):
        """A recall and what it must bring: by a stub's ref, or else by searching for a line."""
        shown = prompt.own_results
        for id_, output in self.outputs.items():
            stub = shown.get(id_, output)
            if stub != output and count_tokens(output) < BUDGET / 10 and (ref := REF.search(stub)):
                del self.outputs[id_]
                return Call("hotset_recall", {"ref": ref[0]}), output
        for id_ in [id_ for id_ in self.outputs if id_ not in shown]:
            lines = self.outputs.pop(id_).splitlines()
            if line := next((line.strip() for line in lines if 60 < len(line.strip()) < 160), None):
                return Call("hotset_recall", {"grep": re.escape(line)}), line
        return None


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_recorded_conversations_are_accepted_and_held_to_the_budget(api, recorded_data, tmp_path):
    tally = Counter()
    with Provider(keep=1) as provider, Proxy(provider.url, tmp_path, budget=BUDGET) as proxy:
        for recording in recordings(recorded_data):
            Replay(provider, proxy, api, recording, tally).play()
    print(api, dict(tally))

    assert not provider.rejected
    assert tally["over"] <= tally["prompts"] * OVER_BUDGET_SHARE
    assert tally["recalls"] >= tally["prompts"] / RECALL_EVERY / 4
    assert STACK_FRAME not in proxy.log
