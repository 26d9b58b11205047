"""Fits the reuse model, and says what each signal is worth under cross-validation by repository.

    python -m benchmarks.train_reuse CONVERSATIONS.jsonl.xz [--write] [--folds FILE]

Each line of the file is `{name, steps: [{input, text, calls}]}`, and a name starts with
`OWNER__`. Needs the `memory` extra, for the embedding signal.

At every seventh step, each page and name in the history is an example. It counts as used if a call
in the next 40 steps writes one of its lines, or the name, before anything else has shown it again.
Later uses count for less, and so do those that need many other parts too.
"""

import argparse
import json
import lzma
import random
from collections import Counter
from importlib.resources import files
from pathlib import Path

import numpy as np

from hotset.core.history import History, Voice
from hotset.core.pins import Pins, pinned
from hotset.core.render import views_of
from hotset.core.survey import Survey
from hotset.policies.reuse import SIGNALS
from hotset.policies.signals import MEANING_FACTS, NAME_FACTS, PAGE_FACTS, PIECE_FACTS, Signals
from hotset.wire import MESSAGES

STRIDE, HORIZON, HALF_LIFE = 7, 40, 25
SMALLEST_HISTORY, SHORTEST_LINE = 12_000, 20
UNUSED_KEPT = {"pages": 0.2, "names": 0.1}
FACTS = {"pages": PIECE_FACTS | PAGE_FACTS | MEANING_FACTS, "names": NAME_FACTS}
RULES = ("kind", "age", "file touched", "tokens", "last seen")
FOLDS, SHRINKAGE, PASSES = 4, 12, 10
KEPT_SHARES = (0.2, 0.35, 0.5)


def views_in(conversation):
    def heard(item):
        if "id" not in item:
            return {"type": "text", "text": item["text"]}
        return {"type": "tool_result", "tool_use_id": item["id"], "content": item["text"]}

    messages = []
    for step in conversation["steps"]:
        said = [{"type": "text", "text": step["text"]}]
        said += [{"type": "tool_use", **call} for call in step["calls"]]
        messages.append({"role": "user", "content": [heard(item) for item in step["input"]]})
        messages.append({"role": "assistant", "content": said})
    return views_of(History([MESSAGES.parse(message) for message in messages]), {}, MESSAGES)


def future_uses(survey, future):
    """Each line and name that a later call writes unprompted, and after how many steps."""
    shown, uses = survey.staying_lines | survey.staying_names, {}
    for delay, view in enumerate(future, 1):
        for piece in view.step.pieces:
            if piece.voice is Voice.CALL:
                lines = {line for line in piece.whole.lines if len(line) > SHORTEST_LINE}
                uses |= dict.fromkeys(lines.union(piece.whole.names) - shown, delay)
        for piece in view.step.pieces:
            shown |= piece.whole.lines.union(piece.whole.names)
    return uses


def examples(views, now):
    """Yields the model's name, the facts, the tokens and the label."""
    past = views[: now + 1]
    staying = {*pinned([view.step for view in past], Pins()), *past[-1].step.pieces}
    survey = Survey(past, staying, {})
    signals = Signals(survey, embeddings=True)
    uses = future_uses(survey, views[now + 1 : now + 1 + HORIZON])
    pages, covered = [], set(survey.staying_lines)
    for piece in reversed(survey.in_question()):
        about = signals.of_piece(piece)
        for page, facts in signals.of_pages(piece):
            # The planner keeps each line once, so a page of repeats is never its choice to make.
            if len(page.lines - covered) >= len(page.lines) / 4:
                covered |= page.lines
                pages.append(
                    (about + facts, page.tokens, {uses[x] for x in page.lines & uses.keys()})
                )
    parts = survey.name_parts()
    names = [
        (facts, part.tokens, {uses[part.name]} if part.name in uses else set())
        for part, facts in zip(parts, signals.of_names(parts), strict=True)
    ]
    for model, rows in (("pages", pages), ("names", names)):
        needed = Counter(delay for _, _, delays in rows for delay in delays)
        for facts, tokens, delays in rows:
            label = sum(0.5 ** (delay / HALF_LIFE) / needed[delay] ** 0.7 for delay in delays)
            yield model, facts, max(tokens, 1), min(label, 1)


def owner(conversation):
    return conversation["name"].partition("__")[0]


