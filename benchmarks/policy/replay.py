"""Lost probes and misses against the bill, for hotset and the referee's baselines, in one process.

    python -m benchmarks.policy.replay --budgets 80 100 140 [--model M] [--policies P...]

The referee's own agent, model, cache and scoring are used, with no HTTP or JSON between them.
That is several times quicker. benchmarks.policy.referee is the same match through the real proxy.
A budget of 0 is none. `--probed` and `--whole` are the referee's. `--needs` asks the probes that
the ranking was fitted on, and with `--folds`, from benchmarks.policy.train, a conversation gets
weights fitted without its owner. The policy `foresight` knows which lines will be quoted.
"""

import argparse
import asyncio
import json
import logging
import sys
from collections import Counter
from functools import cache
from pathlib import Path

from benchmarks.policy.foresight import Foresight
from benchmarks.policy.needs import probes_of
from benchmarks.policy.other_logs import read
from benchmarks.policy.referee import RECORDED, REFEREE
from benchmarks.policy.train import owner
from hotset import policies
from hotset.base.settings import Settings
from hotset.clients.claude_code import CLAUDE_CODE
from hotset.core.conversation.history import History
from hotset.core.planning.memo import Memo
from hotset.policies.reuse import Reuse
from hotset.session import Caller, Exchange, Manager
from hotset.store import IN_MEMORY, open_store
from hotset.wire.base import Request
from hotset.wire.messages import Messages

sys.path.insert(0, str(REFEREE.parent))
import baselines
import match
import probes
import provider
import sessions


class Block(provider.Block):
    """Works out once what the referee's block works out at each use."""

    kind = tokens = identity = None

    def __init__(self, *fields):
        super().__init__(*fields)
        self.kind = super().kind
        self.tokens, self.identity = super().tokens, super().identity


def blocks_of(**body):
    return [Block(b.role, b.raw, b.text, b.ttl) for b in provider.flatten({"messages": []} | body)]


@cache
def head_blocks(tools, system):
    return blocks_of(tools=json.loads(tools), system=json.loads(system))


class Unencoded(Messages):
    """A request's body is the referee's blocks."""

    def _assemble(self, fields, messages):
        for message in messages:
            if not hasattr(message, "seen"):
                message.seen = blocks_of(messages=[message.data])
        head = head_blocks(bytes(fields["tools"]), bytes(fields["system"]))
        return head + [block for message in messages for block in message.seen]


FORMAT = Unencoded()
NO_BUDGET = 400_000
"""What a prompt is judged against when hotset is given none."""


class Direct(match.Match):
    fields = None

    def begin(self):
        request = json.loads(self._request())
        self.fields = {name: json.dumps(request[name]).encode() for name in ("tools", "system")}

    def reply_to(self, blocks):
        prompt = self.provider._bill(self.provider._check_thinking(blocks, drop=False))
        self.score["bill"] += prompt.cost
        self.history.append({"role": "assistant", "content": self._act(prompt)})
        return {"content": self.reply, "usage": prompt.usage}


class Managed(Direct):
    """`edit` is hotset's policy."""

    async def _call(self, http, url):
        if not self.fields:
            self.begin()
            settings, store = (
                Settings(budget=None if self.budget == NO_BUDGET else self.budget),
                open_store(IN_MEMORY),
            )
            self.manager = Manager(settings, store, lambda: self.provider.now, self.edit)
            self.parsed, self.memo = History([]), Memo()
        *earlier, last = self.history
        mark = {"cache_control": {"type": "ephemeral", "ttl": self.conversation["ttl"]}}
        last = last | {"content": [*last["content"][:-1], last["content"][-1] | mark]}
        same = self.parsed.messages[:-1]
        messages = same + [FORMAT.parse(message) for message in (*earlier[len(same) :], last)]
        self.parsed = History(messages, self.parsed, len(same))
        head, options = FORMAT.head(self.fields), {"model": self.model_name, "max_tokens": 8192}
        request = Request(FORMAT, self.fields, self.parsed, head, options, memo=self.memo)
        exchange = Exchange(
            self.manager, request, Caller.of({CLAUDE_CODE.session_header: self.session}, options)
        ).plan()
        exchange.observe(self.reply_to(exchange.body()))


