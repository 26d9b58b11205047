"""Keeps what the end of a prompt attends to, which is what its reply will need.

As in SnapKV (arXiv 2404.14469), the last tokens stand for the question. But a token is ranked by
the most attention that any of them pays it, since a mean drowns the one query that finds it, and
that interest runs on to the tokens after it, which a reply copies next.
"""

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d, pad

from hotset.local.scorers import SINKS, Arrivals, Scorer

NOTICED = 0.05
"""The attention weight that is worth one standard deviation of the other scorer's scores."""


class Guided(Scorer):
    """Adds the question's interest to a scorer that ranks without one.

    A mark is the pair of that scorer's mark and the interest, which lasts until the next question.
    """

    def __init__(self, unasked: Scorer, budget: int) -> None:
        self.unasked = unasked
        # A small budget has room for a few short spans only.
        self.question = min(max(budget // 4, 16), 64)
        self._after = min(max(budget // 16, 12), 64)
        self._before = self._after // 6

    def mark(self, arrivals: Arrivals) -> Tensor:
        marks = self.unasked.mark(arrivals)
        if marks is None:
            return arrivals.keys.new_zeros(*arrivals.keys.shape[:3], 2, dtype=torch.float)
        return pad(marks.unsqueeze(-1), (0, 1))

    def hear(self, queries: Tensor, keys: Tensor, scale: float, marks: Tensor) -> Tensor:
        (batch, heads, held, width), asked = keys.shape, queries.shape[2]
        logits = (queries * scale).reshape(batch, heads, -1, width) @ keys.mT
        future = logits.new_full((asked, asked), -torch.inf).triu(1)
        logits.view(batch, heads, -1, asked, held)[..., -asked:] += future
        weights = pad(logits.softmax(-1).amax(2).float(), (self._after, self._before))
        interest = max_pool1d(weights, self._after + 1 + self._before, stride=1)
        return torch.stack([marks[..., 0], interest], dim=-1)

    def score(self, keys: Tensor, positions: Tensor, marks: Tensor) -> Tensor:
        own, interest = marks.unbind(-1)
        scores = self.unasked.score(keys, positions, own)
        scores = scores / (scores.std(-1, keepdim=True) + 1e-9) + interest / NOTICED
        return scores.masked_fill(positions < SINKS, torch.finfo(torch.float).max)