def gather(conversations):
    """The three largest owners are a fold each, and all the others share the last."""
    sizes = Counter(map(owner, conversations))
    fold_of = {name: min(rank, FOLDS - 1) for rank, (name, _) in enumerate(sizes.most_common())}
    rows, chance = {"pages": [], "names": []}, random.Random(0)
    for conversation in conversations:
        views = views_in(conversation)
        for now in range(12, len(views) - 3, STRIDE):
            if sum(view.tokens for view in views[: now + 1]) < SMALLEST_HISTORY:
                continue
            for model, facts, tokens, label in examples(views, now):
                kept = 1 if label else UNUSED_KEPT[model]
                if chance.random() < kept:
                    rows[model].append(
                        (facts, tokens, label, 1 / kept, fold_of[owner(conversation)])
                    )
    return {model: Examples(FACTS[model], found) for model, found in rows.items()}, fold_of


class Examples:
    def __init__(self, facts, rows):
        self.signals = facts
        self.values, self.codes = {}, {}
        for fact, column in zip(facts, zip(*(row[0] for row in rows), strict=True), strict=True):
            self.values[fact], self.codes[fact] = np.unique(
                list(map(str, column)), return_inverse=True
            )
        self.tokens, self.label, self.weight, self.fold = np.array([row[1:] for row in rows]).T
        self.default = [fact for fact in facts if fact not in MEANING_FACTS]

    def fit(self, facts, held_out=None, start=None):
        """Logistic regression on one-hot facts, by Newton steps on one fact at a time."""
        weight = self.weight * (self.fold != held_out)
        rate = np.average(self.label, weights=weight)
        logits = np.full(len(weight), np.log(rate / (1 - rate))) if start is None else start.copy()
        tables = {fact: np.zeros(len(self.values[fact])) for fact in facts}
        for _ in range(PASSES):
            for fact, table in tables.items():
                codes, chance = self.codes[fact], 1 / (1 + np.exp(-logits))
                slope = np.bincount(codes, weight * (self.label - chance)) - SHRINKAGE * table
                curve = np.bincount(codes, weight * chance * (1 - chance)) + SHRINKAGE
                step = 0.7 * np.clip(slope / curve, -1, 1)
                table += step
                logits += step[codes]
        model = {"bias": round(float(np.average(logits, weights=weight)), 3)}
        for fact, table in tables.items():
            centred = table - np.average(table[self.codes[fact]], weights=weight)
            model[fact] = dict(
                zip(self.values[fact].tolist(), centred.round(3).tolist(), strict=True)
            )
        return model, logits

    def missed(self, facts):
        """The share of use that is lost at each share of tokens kept, on held-out folds."""
        logits = sum(self.fit(facts, fold)[1] * (self.fold == fold) for fold in range(FOLDS))
        order = np.argsort((1 + np.exp(-logits)) * self.tokens, kind="stable")
        tokens, used = (np.cumsum((x * self.weight)[order]) for x in (self.tokens, self.label))
        return [1 - used[np.searchsorted(tokens, tokens[-1] * s)] / used[-1] for s in KEPT_SHARES]


def weights(data, held_out=None):
    pages, logits = data["pages"].fit(data["pages"].default, held_out)
    meaning = data["pages"].fit(MEANING_FACTS, held_out, logits)[0]
    names = data["names"].fit(data["names"].default, held_out)[0]
    return {"pages": pages, "names": names, "meaning": {f: meaning[f] for f in MEANING_FACTS}}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conversations", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the shipped weights")
    parser.add_argument("--folds", type=Path, help="save, by owner, weights fitted without it")
    args = parser.parse_args()
    with lzma.open(args.conversations) as lines:
        data, fold_of = gather([json.loads(line) for line in lines])

    print(f"{'Use lost, keeping':34}", *(f"{share:6.0%}" for share in KEPT_SHARES))
    for model, found in data.items():
        trials = {"all": found.default, "rules only": [f for f in found.default if f in RULES]}
        for signal in (s for s in SIGNALS if s in found.signals.values()):
            trials[f"without {signal}"] = [f for f in found.default if found.signals[f] != signal]
        if model == "pages":
            trials["with embeddings"] = list(found.signals)
        for name, facts in trials.items():
            print(f"{f'{model}, {name}':34}", *(f"{lost:6.1%}" for lost in found.missed(facts)))
    if args.write:
        target = files("hotset.policies").joinpath("reuse.json")
        Path(str(target)).write_text(json.dumps(weights(data), indent=1) + "\n")
    if args.folds:
        fitted = [weights(data, fold) for fold in range(FOLDS)]
        args.folds.write_text(json.dumps({name: fitted[fold] for name, fold in fold_of.items()}))


if __name__ == "__main__":
    main()
