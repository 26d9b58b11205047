"""A seeded random conversation, with the promises checked after every request."""

import copy
import json
import random
import re
from dataclasses import dataclass, field
from itertools import pairwise

from hotset.core.prompt.decisions import Alert, Cause
from hotset.session import Caller
from tests.engine.rig import BINDING_MODEL, RECALL, Rig
from tests.providers import Agent, Call, Prompt, Reply, count_tokens, file_text
from tests.providers.models import takes_system_messages
from tests.providers.prompt import REF

MODELS = {
    "messages": ["claude-sonnet-4-6", "claude-opus-4-8", BINDING_MODEL, BINDING_MODEL, "binding-1"],
    "chat": ["gpt-5.5", "gpt-5.6", "homemade"],
    "responses": ["gpt-5.6", "gpt-5.1"],
}
IMAGES = {
    "messages": {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "aGk="},
    },
    "responses": {"type": "input_image", "image_url": "data:image/png;base64,aGk="},
}
UNCHANGED = "File unchanged since last read. Refer to the earlier result."
PINNED_TOOL, PINNED_PATH = "WebFetch", "docs/spec.md"
SHORTEST_LIFETIME = 300
ESTIMATE_ERROR = 1.05


@dataclass
class Branch:
    """A line of history, and what the walk knows to be true of it."""

    agent: Agent
    outputs: dict[str, str] = field(default_factory=dict)
    calls: dict[str, Call] = field(default_factory=dict)
    kept: dict[object, str] = field(default_factory=dict)
    """Texts that no prompt may lack."""
    files: dict[str, str] = field(default_factory=dict)
    """As each was last read."""
    fresh: list[str] = field(default_factory=list)
    """Texts of files that the next prompt must hold exactly."""
    unseen: list[str] = field(default_factory=list)
    """The arguments and results of the newest step."""
    last: Prompt | None = None
    last_at: float = 0

    def fork(self):
        copied = {n: copy.copy(getattr(self, n)) for n in ("outputs", "calls", "kept", "files")}
        return Branch(**vars(self) | copied | {"agent": self.agent.fork(), "fresh": [*self.fresh]})


