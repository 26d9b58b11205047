"""Misses against bill for hotset's policies and the referee's baselines, in one process.

    python -m benchmarks.policy --budgets 80 100 140 [--model M] [--policies P...] [--folds FILE]

The referee's own agent, model, cache and scoring are used, with no HTTP or JSON between them.
That is several times quicker. `benchmarks.referee` is the same match through the real proxy.
With `--folds`, from benchmarks.train_reuse, a conversation gets weights fitted without its owner.
`--data` takes conversations from benchmarks.other_logs. The policy `foresight` knows the future.
"""

import argparse
import asyncio
import json
import logging
import sys
from collections import Counter
from functools import cache
from pathlib import Path

from benchmarks.foresight import Foresight
from benchmarks.other_logs import read
from benchmarks.referee import RECORDED, REFEREE
from benchmarks.train_reuse import owner
from hotset import policies
from hotset.base.settings import Settings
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
import provider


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
            settings, store = Settings(budget=self.budget), open_store(IN_MEMORY)
            self.manager = Manager(settings, store, lambda: self.provider.now, self.edit)
            self.parsed, self.memo = History([]), Memo()
        *earlier, last = self.history
        mark = {"cache_control": {"type": "ephemeral", "ttl": self.conversation["ttl"]}}
        last = last | {"content": [*last["content"][:-1], last["content"][-1] | mark]}
        same = self.parsed.messages[:-1]
        messages = same + [FORMAT.parse(message) for message in (*earlier[len(same) :], last)]
        self.parsed = History(messages, self.parsed, len(same))
        head, options = FORMAT.head(self.fields), {"model": self.model_name}
        request = Request(FORMAT, self.fields, self.parsed, head, options, memo=self.memo)
        exchange = Exchange(self.manager, request, Caller(self.session)).plan()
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


def score(entrant, conversation, model, budget, folds):
    if entrant in baselines.BASELINES:
        kind, edit = Baseline, baselines.BASELINES[entrant](budget)
    elif entrant == "foresight":
        kind, edit = Managed, Foresight(conversation, lambda: game.score["steps"] - 1)
    else:
        kind, edit = Managed, policies.load(entrant)
        if folds and isinstance(edit, Reuse):
            edit = Reuse(edit.without, weights=folds[owner(conversation)])
    game = kind(conversation, model, provider.Provider(provider.MODELS[model]), edit, budget, 0)
    asyncio.run(game.play(None, "", lambda seconds: None))
    return game.score


def scores(entrant, conversations, model, budget, folds):
    return [score(entrant, each, model, budget, folds) for each in conversations]


def row(name, budget, found, plain):
    total, base = sum(found, Counter()), sum(plain, Counter())
    worst = max(ours["bill"] / theirs["bill"] for ours, theirs in zip(found, plain, strict=True))
    cells = [name, f"{budget}k", total["misses"], total["line_misses"]]
    cells += [f"{100 * total['over'] / total['steps']:.1f}", f"{total['bill'] / base['bill']:.3f}"]
    cells += [f"{worst:.3f}", f"{total['thinking'] / max(base['thinking'], 1):.2f}"]
    return f"| {' | '.join(map(str, cells))} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budgets", type=int, nargs="+", default=[100], help="in thousands")
    parser.add_argument("--model", choices=provider.MODELS, default="claude-sonnet-4-6")
    parser.add_argument("--policies", nargs="+", default=["batch_fifo", "batch_clear", "hotset"])
    parser.add_argument("--folds", type=Path)
    parser.add_argument("--data", type=Path, default=RECORDED)
    parser.add_argument("--every", type=int, default=1)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    conversations = read(args.data)[:: args.every]
    folds = args.folds and json.loads(args.folds.read_text())
    plain = scores("unmanaged", conversations, args.model, 1, None)
    print("| | Budget | Misses | Line misses | Over, % | Bill | Worst bill | Thinking |")
    for budget in args.budgets:
        for name in args.policies:
            found = scores(name, conversations, args.model, budget * 1000, folds)
            print(row(name, budget, found, plain), flush=True)


if __name__ == "__main__":
    main()
