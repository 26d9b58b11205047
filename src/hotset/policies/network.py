"""A network with one hidden layer, from facts to the logit of a chance."""

from collections.abc import Collection, Iterable

import numpy as np

from hotset.base.arrays import Floats
from hotset.base.jsonio import Json
from hotset.policies.facts import Fact


def matrix(facts: Iterable[Fact], count: int) -> Floats:
    """A row for each fact."""
    facts = list(facts)
    values = np.empty((len(facts), count), np.float32)
    for row, fact in zip(values, facts, strict=True):
        row[:] = fact[2]
    return values


class Network:
    """A signal that it goes `without` stands at its mean, as each sometimes did in training."""

    def __init__(self, weights: Json, without: Collection[str] = ()):
        facts = weights["facts"].values()
        used = np.array([[fact["signal"] not in without] for fact in facts])
        self._first = (np.array([fact["weights"] for fact in facts]) * used).T.astype(np.float32)
        means = np.array([fact["mean"] for fact in facts])
        self._biases = (weights["biases"] - self._first @ means).astype(np.float32)[:, None]
        self._output, self._bias = np.array(weights["output"], np.float32), weights["bias"]

    def logits(self, values: Floats) -> Floats:
        """The first unit is linear, so that a trend goes on past the range of the examples."""
        # Not `@`: BLAS would wake a thread on every core, and leave them spinning.
        hidden = np.einsum("uf,fn->un", self._first, values) + self._biases
        np.maximum(hidden[1:], 0, out=hidden[1:])
        logits: Floats = np.einsum("u,un->n", self._output, hidden) + self._bias
        return logits

    def chances(self, values: Floats) -> Floats:
        chances: Floats = 1 / (1 + np.exp(-self.logits(values).clip(-30, 30)))
        return chances
