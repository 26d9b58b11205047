"""One conversation for every host: the model reads past the budget, then recalls what left."""

import json

from hotset.core.conversation.tools import NOT_RUN
from tests.providers import Call, Reply, file_text
from tests.providers.prompt import REF, new_id

BUDGET = 12_000
RECALL = "hotset_recall"
SYSTEM = "You are a coding agent. Keep every change small."
KEY = "dummy"
CLAUDE, BINDING, GPT, CHAT_GPT = "claude-sonnet-4-6", "claude-opus-5-6", "gpt-5.6", "gpt-4.1"
READS = 10
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
TOOL_TOKENS = 150


def Read(file_path: str) -> str:
    """Read a file."""
    return file_text(file_path, 2_000)


def code_of(path):
    return [line.partition("\t")[2].strip() for line in Read(path).splitlines()]


def has_left(path, prompt):
    """A file that has lost only its line numbers is still there."""
    return any(line not in prompt.text for line in code_of(path))


class Story:
    """Plays the model. Its call ids are those of every other story, as numbered ones would be."""

    def __init__(self, name="parser", *, reads=READS, recalls=True, padding=0, more=0):
        """After its recall it reads `more` files."""
        self.name, self.reads, self.recalls, self.padding = name, reads, recalls, padding
        self.more = more
        self.task = f"Review the {name} package."
        self.prompts, self.wanted, self.recalled = [], None, None

    def path(self, number):
        return f"{self.name}/module_{number}.py"

    def __call__(self, prompt):
        self.prompts.append(prompt)
        for tool in prompt.of("tool"):
            # Each host spells one a few tokens differently, which would sway the next estimate.
            tool.tokens = TOOL_TOKENS
        step, thinking = len(self.prompts), f"Thought {len(self.prompts)}."
        self.recalled = self.recalled or prompt.results.get("call_recall")
        if step <= self.reads or self.reads + 1 < step <= self.reads + 1 + self.more:
            # A long call cannot be stubbed, so its whole round has to fold.
            said = file_text(f"said {step}", self.padding) if self.padding else ""
            call = Call("Read", {"file_path": self.path(step)}, f"call_{step}")
            return Reply(said, thinking, [call])
        if step == self.reads + 1 and self.recalls:
            self.wanted, ref = self.evicted(prompt)
            return Reply(thinking=thinking, calls=[Call(RECALL, {"ref": ref}, "call_recall")])
        return Reply("Done.", thinking)

    def evicted(self, prompt):
        """The first file that has left, and the ref that the model was given for it."""
        for number in range(1, self.reads + 1):
            path = self.path(number)
            if has_left(path, prompt):
                listed = "\n".join(prompt.digests).partition(path)[2]
                return path, REF.search(prompt.own_results.get(f"call_{number}") or listed)[0]
        raise AssertionError("nothing was evicted")

    def check(self):
        assert max(prompt.tokens for prompt in self.prompts) <= BUDGET
        assert self.recalled == Read(self.wanted)
        assert all(RECALL in prompt.tools for prompt in self.prompts)
        assert all(self.task in prompt.texts("user")[0] for prompt in self.prompts)

    def outputs(self):
        return [Read(self.path(number)) for number in range(1, self.reads + 1)]

    def shown(self):
        """All that the model read of the conversation."""

        def read(part):
            # A host may write a call's arguments again, with other spacing.
            return part.kind, part.id, json.loads(part.text) if part.kind == "call" else part.text

        return [
            [read(part) for part in prompt.parts if part.kind != "tool"] for prompt in self.prompts
        ]


class Overwriter:
    """A model that reads until a file has left, overwrites it, and tries again if it is refused."""

    BLIND, INFORMED = "rate = 1", "rate = 2"

    def __init__(self, name="billing"):
        self.name, self.task = name, f"Tidy the {name} package."
        self.paths, self.overwrite, self.refusal, self.after = [], None, None, None

    def __call__(self, prompt):
        results = prompt.results
        if "call_again" in results:
            return Reply("Done.")
        if "call_blind" in results:
            self.refusal, self.after = results["call_blind"], results["call_after"]
            again = self.overwrite.arguments | {"content": self.INFORMED}
            return Reply(calls=[Call("Write", again, "call_again")])
        for path in self.paths:
            if has_left(path, prompt):
                arguments = {"file_path": path, "content": self.BLIND}
                self.overwrite = Call("Write", arguments, "call_blind")
                commit = Call("Bash", {"command": "git commit -a"}, "call_after")
                return Reply(thinking="Rewrite it.", calls=[self.overwrite, commit])
        assert len(self.paths) < 2 * READS, "nothing was evicted"
        self.paths.append(f"{self.name}/module_{len(self.paths)}.py")
        return Reply(calls=[Call("Read", {"file_path": self.paths[-1]})])

    def check(self):
        # Pydantic AI sends OpenAI's models a failure as JSON.
        refusal = json.loads(self.refusal)["error"] if self.refusal[0] == "{" else self.refusal
        assert refusal.startswith(NOT_RUN) and NOT_RUN in self.after
        assert all(line in refusal for line in code_of(self.overwrite.arguments["file_path"]))


def among(stories):
    """A script for conversations that run at once."""
    return lambda prompt: next(s for s in stories if s.task in prompt.texts("user")[0])(prompt)


def recalls_a_picture(prompt):
    """A model that looks at a page, reads on until the picture has left, and recalls it."""
    if not prompt.results and not prompt.refs:
        return Reply(calls=[Call("Look", id="call_look")])
    if "call_recall" in prompt.results:
        return Reply("Done.")
    if any(part.attachments for part in prompt.parts):
        return Reply(calls=[Call("Read", {"file_path": f"{new_id('module_')}.py"})])
    return Reply(calls=[Call(RECALL, {"ref": prompt.refs[0]}, "call_recall")])
