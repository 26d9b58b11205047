"""Measures as a report gives them. This is the shape of `hotset analyze --json`."""

import math
from typing import Any

import numpy as np

from hotset.core.jsonio import Json
from hotset.lab.measures import DISTANCES, FIRST_POLICY, LOWER, UPPER, Floats, Measures
from hotset.lab.shadow import CALL_TOKENS
from hotset.lab.study import REFERENCE, Study
from hotset.lab.verdict import verdict

OPT = "opt"
TOTALS = ("calls", "results", "input", "cache_read", "cache_write", "output")
FILES_NAMED = 10


def amat(hit_time: Any, miss_rate: Any, penalty: Any) -> Any:
    """Average memory access time."""
    return hit_time + miss_rate * penalty


def _amats(measures: Measures, study: Study, misses: Floats, missed: Floats) -> dict[str, Floats]:
    """A hit reads the block from the prompt. A miss costs a round, which reads the whole prompt,
    writes a call and takes the block in."""
    accesses = measures["accesses"] or 1
    rate, block = misses / accesses, missed / np.maximum(misses, 1)
    usual, prompt = measures["accessed_tokens"] / accesses, measures.prompts / accesses
    found = {
        "tokens": amat(usual, rate, prompt + CALL_TOKENS + block),
        "seconds": amat(
            usual * study.shape.seconds_per_token, rate, measures["round_seconds"] / accesses
        ),
    }
    if priced := measures["priced_accesses"] * 1e6:
        read, write, output = (measures[f"{k}_price"] / priced for k in ("read", "write", "output"))
        penalty = prompt * read + CALL_TOKENS * output + block * write
        found["dollars"] = amat(usual * read, rate, penalty)
    return found


def _policies(measures: Measures, study: Study) -> Json:
    """The optimum is given at its lower bound, so that no policy's conflict misses are negative."""
    rows = [LOWER, *range(FIRST_POLICY, len(measures.misses))]
    misses, at = measures.misses[rows], study.budgets.index(study.budget)
    amats = _amats(measures, study, misses, measures.missed_tokens[rows])
    digits = {"tokens": 0, "seconds": 3, "dollars": 6}
    curves = {unit: values.round(digits[unit]).tolist() for unit, values in amats.items()}
    curves["hit_rate"] = (1 - misses / (measures["accesses"] or 1)).round(4).tolist()
    curves["misses"] = counts = misses.astype(int).tolist()
    floors, compulsory = measures.floor[rows].tolist(), int(measures["compulsory"])
    table = {}
    for row, name in enumerate([OPT, *study.policies]):
        reaches = 0 < floors[row] < math.inf
        table[name] = {
            "hit_rate": curves["hit_rate"][row][at],
            "misses": counts[row][at],
            "compulsory": compulsory,
            "capacity": counts[0][at] - compulsory,
            "conflict": counts[row][at] - counts[0][at],
            "amat": {unit: curves[unit][row][at] if unit in curves else None for unit in digits},
            "floor_budget": round(floors[row] / measures["windows"]) if reaches else None,
            "floor_ratio": round(floors[row] / floors[0], 2) if reaches else None,
            "curve": {what: values[row] for what, values in curves.items()},
        }
    table[OPT]["curve"]["misses_at_most"] = measures.misses[UPPER].astype(int).tolist()
    table[OPT]["misses_at_most"] = int(measures.misses[UPPER, at])
    return table


def _bill(measures: Measures) -> Json:
    def dollars(name: str, known: str) -> float | None:
        return round(measures[name], 4) if measures[known] else None

    engine = {
        "conversations": int(measures["replayed"]),
        "steps": int(measures["replayed_steps"]),
        "logged_cost": dollars("logged_cost", "priced_steps"),
        "cost": dollars("engine_cost", "priced_steps"),
        "logged_tokens": int(measures["logged_tokens"]),
        "tokens": int(measures["engine_tokens"]),
        "rewrites": int(measures["rewrites"]),
        "recalls": int(measures["recalls"]),
    }
    return {
        "cost": dollars("cost", "priced_calls"),
        "unpriced_calls": int(measures["calls"] - measures["priced_calls"]),
        "unpriced_models": sorted(measures.unpriced),
        "already_managed": int(measures["managed"]),
        "engine": engine if measures["replayed_steps"] else None,
    }


def _kv_cache(measures: Measures, study: Study) -> Json:
    shape = study.shape
    sizes = {"largest_prompt": measures["prompt"], "budget": study.budget}
    return {
        "bytes_per_token": shape.bytes_per_token,
        "bus_gb_per_second": shape.bus_gb_per_second,
        "bus_seconds_as_logged": round(measures["bus_tokens"] * shape.seconds_per_token, 1),
    } | {
        name: {
            "bytes": round(tokens * shape.bytes_per_token),
            "bus_ms_per_output_token": round(tokens * shape.seconds_per_token * 1000, 3),
        }
        for name, tokens in sizes.items()
    }


def summary(measures: Measures, study: Study) -> Json:
    table, accesses = _policies(measures, study), int(measures["accesses"])
    reference = table[REFERENCE]
    return {
        "verdict": verdict(measures, study),
        "totals": {name: int(measures[name]) for name in TOTALS},
        "steps": int(measures["steps"]),
        "accesses": accesses,
        "floor_hit_rate": round(1 - measures["compulsory"] / accesses, 4) if accesses else 0.0,
        "largest_prompt": int(measures["prompt"]),
        "largest_working_set": int(measures["needed"]),
        "policies": table,
        "reuse_distances": {
            "up_to": [*DISTANCES, None],
            "reuses": list(map(int, measures.distances)),
        },
        "thrashing": {
            "policy": REFERENCE,
            "refetched": dict(measures.refetched.most_common(FILES_NAMED)),
            "reread_as_logged": dict(measures.reread.most_common(FILES_NAMED)),
        },
        "prefetch": {
            "policy": REFERENCE,
            "refetches": reference["capacity"] + reference["conflict"],
            "foreseeable": int(measures["foreseeable"]),
        },
        "kv_cache": _kv_cache(measures, study),
        "bill": _bill(measures),
    }
