"""Fits the reuse model, and says what each signal is worth under cross-validation by repository.

    python -m benchmarks.train_reuse CONVERSATIONS.jsonl.xz... [--write] [--folds FILE] [--signals]

Each line of the file is `{name, steps: [{input, text, calls}]}`, and a name starts with
`OWNER__`; benchmarks.other_logs makes such a file.

At every fourth step, each page and name in the history is an example. It counts as used if a call
in the next 60 steps writes one of its lines, or the name, before anything else has shown it again.
Later uses count for less, and so do those that need many other parts too, and older copies.
"""

import argparse
import json
from collections import Counter
from importlib.resources import files
from pathlib import Path

import numpy as np

from benchmarks.fitting import fit
from benchmarks.other_logs import read
from hotset.base.arrays import least, marked, most, total
from hotset.core.conversation.history import History, Voice
from hotset.core.conversation.pins import Pins, pinned
from hotset.core.planning.table import Table
from hotset.policies.network import Network, matrix
from hotset.policies.reuse import SIGNALS
from hotset.policies.signals import Signals
from hotset.wire import MESSAGES

STRIDE, HORIZON, HALF_LIFE = 4, 60, 50
SMALLEST_HISTORY, FULL_HISTORY = 15_000, 50_000
SHORTEST_LINE = 20
UNUSED_KEPT = {"pages": 0.15, "names": 0.06}
UNITS, PASSES = {"pages": 16, "names": 8}, {"pages": 8, "names": 20}
RULES = (
    "call",
    "result",
    "read",
    "edit",
    "search",
    "command",
    "tokens",
    "length",
    "age",
    "youth",
    "file touched",
)
FOLDS = 5
KEPT_SHARES = (0.2, 0.35, 0.5)


def steps_in(conversation):
    def heard(item):
        if "id" not in item:
            return {"type": "text", "text": item["text"]}
        result = {"tool_use_id": item["id"], "content": item["text"], "is_error": item["error"]}
        return {"type": "tool_result"} | result

    messages = []
    for step in conversation["steps"]:
        said = [{"type": "text", "text": step["text"]}]
        said += [{"type": "tool_use", **call} for call in step["calls"]]
        messages.append({"role": "user", "content": [heard(item) for item in step["input"]]})
        messages.append({"role": "assistant", "content": said})
    return History([MESSAGES.parse(message) for message in messages]).steps


def delays(ids, steps, written, now):
    """For each item so far, the steps until a call writes it unprompted; zero if none does."""
    later, never = steps > now, now + HORIZON + 1
    shown = least(ids[later], steps[later], len(ids), never)
    used = least(ids[later & written], steps[later & written], len(ids), never)
    return np.where((used == shown) & (used < never), used - now, 0)[ids[~later]]


def worth(delay, needed):
    return (delay > 0) * 0.5 ** (delay / HALF_LIFE) / np.maximum(needed[delay], 1) ** 0.7


