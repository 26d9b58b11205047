"""One conversation through the proxy, with the test playing both the model and the tools."""

import pytest

from tests.providers import APIS, Call, Reply, file_text
from tests.providers.prompt import REF

BUDGET = 12_000
RECALL = "hotset_recall"
BINDING_MODEL = "claude-opus-5-6"

every_api = pytest.mark.parametrize("api", APIS)
streamed_and_not = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


class Scene:
    def __init__(self, provider, agent):
        self.provider, self.agent = provider, agent
        self.outputs = {}
        self.prompts = []

    @property
    def seen(self):
        """The last prompt that the model was shown."""
        return self.prompts[-1]

    def ask(self, *replies, on_event=None):
        """One request from the client. Each reply after the first is a hidden round's."""
        before = len(self.provider.prompts)
        self.provider.queue(*replies)
        try:
            return self.agent.send(on_event)
        finally:
            self.provider.queued.clear()
            self.prompts += self.provider.prompts[before:]

    def step(self, name, arguments, output, error=False):
        """The model makes a call, and its result waits in the history for the next request."""
        call = Call(name, arguments)
        answer = self.ask(Reply(thinking=f"Thought {len(self.prompts)}.", calls=[call]))
        assert answer.calls == [call]
        self.give(call, output, error)
        return call

    def give(self, call, output, error=False):
        self.outputs[call.id] = output
        self.agent.give(call, output, error)

    def read(self, path=None, tokens=2_000):
        path = path or f"src/module_{len(self.outputs)}.py"
        return self.step("Read", {"file_path": path}, file_text(path, tokens))

    def fill(self, files=7):
        """By default, more than the budget holds."""
        return [self.read() for _ in range(files)]

    def pause(self):
        """The model ends its turn, and the user starts another."""
        answer = self.ask(Reply("Done so far.", "Time to report."))
        self.agent.say(f"Go on with part {len(self.prompts)}.")
        return answer

    def is_whole(self, call):
        return self.outputs[call.id] in self.seen.text

    def push_out(self, call):
        """Read ever larger files until this result has left, whatever the policy prefers."""
        for tokens in range(2_000, 10_000, 1_000):
            self.read(tokens=tokens)
            if not self.is_whole(call):
                return
        raise AssertionError(f"{call} never left the window")

    def evicted(self):
        """A conversation that has outgrown the budget, and the first read that left."""
        calls = self.fill(6)
        self.pause()
        return next(call for call in calls if not self.is_whole(call))

    def ref(self, call):
        """From the result's stub, or else from its entry in a digest."""
        shown = self.seen.own_results.get(call.id)
        if shown is None:
            subject = next(iter(call.arguments.values()))
            shown = "\n".join(self.seen.digests).partition(subject)[2]
        found = REF.search(shown)
        assert found, f"no ref leads to {call}"
        return found[0]

    def recall_all(self):
        """The text behind each ref in the prompt."""
        return [self.fork().recall(ref=ref) for ref in self.seen.refs]

    def recall(self, **arguments):
        """What the model is given when it makes this recall."""
        call = Call(RECALL, arguments)
        answer = self.ask(Reply(thinking="I need that.", calls=[call]), Reply("Found it.", "Good."))
        assert (answer.text, answer.calls) == ("Found it.", [])
        self.agent.say(f"Go on with part {len(self.prompts)}.")
        return self.seen.results[call.id]

    def fork(self):
        branch = Scene(self.provider, self.agent.fork())
        branch.outputs, branch.prompts = dict(self.outputs), list(self.prompts)
        return branch
