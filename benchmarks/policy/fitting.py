"""Trains the small network of hotset.policies.network, by Adam."""

import numpy as np

BATCH, RATE = 1024, 0.01
DROPOUT = 0.1
"""Of whole signals, so that the network still works with one switched off."""


def fit(facts, values, label, weight, units, passes, decay):
    """Each fact is a signal and a name, and has a column of values."""
    chance = np.random.default_rng(0)
    mean = np.average(values, 0, weight)
    spread = np.sqrt(np.average((values - mean) ** 2, 0, weight)) + 0.05
    scaled = ((values - mean) / spread).astype("f")
    label, weight = label.astype("f"), (weight / np.mean(label * weight)).astype("f")
    signal = np.unique([signal for signal, _ in facts], return_inverse=True)[1]
    first = chance.normal(0, 0.05, (len(facts), units)).astype("f")
    biases, output = np.zeros(units, "f"), np.r_[1, chance.normal(0, 0.3, units - 1)].astype("f")
    bias = np.array(np.log(np.average(label, weights=weight)), "f")
    state = [(p, np.zeros_like(p), np.zeros_like(p)) for p in (first, biases, output, bias)]
    steps = passes * len(label) // BATCH
    for step in range(steps):
        rows = chance.integers(len(label), size=BATCH)
        batch = scaled[rows] * (chance.random((BATCH, signal.max() + 1)) > DROPOUT)[:, signal]
        hidden = batch @ first + biases
        active = (hidden > 0) | (np.arange(units) == 0)
        hidden *= active
        predicted = 1 / (1 + np.exp(-(hidden @ output + bias).clip(-30, 30)))
        error = (predicted - label[rows]) * weight[rows] / BATCH
        back = error[:, None] * output * active
        slopes = (batch.T @ back + decay * first, back.sum(0), error @ hidden + decay * output)
        for (value, momentum, square), slope in zip(state, (*slopes, error.sum()), strict=True):
            momentum += 0.1 * (slope - momentum)
            square += 0.01 * (slope**2 - square)
            size = np.sqrt(square / (1 - 0.99 ** (step + 1))) + 1e-8
            value -= RATE * (1 - step / steps) * momentum / size
    rows = zip(facts, _rounded(mean), _rounded(first / spread[:, None]), strict=True)
    return {
        "facts": {name: {"signal": s, "mean": m, "weights": w} for (s, name), m, w in rows},
        "biases": _rounded(biases),
        "output": _rounded(output),
        "bias": _rounded(bias),
    }


def _rounded(values):
    return (values.astype(float).round(3) + 0.0).tolist()
