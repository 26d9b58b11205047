"""The model's part in a conversation with a real client, written as a generator.

A script yields a reply and is sent the next prompt of its own agent.
"""

from itertools import pairwise

from tests.providers import Call, Reply
from tests.providers.prompt import REF, new_id

SUMMARY = "<summary>Many files were read, and the work goes on.</summary>"


class Model:
    def __init__(self, desk):
        self.desk = desk
        self.prompts, self.delegated, self.summarised = [], [], []
        self.reads = {}
        """The lines of each file that was read, by the call's id."""
        self._files = {}
        self.finished = 0
        """How many scripts have run to their end."""
        self._scripts = {}

    def play(self, script, *, subagent=False):
        self._scripts[subagent] = (script, False)

    def __call__(self, prompt):
        if self.desk.wants_summary(prompt):
            self.summarised.append(prompt)
            return self.summary(prompt)
        if not prompt.tools:
            return Reply("A title")
        subagent = self.desk.is_subagent(prompt)
        (self.delegated if subagent else self.prompts).append(prompt)
        script, begun = self._scripts[subagent]
        self._scripts[subagent] = (script, True)
        try:
            return script.send(prompt if begun else None)
        except StopIteration:
            self.finished += 1
            return Reply("All done.", "Time to report.")

    def summary(self, prompt):
        if prompt.parts[-1].name == "compaction_trigger":
            return Reply(
                blocks=[{"type": "compaction", "id": "cmp_1", "encrypted_content": new_id("")}]
            )
        return Reply(SUMMARY)

    def call(self, *calls, text=""):
        thought = f"Thought {len(self.prompts) + len(self.delegated)}."
        return (yield Reply(text, thought, calls=calls))

    def read(self, *names):
        """All in one reply. Each file reaches the model whole, unless a summary intervenes."""
        files = [self.desk.source(name) for name in names]
        calls = [self.desk.read(path) for path, _ in files]
        self.reads |= {call.id: lines for call, (_, lines) in zip(calls, files, strict=True)}
        self._files |= {call.id: path.name for call, (path, _) in zip(calls, files, strict=True)}
        summaries = len(self.summarised)
        prompt = yield from self.call(*calls)
        for call in calls if len(self.summarised) == summaries else ():
            assert self.shows(prompt.results[call.id], call.id), prompt.results[call.id][:500]
        return prompt

    def read_many(self, stem, count):
        for number in range(count):
            prompt = yield from self.read(f"{stem}_{number}")
        return prompt

    def shows(self, text, call_id):
        return all(line in text for line in self.reads[call_id])

    def stubs(self, prompt):
        """The ref of each read that has left the window, by the call's id."""
        folds = "".join(prompt.digests)
        shown = prompt.own_results
        found = {
            id_: REF.search(shown.get(id_) or folds.partition(name)[2])
            for id_, name in self._files.items()
        }
        return {id_: ref[0] for id_, ref in found.items() if ref}

    def recall(self, *beside, **arguments):
        """The answer's text."""
        call = Call(self.desk.recall_tool, arguments)
        prompt = yield from self.call(call, *beside, text="Let me look that up.")
        return prompt.results[call.id]

    def recall_a_stub(self, prompt, *beside):
        call_id, ref = next(iter(self.stubs(prompt).items()))
        assert self.shows((yield from self.recall(*beside, ref=ref)), call_id)


def rewrites(prompts):
    """The positions of the prompts that do not open with the whole of the one before."""
    return [n for n, (old, new) in enumerate(pairwise(prompts), 1) if not new.extends(old)]