def page_labels(table, whole, staying):
    """And each page's weight: the planner keeps a line once, so a copy is seldom its choice."""
    rows, size, span = table.rows, table.pages.count, HORIZON + 1
    written = whole.pieces.said_by(Voice.CALL)[whole.rows.piece] & (
        whole.rows.chars > SHORTEST_LINE
    )
    at_risk = ~marked(rows.line[staying[rows.piece]], rows.count)[rows.line]
    delay = delays(whole.rows.line, whole.rows.step, written, table.now) * at_risk
    newest = most(rows.line, rows.page, rows.count)[rows.line] == rows.page
    share = np.where(newest, 1, np.bincount(rows.line)[rows.line] ** -0.5)
    uses, used = rows.page * span + delay, delay > 0
    needed = np.bincount(np.unique(uses[used & newest]) % span, minlength=span)
    distinct, which = np.unique(uses[used], return_inverse=True)
    credit = most(which, share[used], len(distinct)) * worth(distinct % span, needed)
    weight = np.maximum(
        total(rows.page, (newest & at_risk & rows.distinctive) * rows.weight, size), 0.15
    )
    return total(distinct // span, credit, size), weight * ~staying[table.pages.piece]


def name_labels(table, whole, staying):
    words, written = table.words, whole.pieces.said_by(Voice.CALL)[whole.words.piece]
    at_risk = ~marked(words.word[staying[words.piece]], words.count)[words.distinct_names]
    delay = (
        delays(whole.words.word, whole.words.step, written, table.now)[words.distinct_names]
        * at_risk
    )
    return worth(delay, np.bincount(delay, minlength=HORIZON + 1)), at_risk


def examples(steps):
    """Yields the model's name, the facts, and each example's tokens, label and weight."""
    whole, sizes = Table(steps), np.cumsum([step.tokens for step in steps])
    for now in range(10, len(steps) - 3, STRIDE):
        if sizes[now] < SMALLEST_HISTORY:
            continue
        table, pressure = Table(steps[: now + 1]), min(sizes[now] / FULL_HISTORY, 1)
        signals = Signals(table)
        staying = table.pieces.among(pinned(table.steps, Pins())) | (table.pieces.step == now)
        label, weight = page_labels(table, whole, staying)
        yield (
            "pages",
            list(signals.of_pages()),
            table.page_tokens,
            label,
            weight * pressure,
        )
        label, weight = name_labels(table, whole, staying)
        yield "names", list(signals.of_names()), table.words.name_tokens, label, weight * pressure


def owner(conversation):
    return conversation["name"].partition("__")[0]


def gather(conversations):
    """The four largest owners are a fold each, and all the others share the last."""
    sizes = Counter(map(owner, conversations))
    fold_of = {name: min(rank, FOLDS - 1) for rank, (name, _) in enumerate(sizes.most_common())}
    found, names, chance = {"pages": [], "names": []}, {}, np.random.default_rng(0)
    for conversation in conversations:
        for model, facts, tokens, label, weight in examples(steps_in(conversation)):
            names[model] = [fact[:2] for fact in facts]
            rate = np.where(label > 0.02, 1, UNUSED_KEPT[model])
            kept = (chance.random(len(rate)) < rate) & (weight > 0)
            fold = np.full(len(rate), fold_of[owner(conversation)])
            columns = (matrix(facts, len(rate)).T, tokens, label.clip(0, 1), weight / rate, fold)
            found[model].append([column[kept] for column in columns])
    return {model: Examples(model, names[model], found[model]) for model in found}, fold_of


class Examples:
    def __init__(self, model, facts, batches):
        self.model, self.facts = model, facts
        self.values, self.tokens, self.label, self.weight, self.fold = map(
            np.concatenate, zip(*batches, strict=True)
        )

    def without(self, *signals):
        return [n for n, (signal, _) in enumerate(self.facts) if signal not in signals]

    def fit(self, columns, held_out=None):
        rows, facts = self.fold != held_out, [self.facts[n] for n in columns]
        values = self.values[rows][:, columns]
        return fit(
            facts,
            values,
            self.label[rows],
            self.weight[rows],
            UNITS[self.model],
            PASSES[self.model],
        )

    def missed(self, columns):
        """The share of use that is lost at each share of tokens kept, on held-out folds."""
        logits = np.zeros(len(self.fold))
        for fold in range(FOLDS):
            rows = self.fold == fold
            logits[rows] = Network(self.fit(columns, fold)).logits(self.values[rows][:, columns].T)
        order = np.argsort((1 + np.exp(-logits)) * self.tokens, kind="stable")
        tokens, used = (np.cumsum((x * self.weight)[order]) for x in (self.tokens, self.label))
        return [1 - used[np.searchsorted(tokens, tokens[-1] * s)] / used[-1] for s in KEPT_SHARES]


def weights(data, held_out=None):
    pages, names = data["pages"], data["names"]
    return {
        "pages": pages.fit(pages.without(), held_out),
        "names": names.fit(names.without(), held_out),
    }


def report(data):
    print(f"{'Use lost, keeping':34}", *(f"{share:6.0%}" for share in KEPT_SHARES))
    for model, found in data.items():
        trials = {"all": found.without()}
        trials["rules only"] = [n for n, (_, name) in enumerate(found.facts) if name in RULES]
        for signal in (s for s in SIGNALS if s in dict(found.facts)):
            trials[f"without {signal}"] = found.without(signal)
        for name, columns in trials.items():
            print(f"{f'{model}, {name}':34}", *(f"{lost:6.1%}" for lost in found.missed(columns)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conversations", type=Path, nargs="+")
    parser.add_argument("--write", action="store_true", help="replace the shipped weights")
    parser.add_argument("--folds", type=Path, help="save, by owner, weights fitted without it")
    parser.add_argument("--signals", action="store_true", help="cross-validate each signal")
    args = parser.parse_args()
    data, fold_of = gather([each for file in args.conversations for each in read(file)])
    if args.signals:
        report(data)
    if args.write:
        target = files("hotset.policies").joinpath("reuse.json")
        Path(str(target)).write_text(json.dumps(weights(data)).replace("}, ", "},\n") + "\n")
    if args.folds:
        fitted = [weights(data, fold) for fold in range(FOLDS)]
        args.folds.write_text(json.dumps({name: fitted[fold] for name, fold in fold_of.items()}))


if __name__ == "__main__":
    main()
