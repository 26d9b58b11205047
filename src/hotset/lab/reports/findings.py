"""The study of policies against the optimum, in short and in full."""

from hotset.base.jsonio import Json
from hotset.core.conversation.tools import file_key
from hotset.lab.replay import PINNED
from hotset.lab.reports.section import Section, Table
from hotset.lab.study import Study
from hotset.lab.summary import OPT
from hotset.lab.words import count, percent

FILES_NAMED = 5
UNITS = {"tokens": "{:,.0f}", "seconds": "{:.2f}", "dollars": "{:.4f}"}
_EVICTS = {
    OPT: "what is best, knowing the future",
    "hotset": "what is least likely to be used",
    "lru": "the longest unused",
    "sliding-window": "the oldest",
    "masking": "all but the ten newest",
}
_BLOCK = (
    "A block is a message, or a tool call with its result. A step is one reply of the model. "
    "A hit is a use of a block that is still in the prompt"
)
_PIN = "With +pin, your own words and loaded skills leave last, as they do in the proxy."
_TERMS = [
    ("opt", "The optimum: the best possible eviction, which knows the future."),
    ("+pin", f"{_PIN} The policy setting takes a name without it."),
    ("Capacity", "Blocks that even the optimum fetches again."),
    ("Conflict", "Further blocks that the policy fetches again."),
    (
        "Per use",
        "The average cost of one use of a block (AMAT): a hit, plus miss rate times penalty.",
    ),
    ("Floor at", "The budget at which nothing is fetched again, on average."),
    ("Times opt", "That budget, as a multiple of the optimum's."),
]


def _by_misses(summary: Json, names: list[str]) -> list[tuple[str, Json]]:
    rows = [(name, summary["policies"][name]) for name in [OPT, *names]]
    return sorted(rows, key=lambda row: row[1]["misses"])


def short_study(summary: Json, study: Study) -> Section:
    rows = [
        [
            name if study.only else name.removesuffix(PINNED),
            _EVICTS.get(name.removesuffix(PINNED), ""),
            percent(row["hit_rate"]),
            f"{row['capacity'] + row['conflict']:,}",
        ]
        for name, row in _by_misses(summary, study.short_list)
    ]
    terms = (
        f"{_BLOCK}. First sight always misses, so no hit rate passes "
        f"{percent(summary['floor_hit_rate'])}."
    )
    return Section(
        f"Eviction policies in {summary['budget']:,} tokens",
        paragraphs=[summary["verdict"]["text"], f"{terms} {_PIN}" if study.only else terms],
        table=Table(["Policy", "Evicts", "Hit rate", "Fetched again"], rows, 2),
    )


def every_policy(summary: Json, study: Study, units: list[str]) -> Section:
    optimum = summary["policies"][OPT]
    bounds = dict.fromkeys(f"{optimum[name]:,}" for name in ("misses", "misses_at_most"))
    rows = [
        [
            name,
            percent(row["hit_rate"]),
            f"{row['capacity']:,}",
            f"{row['conflict']:,}",
            *("-" if row["amat"][u] is None else UNITS[u].format(row["amat"][u]) for u in units),
            f"{row['floor_budget']:,}" if row["floor_budget"] else "never",
            f"{row['floor_ratio']:.2f}" if row["floor_ratio"] else "-",
        ]
        for name, row in _by_misses(summary, study.policies)
    ]
    per_use = [f"{unit.capitalize()} per use" for unit in units]
    columns = ["Policy", "Hit rate", "Capacity", "Conflict", *per_use, "Floor at", "Times opt"]
    counts = (
        f"{count(summary['accesses'], 'use')} of {count(optimum['compulsory'], 'block')} in "
        f"{count(summary['steps'], 'step')}. Misses under the optimum: {' to '.join(bounds)}."
    )
    heading = f"Every policy in {summary['budget']:,} tokens"
    return Section(heading, paragraphs=[counts], table=Table(columns, rows), terms=_TERMS)


def _floor(summary: Json) -> str:
    table = summary["policies"]
    needs = sorted((row["floor_ratio"], name) for name, row in table.items() if row["floor_ratio"])
    needs = [need for need in needs if need[1] != OPT]
    text = f"No hit rate passes {percent(summary['floor_hit_rate'])}."
    if needs:
        (least, best), (most, worst) = needs[0], needs[-1]
        text += (
            f" The optimum gets there with {table[OPT]['floor_budget']:,} tokens on average. "
            f"{best} needs {least:.2f} times that"
        )
        text += (
            f" and {worst} {most:.2f}: the better policy is worth {most / least:.2f}x the window."
            if most > least
            else "."
        )
    return text


def _files(counts: dict[str, int]) -> str:
    worst = list(counts.items())[:FILES_NAMED]
    return ", ".join(f"{file_key(file)} ({times})" for file, times in worst)


def _thrashing(summary: Json) -> str:
    found = summary["thrashing"]
    text = f"None under {found['policy']} at this budget."
    if found["refetched"]:
        text = f"{found['policy']} would fetch these again and again: {_files(found['refetched'])}."
    if found["reread_as_logged"]:
        text += f" Read again unchanged, as logged: {_files(found['reread_as_logged'])}."
    return text


def _prefetch(summary: Json) -> str:
    found = summary["prefetch"]
    if not found["refetches"]:
        return f"Nothing to gain: {found['policy']} fetches nothing again at this budget."
    if not found["foreseeable"]:
        return f"Nothing to gain: no file that {found['policy']} fetches again is named beforehand."
    return (
        f"Bringing a file back when the step before names it would save at most "
        f"{found['foreseeable']:,} of the {count(found['refetches'], 'block')} that "
        f"{found['policy']} fetches again."
    )


def _distances(summary: Json) -> str:
    limits, reuses = summary["reuse_distances"].values()

    def within(share: float) -> str:
        place = next(n for n in range(len(reuses)) if sum(reuses[: n + 1]) >= share * sum(reuses))
        return f"{limits[place]:,}" if limits[place] else f"more than {limits[-2]:,}"

    text = (
        f"At most {summary['largest_working_set']:,} tokens were needed at once; "
        f"the largest prompt had {summary['largest_prompt']:,}."
    )
    if sum(reuses):
        text += f" Half of all reuse falls within {within(0.5)} tokens, 95% within {within(0.95)}."
    return text


def _kv_cache(summary: Json) -> str:
    found = summary["kv_cache"]
    largest, budget = (
        f"{size['bytes'] / 2**30:.1f} GiB and {size['bus_ms_per_output_token']:.1f} ms"
        for size in (found["largest_prompt"], found["budget"])
    )
    model = "a 70B model (--shape gives another)" if found["is_usual_shape"] else "the given shape"
    return (
        f"Assuming {model}, at {found['bytes_per_token'] / 1024:g} KiB a token and "
        f"{found['bus_gb_per_second']:,g} GB/s, the largest prompt takes {largest} of the memory "
        f"bus for each token written; the budget, {budget}."
    )


def findings(summary: Json) -> Section:
    terms = [
        ("Working set", _distances(summary)),
        ("The floor", _floor(summary)),
        ("Thrashing", _thrashing(summary)),
        ("Prefetch", _prefetch(summary)),
        ("KV cache", _kv_cache(summary)),
    ]
    return Section(f"Findings in {summary['budget']:,} tokens", terms=terms)
