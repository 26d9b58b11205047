"""Measures as a report gives them. This is the shape of `hotset analyze --json`."""

import math
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import numpy as np

from hotset.base.jsonio import Json
from hotset.lab import uses
from hotset.lab.advice import advice, with_engine
from hotset.lab.analysis import Results, Row
from hotset.lab.measures import DISTANCES, FIRST_POLICY, LOWER, UPPER, Floats, Measures, Sums
from hotset.lab.shadow import CALL_TOKENS
from hotset.lab.spending import Part
from hotset.lab.study import REFERENCE, USUAL_BUDGET, Shape, Study
from hotset.lab.verdict import TOO_SMALL, verdict

REPORT_VERSION = 2
LAST_DATE = 2**36
"""In seconds. A later time is in some other unit."""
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


def _policies(measures: Measures, study: Study, budget: int) -> Json:
    """The optimum is given at its lower bound, so that no policy's conflict misses are negative."""
    rows = [LOWER, *range(FIRST_POLICY, len(measures.misses))]
    misses, at = measures.misses[rows], study.budgets.index(budget)
    amats = _amats(measures, study, misses, measures.missed_tokens[rows])
    digits = {"tokens": 0, "seconds": 3, "dollars": 6}
    curves = {unit: values.round(digits[unit]).tolist() for unit, values in amats.items()}
    curves["hit_rate"] = (1 - misses / (measures["accesses"] or 1)).round(6).tolist()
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


def _bill(measures: Measures, setting: int | None) -> Json:
    priced = {name: int(measures[f"priced_{name}"]) for name in TOTALS if name != "results"}
    is_priced = any(priced.values())
    return {
        "cost": round(measures["cost"], 4) if is_priced else None,
        "parts": {str(p): round(measures.spending[p], 4) for p in Part} if is_priced else None,
        "priced": priced,
        "unpriced_calls": int(measures["calls"]) - priced["calls"],
        "unpriced_models": sorted(measures.unpriced),
        "unpriced_tiers": sorted(measures.unpriced_tiers),
        "unlogged_compactions": int(max(measures["compactions"] - measures["summaries"], 0)),
        "already_managed": int(measures["managed"]),
        "engine": with_engine(measures, setting),
    }


def _files(fetches: Sums) -> dict[str, int]:
    return {file: int(times) for file, times in fetches.largest(FILES_NAMED).items()}


def _kv_cache(measures: Measures, study: Study, budget: int) -> Json:
    shape = study.shape
    sizes = {"largest_prompt": measures["prompt"], "budget": budget}
    return {
        "is_usual_shape": shape.bytes_per_token == Shape().bytes_per_token,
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


def summary(measures: Measures, study: Study, setting: int | None) -> Json:
    """`setting` is one of the study's stops."""
    budget, accesses = setting or USUAL_BUDGET, int(measures["accesses"])
    table, judged = _policies(measures, study, budget), verdict(measures, study, budget)
    reference, found = table[REFERENCE], measures.at(budget)
    return {
        "budget": budget,
        "advice": advice(measures, setting, too_small=judged["advice"] in TOO_SMALL),
        "verdict": judged,
        "totals": {name: int(measures[name]) for name in TOTALS},
        "bill": _bill(measures, setting),
        "steps": int(measures["steps"]),
        "accesses": accesses,
        "floor_hit_rate": round(1 - measures["compulsory"] / accesses, 6) if accesses else 0.0,
        "largest_prompt": int(measures["prompt"]),
        "largest_working_set": int(measures["needed"]),
        "policies": table,
        "reuse_distances": {
            "up_to": [*DISTANCES, None],
            "reuses": list(map(int, measures.distances)),
        },
        "thrashing": {
            "policy": REFERENCE,
            "refetched": _files(found.refetched),
            "reread_as_logged": _files(measures.reread),
        },
        "prefetch": {
            "policy": REFERENCE,
            "refetches": reference["capacity"] + reference["conflict"],
            "foreseeable": int(found.study["foreseeable"]),
        },
        "kv_cache": _kv_cache(measures, study, budget),
    }


def conversation(row: Row, study: Study, setting: int | None) -> Json:
    about = asdict(row.measured.profile)
    started = about["started"]
    dated = started and 0 < started < LAST_DATE
    about["started"] = datetime.fromtimestamp(started, UTC).isoformat() if dated else None
    about["pauses"]["cost"] = round(about["pauses"]["cost"], 4)
    return {
        "file": row.file,
        "format": row.format,
        **about,
        **summary(row.measured.measures, study, setting),
        "working_set": row.measured.series,
    }


def report(results: Results, setting: int | None) -> Json:
    study = results.study
    return {
        "version": REPORT_VERSION,
        "budgets": study.budgets,
        **summary(results.total, study, setting),
        "read": {
            "conversations": int(results.total["conversations"]),
            "formats": dict(results.formats),
            "skipped_files": results.refused,
            "skipped_records": results.damaged,
            "missing_sub_agents": results.missing_sub_agents,
            "also_in_store": results.also_in_store,
        },
        "method": {"rule": uses.RULE, "limits": uses.LIMITS},
        "conversations": [conversation(row, study, setting) for row in results.costliest],
    }