class Walk:
    def __init__(self, api, seed, *, restarts=0.2):
        self.api, self.restarts = api, restarts
        self.chance = chance = random.Random(f"{api} {seed}")
        self.budget = chance.choice([8_000, 12_000, 20_000])
        caller = Caller(chance.choice([None, "named"]), sets_headers=chance.random() < 0.5)
        self.rig = Rig(
            api,
            caller,
            budget=self.budget,
            pin_tools=(PINNED_TOOL,),
            pin_paths=("docs/*.md",),
        )
        agent = self.rig.agent(
            model=chance.choice(MODELS[api]),
            stream=chance.random() < 0.3,
            ttl=chance.choice(["5m", "5m", "1h", None]),
        )
        self.thinks = chance.choice([0, 0.6, 1])
        self.branch, self.sent, self.others = Branch(agent), [], []
        self.resolved = 0
        self.branch.kept["system"] = agent.system
        self.say()

    def run(self, requests):
        for _ in range(requests):
            self.wander()
            self.request()
        return self

    def tag(self):
        return f"{self.chance.getrandbits(40):010x}"

    def text(self, most=0.2):
        return file_text(self.tag(), self.chance.uniform(0.005, most) * self.budget)

    def keep(self, text, key=None):
        self.branch.kept[key or text] = text
        return text

    def say(self):
        file = self.chance.choice([*self.branch.files, "the tests"])
        self.branch.agent.say(self.keep(f"Now look at {file}, ticket {self.tag()}."))

    def wander(self):
        """What can happen between two requests."""
        chance, rig = self.chance, self.rig
        rig.model.now += chance.choice([5] * 10 + [400, 4_000])
        if chance.random() < self.restarts:
            rig.restart()
        move = chance.random()
        if move < 0.12 and self.sent:
            self.others.append(self.branch)
            earlier = self.sent[-1] if move < 0.05 else chance.choice(self.sent)
            self.branch = earlier.fork()
            self.check_retry()
            if chance.random() < 0.4 and earlier.agent.history[-1].get("role") != "system":
                self.interrupt()
        elif move > 0.95:
            aside = self.branch.agent.fork()
            aside.extra["tool_choice"] = {"type": "none"} if self.api == "messages" else "none"
            rig.ask(aside.say("Sum up the work so far."), Reply("A summary."))
        elif move < 0.22 and self.others:
            self.others.append(self.branch)
            self.branch = self.others.pop(chance.randrange(len(self.others) - 1))

    def interrupt(self):
        """More words in place of a reply."""
        self.say()

    def check_retry(self):
        rig = self.rig
        rig.ask(self.branch.agent.fork(), Reply(f"Discarded {self.tag()}."))
        # A recall may have had room made for it, and then that prefix is the one last sent.
        again = [p for p in rig.model.prompts[:-1] if p.extends(rig.seen)]
        assert again, "a retry sent a prompt that had never been sent"
        self.branch.last, self.branch.last_at = rig.seen, rig.model.now

    def request(self):
        chance, rig, branch = self.chance, self.rig, self.branch
        before = branch.fork()
        recalls = [self.recalling for _ in range(chance.choice([0] * 8 + [1, 1, 2]))]
        made = [self.tool() for _ in range(chance.choice([0, 1, 1, 1, 1, 1, 2, 4]))]
        calls = [call for call, _ in made]
        said = f"Remark {self.tag()}." if not calls or chance.random() < 0.3 else ""
        mixed = calls and chance.random() < 0.08
        thought = self.thought()
        if self.api == "messages" and thought is not None and not calls and chance.random() < 0.3:
            said = ""

        def final(prompt):
            return Reply(said, thought, [*calls, *([self.recall(prompt)] if mixed else ())])

        rig.refusals.clear()
        answer = rig.ask(branch.agent, *recalls, final)
        assert answer.calls == calls
        self.check(before, rig.rounds)
        self.sent.append(before)
        branch.last, branch.last_at = rig.seen, rig.model.now
        branch.fresh, branch.unseen = [], [thought or ""]
        branch.unseen += rig.seen.texts("result")[-len(recalls) :] if recalls else []
        for call, run in chance.sample(made, len(made)):
            output = branch.outputs[call.id] = run()
            branch.calls[call.id] = call
            branch.unseen += [call.spelled, output]
            self.give(call, output)
        if not calls:
            self.keep(said)
        if not calls or chance.random() < 0.08:
            self.say()
        allowed = self.api != "messages" or takes_system_messages(branch.agent.model)
        if allowed and chance.random() < 0.1:
            rule = self.keep(f"Rule {self.tag()} applies from now on.")
            branch.agent.history.append(
                {"role": "system", "content": [{"type": "text", "text": rule}]}
                if self.api == "messages"
                else {"role": "developer", "content": rule}
            )

    def give(self, call, output):
        if call.name == "Screenshot" and self.api in IMAGES:
            kind = "text" if self.api == "messages" else "input_text"
            output = [{"type": kind, "text": output}, IMAGES[self.api]]
        self.branch.agent.give(call, output, error=call.name == "Fail")

    def thought(self):
        length = self.chance.choice([0, 1, 60])
        return f"Hmm, {self.tag()}. " * length if self.chance.random() < self.thinks else None

    def recall(self, prompt):
        ref = self.chance.choice(prompt.refs or [""])
        searches = [{"ref": ref, "lines": "2-9"}, {"grep": "cannot merge"}, {"query": "ledger"}]
        arguments = self.chance.choice([{"ref": ref}] * 3 + searches)
        return Call(RECALL, arguments, f"call_{self.tag()}")

    def recalling(self, prompt):
        remark = self.chance.choice(["", "Let me look. "])
        return Reply(remark, self.thought(), [self.recall(prompt)])

    def tool(self):
        """A call, and what running it gives."""
        chance, branch = self.chance, self.branch
        path, log = f"src/module_{chance.randrange(6)}.py", self.text()
        earlier = chance.choice([*branch.outputs.values(), log])

        def read():
            if path in branch.files and chance.random() < 0.4:
                branch.fresh.append(branch.files[path])
                return UNCHANGED
            text = branch.files.get(path) if chance.random() < 0.5 else None
            branch.files[path] = text = text or log
            branch.fresh.append(text)
            return text

        def queued():
            words = self.keep(f"The user sent a new message: also fix {self.tag()}")
            return f"{log}\n<system-reminder>\n{words}\n</system-reminder>"

        def refused():
            return self.keep(f"The user doesn't want to proceed. {self.text(0.01)}")

        def small(key=None):
            return lambda: self.keep(self.text(0.02), key)

        tools = [
            (10, "Read", {"file_path": path}, read),
            (5, "Bash", {"command": f"make {self.tag()}"}, lambda: log),
            (4, "Bash", {"command": "make again"}, lambda: f"Again:\n{plain(earlier)}\nDone."),
            (3, "Bash", {"command": "true"}, lambda: chance.choice(["", "ok"])),
            (1, "Bash", {"command": "make all"}, lambda: self.text(1.5)),
            (3, "Edit", {"file_path": path, "old": log[:90], "new": log[90:400]}, lambda: "Done."),
            (3, "Write", {"file_path": f"new_{self.tag()}.py", "content": log}, lambda: "Written."),
            (1, "Fail", {}, lambda: log),
            (1, "Screenshot", {}, lambda: f"Shot {self.tag()}"),
            (1, "Bash", {"command": "sleep 9"}, queued),
            (0.5, "Bash", {"command": "rm -r build"}, refused),
            (0.5, "AskUserQuestion", {"question": "Which?"}, small()),
            (0.5, "Skill", {"skill": self.tag()}, small()),
            (1, "TodoWrite", {"todos": self.tag()}, small("plan")),
            (0.5, PINNED_TOOL, {"url": self.tag()}, small()),
            (0.5, "Read", {"file_path": PINNED_PATH}, small("spec")),
        ]
        ((_, name, arguments, run),) = chance.choices(tools, [tool[0] for tool in tools])
        return Call(name, arguments, f"call_{self.tag()}"), run

    def check(self, branch, rounds):
        """The provider has accepted each round, or `ask` would have raised."""
        known = branch.agent.model != "binding-1"
        assert not (known and self.rig.refusals)
        for prompt in rounds:
            assert not prompt.dropped or not known, "hotset sent thinking that it had spoiled"
            self.check_kept(branch, prompt)
            self.check_true_record(branch, prompt)
        self.check_nothing_lost(branch, rounds[-1])
        self.check_budget(branch, rounds)
        self.check_prefix(branch, rounds[0])

    def check_kept(self, branch, prompt):
        text = prompt.text
        for kept in branch.kept.values():
            assert kept in text, f"lost: {kept[:80]}"
        assert list(prompt.tools) == ["Read", "Bash", "Edit", RECALL]
        for id_, part in prompt.calls.items():
            assert part.name == RECALL or part.text == branch.calls[id_].spelled

    def check_true_record(self, branch, prompt):
        """Each voice keeps its role, a failure stays a failure, and work is never only claimed."""
        own = {part.text for part in prompt.parts if part.kind in ("user", "system", "assistant")}
        said = json.dumps(branch.agent.history)
        assert all(
            text.startswith("Let me") or json.dumps(text)[1:-1] in said
            for text in own - {branch.agent.system}
            if not text.startswith("Remark")
        )
        listed = "\n".join(prompt.digests)
        for id_, call in branch.calls.items():
            if call.name == "Write" and id_ not in prompt.calls:
                assert call.arguments["file_path"] in listed, "a changed file is lost"
            if id_ in prompt.calls and call.name == "Fail" and self.api == "messages":
                assert next(part for part in prompt.of("result") if part.id == id_).error
        assert self.api != "messages" or not re.search(r"Used Fail(?! → failed)", listed)
        kinds = [part.kind for part in prompt.parts if part.kind in ("user", "call", "result")]
        for before, kind in pairwise(kinds):
            assert before != "user" or kind != "result", "a result has lost its call"

    def check_nothing_lost(self, branch, prompt):
        shown, text = prompt.own_results, prompt.text
        for ref in self.chance.sample(prompt.refs, min(len(prompt.refs), 3)):
            assert "hotset has no such text" not in self.recalled(ref, lines="1"), ref
        gone = [id_ for id_, output in branch.outputs.items() if output not in text]
        for id_ in self.chance.sample(gone, min(len(gone), 3)):
            output = branch.outputs[id_]
            if output == UNCHANGED:
                continue
            if id_ in shown:
                refs = REF.findall(shown[id_])[:1]
            else:
                line = max(output.split("\n")[:3], key=len)
                refs = REF.findall(self.rig.exchange.recall({"grep": line}, alone=True).text)
            assert output in map(self.recalled, refs), f"no way back to {branch.calls[id_]}"
            self.resolved += 1

    def recalled(self, ref, **arguments):
        """All of a text, page by page, without the warning that its file has been edited."""
        text = self.rig.exchange.recall({"ref": ref} | arguments, alone=True).text
        if text.startswith(f"[{ref}: "):
            text = text.partition("]\n")[2]
        text, cut, rest = text.partition("\n[cut for size: ask for lines ")
        return text + self.recalled(ref, lines=rest.partition(",")[0]) if cut else text

    def check_budget(self, branch, rounds):
        first = rounds[0]
        if first.tokens > self.budget * ESTIMATE_ERROR:
            assert Alert.OVER_BUDGET in self.rig.first.warnings, first.tokens
        needed = [*branch.fresh, *branch.kept.values(), *branch.unseen]
        if sum(map(count_tokens, needed)) < self.budget * 0.4:
            assert all(text in first.text for text in branch.fresh), "a fresh read is not whole"

    def check_prefix(self, branch, prompt):
        last = branch.last
        if last is None or prompt.extends(last):
            return
        cause = self.rig.first.cause
        assert cause or self.rig.refusals, "what had been sent changed with no rewrite"
        if cause is Cause.BUDGET:
            grown = sum(map(count_tokens, [*branch.unseen, *branch.fresh]))
            assert last.tokens + grown > self.budget * 0.6, "a rewrite that nothing demanded"
        if cause is Cause.COLD:
            assert self.rig.model.now - branch.last_at > SHORTEST_LIFETIME


def plain(text):
    """A command's output, which holds no words of the user's."""
    return text.partition("<system-reminder>")[0]