class Baseline(Direct):
    """For those that clear results for good, which they can then do in the history itself."""

    def blocks(self, _=None):
        blocks = list(head_blocks(self.fields["tools"], self.fields["system"]))
        for message in self.history:
            for raw in message["content"]:
                content, block = self.known.get(id(raw), (self, None))
                if content is not raw.get("content"):
                    (block,) = blocks_of(messages=[{"role": message["role"], "content": [raw]}])
                    self.known[id(raw)] = (raw.get("content"), block)
                block.ttl = None
                blocks.append(block)
        blocks[-1].ttl = self.conversation["ttl"]
        return blocks

    async def _call(self, http, url):
        if not self.fields:
            self.begin()
            self.known, baselines.flatten = {}, self.blocks
        self.edit({})
        try:
            self.reply_to(self.blocks())
        except provider.Rejected:
            for message in self.history:
                message["content"] = [b for b in message["content"] if b["type"] != "thinking"]
            self.reply_to(self.blocks())


def score(entrant, conversation, model, budget, folds=None, dump=None):
    if entrant in baselines.BASELINES:
        kind, edit = Baseline, baselines.BASELINES[entrant](budget)
    elif entrant == "foresight":
        kind, edit = Managed, Foresight(conversation, lambda: game.score["steps"] - 1)
    else:
        kind, edit = Managed, policies.load(entrant)
        if folds and isinstance(edit, Reuse):
            edit = Reuse(edit.without, edit.also, weights=folds[owner(conversation)])
    game = kind(
        conversation, model, provider.Provider(provider.MODELS[model]), edit, budget, 0, dump
    )
    asyncio.run(game.play(None, "", lambda seconds: None))
    return game.score


def recorded(windows, model):
    """A session as it really went: window by window, with its summaries."""
    found = sum((score("unmanaged", window, model, 1) for window in windows), Counter())
    return found + Counter(bill=sum(map(sessions.summary_cost, windows[1:])))


def load(args):
    """The conversations with their probes, and the score of each without hotset."""
    conversations = read(args.data)
    labels, needs = (
        args.data.with_name("probes.jsonl"),
        probes_of(conversations) if args.needs else {},
    )
    labelled = probes.read(labels) if labels.exists() and not args.needs else []
    for each in conversations:
        own = [probe for probe in labelled if probe["conversation"] == each["name"]]
        each["probes"] = own or needs.get(each["name"], [])
        if args.probed:
            del each["steps"][max((probe["step"] for probe in each["probes"]), default=0) :]
    conversations = [each for each in conversations if each["steps"]]
    if args.whole:
        groups = sessions.grouped(conversations)[:: args.every]
        return list(map(sessions.joined, groups)), [recorded(each, args.model) for each in groups]
    conversations = conversations[:: args.every]
    return conversations, [score("unmanaged", each, args.model, 1) for each in conversations]


def row(name, budget, found, plain):
    total, base = sum(found, Counter()), sum(plain, Counter())
    worst = max(ours["bill"] / theirs["bill"] for ours, theirs in zip(found, plain, strict=True))

    def percent(part, whole):
        return f"{100 * total[part] / max(total[whole], 1):.1f}"

    cells = [name, f"{budget}k" if budget else "none", percent("lost probes", "probes")]
    cells += [
        percent("lost probes outcome", "probes outcome"),
        total["misses"],
        total["line_misses"],
    ]
    cells += [percent("over", "steps"), f"{total['bill'] / base['bill']:.3f}", f"{worst:.3f}"]
    return f"| {' | '.join(map(str, [*cells, percent('thinking_cut', 'thoughts')]))} |"


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budgets", type=int, nargs="+", default=[100], help="in thousands")
    parser.add_argument("--model", choices=provider.MODELS, default="claude-sonnet-4-6")
    parser.add_argument("--policies", nargs="+", default=["batch_fifo", "batch_clear", "hotset"])
    parser.add_argument("--folds", type=Path)
    parser.add_argument("--data", type=Path, default=RECORDED)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--dump", type=Path, help="a folder for the prompts at probed steps")
    for flag in ("--probed", "--whole", "--needs"):
        parser.add_argument(flag, action="store_true")
    return parser


def main():
    args = arguments().parse_args()
    logging.disable(logging.WARNING)
    conversations, plain = load(args)
    folds = args.folds and json.loads(args.folds.read_text())
    print(
        "| | Budget | Lost probes, % | Outcomes, % | Misses | Line misses | Over, % | Bill "
        "| Worst bill | Thinking cut, % |"
    )
    for budget in args.budgets:
        for name in args.policies:
            rules = (args.model, budget * 1000 or NO_BUDGET, folds, args.dump)
            found = [score(name, conversation, *rules) for conversation in conversations]
            print(row(name, budget, found, plain), flush=True)


if __name__ == "__main__":
    main()
