"""Trains Locret's retaining heads. The backbone is frozen, so each dialogue is read only once."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import torch
from torch import Tensor
from torch.nn.functional import mse_loss, smooth_l1_loss

from hotset.errors import HotsetError
from hotset.local import attention
from hotset.local.corpus import Dialogue, plant_facts, write_passages
from hotset.local.locret import Features, Head, predict
from hotset.local.models import Model, Tokenizer, prompt_ids
from hotset.local.scorers import Arrivals

HIDDEN = 32
RUN = 32
"""Tokens are drawn in runs of neighbours, whose scores the loss pulls together."""
SMOOTHING = 0.0025

Tokens = tuple[list[int], list[int]]
"""A dialogue's tokens, and the positions of its answers."""


@dataclass
class Lessons:
    """For one layer: prompt tokens' features, and the highest logit that an answer gave each."""

    features: list[Tensor] = field(default_factory=list)
    targets: list[Tensor] = field(default_factory=list)


class _Example(msgspec.Struct):
    prompt: str
    answer: str


def read_dialogues(path: Path) -> list[Dialogue]:
    """A JSON Lines file of {"prompt": ..., "answer": ...}."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        examples = msgspec.json.Decoder(_Example).decode_lines(text)
    except (OSError, UnicodeError, msgspec.DecodeError) as error:
        raise HotsetError(f"{path} is not JSON Lines of prompt and answer: {error}") from error
    if not examples:
        raise HotsetError(f"{path} holds no examples.")
    return [
        [{"role": "user", "content": each.prompt}, {"role": "assistant", "content": each.answer}]
        for each in examples
    ]


def make_dialogues(model: Model, tokenizer: Tokenizer, count: int, seed: int) -> list[Dialogue]:
    passages = write_passages(model, tokenizer, min(count, 64), seed)
    chance = random.Random(seed)
    return [plant_facts(passages, chance) for _ in range(count)]


def observe(
    model: Model,
    tokenizer: Tokenizer,
    dialogues: Iterable[Dialogue],
    progress: Callable[[list[Tokens]], Iterable[Tokens]] = iter,
) -> list[Lessons]:
    examples = [_tokens(tokenizer, dialogue) for dialogue in dialogues]
    window = model.config.max_position_embeddings
    for number, (ids, _) in enumerate(examples, 1):
        if len(ids) > window:
            raise HotsetError(
                f"Example {number} has {len(ids):,} tokens, and the model's window is {window:,}."
            )
    lessons = [Lessons() for _ in range(model.config.num_hidden_layers)]
    for ids, answers in progress(examples):
        _read(model, ids, answers, lessons)
    return lessons


def _tokens(tokenizer: Tokenizer, dialogue: Dialogue) -> Tokens:
    # An answer's first token is chosen by the query just before it.
    answers = [
        position
        for turn in range(1, len(dialogue), 2)
        for position in range(
            len(prompt_ids(tokenizer, dialogue[:turn])) - 1,
            len(prompt_ids(tokenizer, dialogue[: turn + 1], reply=False)),
        )
    ]
    return prompt_ids(tokenizer, dialogue, reply=False), answers


def _read(model: Model, ids: list[int], answers: list[int], lessons: list[Lessons]) -> None:
    features, prompt = Features(model), answers[0]

    def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        seen = torch.cat(features(Arrivals(layer, 0, queries, keys, values)), -1)[0, :prompt]
        logits = attention.logits(queries[:, :, answers], keys[:, :, :prompt], scale)
        lessons[layer].features.append(seen.to("cpu", torch.bfloat16))
        lessons[layer].targets.append(logits[0].amax(dim=1).T.cpu())
        return attention.fused_attention(queries, keys, values, scale)

    with torch.no_grad(), attention.intercept(model, attend):
        model.base_model(torch.tensor([ids], device=model.device), use_cache=False)


def fit(lessons: Lessons, *, steps: int, seed: int, device: torch.device) -> tuple[Head, float]:
    """One layer's head, and its correlation with the targets on the tenth of the data held out."""
    features = torch.cat(lessons.features).to(device, torch.float)
    targets = torch.cat(lessons.targets).to(device)
    held_out = len(features) * 9 // 10
    centre, spread = features.mean(0), features.std(0) + 1e-2
    features.sub_(centre).div_(spread)

    chance = torch.Generator().manual_seed(seed)
    width, outputs = features.shape[1], targets.shape[1]
    head = [
        torch.randn(width, HIDDEN, generator=chance) * 0.3 / width**0.5,
        torch.zeros(HIDDEN),
        torch.randn(HIDDEN, outputs, generator=chance) / HIDDEN**0.5,
        targets.mean(0),
    ]
    head = [part.to(device).requires_grad_() for part in head]
    optimiser = torch.optim.AdamW(head, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
    for _ in range(steps):
        starts = torch.randint(held_out, (16, 1), generator=chance)
        rows = ((starts + torch.arange(RUN)) % held_out).to(device)
        predicted = predict(head, features[rows])
        roughness = mse_loss(predicted[:, 1:], predicted[:, :-1])
        optimiser.zero_grad()
        torch.autograd.backward(smooth_l1_loss(predicted, targets[rows]) + SMOOTHING * roughness)
        optimiser.step()
        schedule.step()

    w1, b1, w2, b2 = head = [part.detach() for part in head]
    pairs = torch.stack([predict(head, features[held_out:]), targets[held_out:]])
    agreement = torch.stack([pair.corrcoef()[0, 1] for pair in pairs.unbind(-1)]).mean()
    # The scaling of the features is folded into the first map.
    return [w1 / spread[:, None], b1 - (centre / spread) @ w1, w2, b2], float(agreement)
